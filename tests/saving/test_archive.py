"""What a saved file holds, and what loading makes of one that is not sound."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import statreg as sr
from statreg.core.files import atomic_write
from statreg.models import saving
from statreg.models.saved_types import TYPES
from statreg.models.saved_values import _saved_type
from tests.contract.table import contract_table

TABLE = contract_table()
FIT = sr.lm("y ~ poly(x, 2) + g", TABLE)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("saved") / "model.statreg"


def content(fit, path, **options):
    fit.save(path, **options)
    return path.read_bytes()


def rewrite(path, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(io.BytesIO(content(FIT, path))) as source, zipfile.ZipFile(path, "w", compression) as target:
        for name in source.namelist():
            target.writestr(name, change(name, source.read(name)))


def edit(path, old, new):
    assert old in content(FIT, path)
    rewrite(path, lambda name, member: member.replace(old, new))


@settings(max_examples=150, deadline=None)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_damage_is_an_error_or_changes_nothing(path, where, mask):
    damaged = bytearray(content(FIT, path))
    position = int(where * len(damaged))
    damaged[position] ^= mask
    path.write_bytes(damaged if mask % 4 else damaged[:position])
    try:
        loaded = sr.load(path)
    except sr.StatregError as error:
        assert path.name in str(error)
    else:
        assert mask % 4 and loaded.tidy().equals(FIT.tidy()) and loaded.predict(TABLE).equals(FIT.predict(TABLE))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"format":1', b'"format":2', "newer.*Upgrade"),
        (b'"format":1', b'"format":0', "damaged"),
        (b'"LinearFit"', b'"os:system"', "unknown type"),
        (b'"formula":', b'"recipe":', "damaged"),
        (b'"fit":', b'"fit":' + b"[" * 100_000, "damaged"),
        (b"'<f8'", b"'|O8'", "damaged"),
        (b"'shape': (5,), }" + b" " * 12, b"'shape': (5000000000000,), }", "damaged"),
        (b"statreg model", b"other", "not a saved statreg model"),
    ],
    ids=range(8),
)
def test_a_wrong_file_is_named_for_what_it_is(path, old, new, message):
    edit(path, old, new)
    with pytest.raises(sr.DataError, match=message):
        sr.load(path)


def test_other_files(path):
    path.write_text("a,b\n1,2\n")
    for wrong, message in ((path, "not a saved"), (path.parent, "no file"), (path / "x", "no file"), (None, "path")):
        with pytest.raises(sr.StatregError, match=message):
            sr.load(wrong)


def test_a_file_may_be_repacked_but_not_to_a_vast_size(path):
    rewrite(path, lambda name, member: member, zipfile.ZIP_DEFLATED)
    assert sr.load(path).coef.equals(FIT.coef)
    rewrite(path, lambda name, member: member + b" " * 2**25 * (name == "model.json"), zipfile.ZIP_DEFLATED)
    with pytest.raises(sr.DataError, match="limits"):
        sr.load(path)


def test_an_older_format_is_migrated(path, monkeypatch):
    edit(path, b'"fit":', b'"older":')
    monkeypatch.setattr(saving, "FORMAT", 2)
    monkeypatch.setitem(saving.MIGRATIONS, 1, lambda document: {"fit": document["older"]})
    assert sr.load(path).coef.equals(FIT.coef)


def test_the_file_is_strict_json_and_plain_arrays_and_always_the_same(path):
    with pytest.warns(sr.FitWarning):
        fit = sr.lm("y ~ x", TABLE[:2])
    assert content(fit, path) == content(sr.load(path), path)
    with zipfile.ZipFile(path) as archive:
        json.loads(archive.read("model.json"), parse_constant=pytest.fail)
        assert all(np.load(archive.open(name)).dtype.kind in "fi" for name in archive.namelist()[1:])


def test_nothing_row_level_leaks_through_context_or_columns_left_out(path):
    names = [f"secret {i}" for i in range(len(TABLE))]
    data = TABLE[["y", "x", "g"]].assign(name=pd.Categorical(names), other=pd.Categorical(names))
    context = {"k": 2, "chosen": names[:200], "unused": names[:9], "function": print, "frame": data}
    fit = sr.lm("y ~ . - name - other + I(x^k)", data, subset="other %in% chosen", cluster="name", context=context)
    assert b"secret" not in content(fit, path)
    assert sr.load(path).predict(data).equals(fit.predict(data))
    content(fit, path, rows=True)
    assert sr.load(path).update(". ~ . - g").nobs == 200


def test_a_function_from_context_is_refused_and_the_old_file_stays(path):
    before = content(FIT, path)
    with pytest.raises(sr.UnsupportedError, match="'twice' from context"):
        sr.lm("y ~ twice(x)", TABLE, context={"twice": lambda x: 2 * x}).save(path)
    with pytest.raises(KeyError), atomic_write(path) as stream:
        stream.write(b"half")
        raise KeyError
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_rows_of_any_type_come_back(path):
    data = TABLE.assign(
        date=pd.date_range("2020-01-01", periods=len(TABLE), tz="UTC"),
        bins=pd.cut(TABLE["x"], 3),
        nullable=TABLE["count"].astype("Int64").where(TABLE["x"] > 4),
        mixed=[1, "a"] * (len(TABLE) // 2),
    ).set_index(["unit", "time"], drop=False)
    fit = sr.lm("y ~ date + bins + nullable", data.fillna({"nullable": 0}))
    content(fit, path, rows=True)
    loaded = sr.load(path)
    as_text = {"mixed": data["mixed"].astype("str"), "bins": data["bins"].cat.rename_categories(str)}
    pd.testing.assert_frame_equal(loaded.training.data, fit.training.data.assign(**as_text))
    pd.testing.assert_frame_equal(loaded.with_vcov("HC3").augment(), fit.augment())


def test_awkward_names_survive(path):
    data = TABLE.assign(**{"a `b`\n\\": TABLE["x"], "é": TABLE["g"] + '"\\'})[["y", "a `b`\n\\", "é"]]
    fit = sr.lm("y ~ .", data)
    content(fit, path)
    assert sr.load(path).predict(data).equals(fit.predict(data))


def test_an_estimator_that_would_run_foreign_code_is_refused(path):
    pytest.importorskip("skops")
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    with pytest.raises(sr.UnsupportedError, match="import and run"):
        sr.learner("y ~ x", TABLE, make_pipeline(FunctionTransformer(np.asarray), Ridge())).save(path)


def test_every_tag_finds_its_class():
    assert all(f"{(cls := _saved_type(tag)).__module__}:{cls.__qualname__}" == place for tag, place in TYPES.items())
