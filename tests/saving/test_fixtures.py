"""Every file that an earlier version wrote still opens, and gives the figures that the fit gave when it was made."""

import json

import pytest
from numpy.testing import assert_allclose

import statreg as sr
from statreg.models.saving import FORMAT
from tests.contract.kinds import KINDS
from tests.saving.make_fixtures import FOLDER, figures, new_rows

FILES = sorted(FOLDER.glob("format*/*.statreg"))


@pytest.mark.filterwarnings("ignore:The estimator was saved by scikit-learn")
@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_file_opens_whole(path):
    fit = sr.load(path)
    found = figures(fit, new_rows(path.parent))
    for name, expected in json.loads(path.with_name(f"{path.stem.removesuffix('.rows')}.json").read_text()).items():
        assert_allclose(found[name], expected, rtol=1e-9, atol=1e-12, err_msg=name)
    assert fit.title in repr(fit)
    if path.stem.endswith(".rows"):
        assert len(fit.augment()) == fit.nobs


def test_every_kind_has_a_file():
    missing = [kind for kind in KINDS if FOLDER / f"format{FORMAT}" / f"{kind}.statreg" not in FILES]
    assert not missing, "Run python -m tests.saving.make_fixtures"
