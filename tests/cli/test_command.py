import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import statreg as sr
from statreg.cli.commands import MODELS, statreg
from tests.contract.table import contract_table

TABLE = contract_table().reset_index(drop=True)
# Each model's formula, its flags, and the same options in Python.
CALLS = {
    "lm": ("y ~ x + g | time", "--cluster unit --weights weight", {"cluster": "unit", "weights": "weight"}),
    "glm": ("event ~ x", "--family binomial --link probit", {"family": "binomial", "link": "probit"}),
    "gam": ("y ~ x + s(z, k=6)", "--method GCV", {"method": "GCV"}),
    "loess": ("y ~ z", "--span 0.5 --robust", {"span": 0.5, "robust": True}),
    "ridge": ("y ~ x + z", "--penalty 0.1", {"penalty": 0.1}),
    "lasso": ("y ~ x + z", "", {}),
    "elastic_net": ("y ~ x + z", "--l1-ratio 0.3", {"l1_ratio": 0.3}),
    "pls": ("y ~ x + z", "--components 1", {"components": 1}),
    "pcr": ("y ~ x + z", "--components 1", {"components": 1}),
    "rlm": ("y ~ x", "", {}),
    "rq": ("y ~ x", "--tau 0.25", {"tau": 0.25}),
    "ordinal": ("pmin(count, 2) ~ x", "", {}),
    "multinomial": ("g ~ x", "", {}),
    "lmer": ("y ~ x + (1 | unit)", "", {}),
    "panel": ("y ~ x", "--index unit,time --model random", {"index": ("unit", "time"), "model": "random"}),
    "iv": ("y ~ x | instrument", "", {}),
    "learner": ("y ~ x + g", "--estimator svr", {"estimator": "svr"}),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("data.csv", index=False)


def run(*arguments, status=0):
    result = CliRunner().invoke(statreg, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def as_csv(result):
    return pd.read_csv(io.StringIO(result.stdout), skip_blank_lines=False)


@pytest.mark.parametrize("model", MODELS)
def test_each_model_fits_saves_and_predicts_as_in_python(model):
    formula, flags, options = CALLS[model]
    fit = getattr(sr, model)(formula, TABLE, **options)
    assert fit.title in run(model, formula, "data.csv", *flags.split(), "--save", "saved").stdout
    assert json.loads(run("show", "saved", "--format", "json").stdout)["statistics"]["nobs"] == len(TABLE)
    assert_allclose(as_csv(run("predict", "saved", "data.csv")), pd.DataFrame(fit.predict(TABLE)), rtol=1e-8)


def test_csv_and_json_hold_the_unrounded_coefficients():
    expected = sr.lm("y ~ x", TABLE).tidy(0.9)
    pd.testing.assert_frame_equal(as_csv(run("lm", "y ~ x", "data.csv", "--format", "csv", "--level", "0.9")), expected)
    result = run("lm", "y ~ x + I(2 * x)", "data.csv", "--format", "json")
    assert [row["estimate"] for row in json.loads(result.stdout)["coefficients"]] == pytest.approx(
        [*expected.estimate, None]
    )
    assert "Aliased" in result.stderr


@pytest.mark.parametrize(
    "flags", ["", "--anova 2", "--check", "--cv 5", "--emmeans g", "--emmeans g --pairs", "--slopes x --by g"]
)
@pytest.mark.parametrize(
    ("format", "sign"), [("text", "\n"), ("json", "{"), ("csv", ","), ("markdown", "- "), ("latex", "\\")]
)
def test_each_tool_in_each_format(flags, format, sign):
    assert sign in run("lm", "positive ~ x * g", "data.csv", *flags.split(), "--format", format).stdout


def test_files_are_written(tmp_path):
    run("lm", "y ~ x", "data.csv", "--save", "small", "--report", "report.html", "-o", "summary.docx")
    run("lm", "y ~ x + g", "data.csv", "--save", "large")
    assert "<html" in (tmp_path / "report.html").read_text("utf-8")
    assert (tmp_path / "summary.docx").read_bytes().startswith(b"PK")
    assert "Dose" in run("table", "small", "large", "--stars", "--limits", "--rename", "x", "Dose").stdout
    assert "weight" in run("describe", "data.csv", "--by", "g", "--column", "weight").stdout


def test_the_level_reaches_the_report(tmp_path):
    run("lm", "y ~ x", "data.csv", "--level", "0.8", "--report", "report.html")
    assert "80% low" in (tmp_path / "report.html").read_text("utf-8")


def test_a_model_named_twice_has_two_columns():
    run("lm", "y ~ x", "data.csv", "--save", "saved")
    assert run("table", "saved", "saved").stdout.split()[:2] == ["(1)", "(2)"]


def test_describe_crosses_a_list_of_columns():
    table = as_csv(run("describe", "data.csv", "--by", "g,event", "--column", "y", "--format", "csv"))
    means = table.set_index("statistic").loc["mean"]
    for (g, event), mean in TABLE.groupby(["g", "event"]).y.mean().items():
        assert means[f"{g}, event = {event:g}"] == pytest.approx(mean)


def test_the_exit_status_and_the_output_survive_the_quick_exit():
    for arguments, status in ((["describe", "data.csv"], 0), (["describe", "absent.csv"], 1), (["describe"], 2)):
        done = subprocess.run([sys.executable, "-m", "statreg", *arguments], capture_output=True)
        assert (done.returncode, b"Mean (SD)" in done.stdout) == (status, status == 0)


def test_predictions_keep_every_row_and_codes_stay_text(tmp_path):
    TABLE.assign(g=TABLE.g.map({"a": "1", "b": "1.0", "c": "other"}).where(TABLE.w < 1, "more")).to_csv(
        "codes.csv", index=False
    )
    run("lm", "y ~ x + g", "codes.csv", "--save", "saved")
    (tmp_path / "new.csv").write_text("ID,X,g\n=1+1,5,1.0\n,,\n007,,1\n8,5,1\n")
    predicted = as_csv(run("predict", "saved", "new.csv", "--keep", "ID"))
    assert predicted.ID.fillna("").tolist() == ["'=1+1", "", "007", "8"]
    assert_allclose(
        predicted.estimate, sr.load("saved").predict({"x": [5, np.nan, np.nan, 5], "g": ["1.0", "1", "1", "1"]})
    )


def test_an_ambiguous_column_matters_only_when_used():
    TABLE.assign(day="01/02/2024").to_csv("data.csv", index=False)
    run("lm", "y ~ x", "data.csv")
    assert '--dates "dmy"' in run("lm", "y ~ day", "data.csv", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["lm", "y ~ wieght", "data.csv"], "Did you mean 'weight'"),
        (["lm", "y ~ x", "absent.csv"], "no such file"),
        (["lm", "y ~ x +", "data.csv"], "^"),
        (["lm", "y ~ x", "data.csv", "--pairs"], "--emmeans"),
        (["lm", "y ~ x", "data.csv", "--anova", "1", "--level", "0.9"], "--anova shows none"),
        (["lm", "y ~ x", "data.csv", "--slopes", "x", "--exponentiate"], "--slopes shows none"),
        (["loess", "y ~ z", "data.csv", "--format", "json", "--level", "0.9"], "level"),
        (["ridge", "y ~ x + z", "data.csv", "--exponentiate"], "--exponentiate does not apply"),
        (["predict", "saved", "data.csv", "--level", "0.9"], "--interval"),
        (["lm", "y ~ x", "data.csv", "--save", "./data.csv"], "write over"),
        (["lm", "y ~ x", "data.csv", "--save", "out.html", "-o", "out.html"], "write over"),
        (["predict", "saved", "data.csv", "-o", "data.csv"], "write over"),
        (["lm", "y ~ x", "data.csv", "--sheet", "2"], "--sheet does not apply"),
        (["glm", "y ~ x", "data.csv", "--family", "binomail"], "binomial"),
        (["predict", "data.csv", "data.csv"], "data.csv"),
    ],
)
def test_bad_input_is_one_message(arguments, cause):
    assert cause in run(*arguments, status=1).stderr


def test_a_linear_model_loads_no_heavy_library():
    arguments = [sys.executable, "-X", "importtime", "-m", "statreg", "lm", "y ~ x + g", "data.csv"]
    imported = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    heavy = ("scipy.stats", "statsmodels", "sklearn", "matplotlib", "formulaic", "numpy.f2py", "numpy.testing")
    assert not [name for name in heavy if name in imported]


@pytest.mark.parametrize(
    "arguments",
    [
        ("lm", "y ~ x", "data.csv", "--cluster", "unit", "--cluster", "time"),
        ("rq", "y ~ x", "data.csv", "--tau", "0.25", "--tau=0.75"),
        ("describe", "data.csv", "--by", "g", "--by", "time"),
    ],
)
def test_a_repeated_option_is_refused(arguments):
    assert "only once" in run(*arguments, status=2).stderr


def test_lags_reach_the_covariance():
    output = run("lm", "y ~ z", "data.csv", "--vcov", "HAC", "--lags", "1", "--format", "csv").stdout
    rows = TABLE[["y", "z"]].dropna()
    x = np.column_stack([np.ones(len(rows)), rows.z])
    bread = np.linalg.inv(x.T @ x)
    scores = x * (rows.y.to_numpy() - x @ bread @ x.T @ rows.y.to_numpy())[:, None]
    lagged = scores[1:].T @ scores[:-1]
    newey_west = bread @ (scores.T @ scores + (lagged + lagged.T) / 2) @ bread
    assert_allclose(pd.read_csv(io.StringIO(output)).std_error, np.sqrt(np.diag(newey_west)))
    assert "--lags needs" in run("lm", "y ~ z", "data.csv", "--lags", "1", status=2).stderr


def test_clusters_may_be_listed_with_commas():
    with_commas, with_plus = (
        run("lm", "y ~ x", "data.csv", "--cluster", terms, "--format", "csv").stdout
        for terms in ("unit,time", "unit + time")
    )
    assert with_commas == with_plus


@pytest.mark.parametrize(("names", "count"), [("x,z", 2), ("`w, kg`", 1)])
def test_slopes_take_a_list_or_a_name_with_a_comma(names, count):
    TABLE.rename(columns={"w": "w, kg"}).to_csv("data.csv", index=False)
    output = run("lm", "y ~ x + z + `w, kg`", "data.csv", "--slopes", names, "--format", "json").stdout
    assert len(json.loads(output)) == count


@pytest.mark.parametrize("folds", ["loo", "time"])
def test_folds_may_be_loo_or_a_column(folds):
    output = run("lm", "y ~ x", "data.csv", "--cv", folds).stdout
    assert output.strip() == str(sr.cv(sr.lm("y ~ x", TABLE), folds=folds)).strip()


@pytest.mark.parametrize(("flag", "named"), [("--cv", "folds"), ("--level", "level")])
def test_zero_is_refused(flag, named):
    assert named in run("lm", "y ~ x", "data.csv", flag, "0", status=1).stderr
