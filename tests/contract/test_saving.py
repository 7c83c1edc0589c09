"""Every model kind survives a file, with its rows or without."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest

import statreg as sr
from tests.contract.kinds import KINDS
from tests.contract.test_contract import TABLE, fitted

pytestmark = pytest.mark.parametrize("kind", KINDS)
# These models are their rows.
MEMORISERS = ("loess",)


def reloaded(kind, folder, **options):
    fitted(kind).save(folder / "model.statreg", **options)
    return sr.load(folder / "model.statreg")


def test_a_loaded_fit_predicts_and_prints_the_same(kind, tmp_path):
    fit, loaded = fitted(kind), reloaded(kind, tmp_path)
    assert type(loaded) is type(fit)
    np.testing.assert_array_equal(loaded.predict(TABLE), fit.predict(TABLE))
    assert repr(loaded) == repr(fit)
    pd.testing.assert_series_equal(loaded.glance(), fit.glance())
    if hasattr(fit, "estimates"):
        pd.testing.assert_frame_equal(loaded.tidy(), fit.tidy())
    with pytest.raises(sr.UnsupportedError, match="rows"):
        loaded.residuals()


def test_the_file_holds_no_rows(kind, tmp_path):
    if kind.startswith(MEMORISERS):
        pytest.skip("the model is its rows")
    fitted(kind).save(tmp_path / "model")
    content = (tmp_path / "model").read_bytes()
    for column in ("y", "positive", "x", "z", "w", "weight"):
        found = sum(np.float64(v).tobytes() in content or repr(v).encode() in content for v in TABLE[column].tolist())
        # Knots and ranges may be single values of a column.
        assert found < len(TABLE) / 8, column
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        shapes = [np.load(archive.open(name)).shape for name in archive.namelist() if name.endswith(".npy")]
    assert not [shape for shape in shapes if fitted(kind).nobs in shape]


def test_rows_are_kept_on_request(kind, tmp_path):
    fit = fitted(kind)
    if fit.training is None:
        pytest.skip("the fit has no rows of its own")
    loaded = reloaded(kind, tmp_path, rows=True)
    pd.testing.assert_frame_equal(loaded.training.data, fit.training.data)
    np.testing.assert_array_equal(loaded.fitted, fit.fitted)
    np.testing.assert_array_equal(loaded.predict(), fit.predict())
