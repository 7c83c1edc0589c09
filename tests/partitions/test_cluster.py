"""A real cluster: two worker processes on loopback."""

import io
import json
import os
import signal

import dask
import dask.dataframe as dd
import pandas as pd
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import statreg as sr
from statreg.cli.commands import statreg
from tests.partitions.frames import assert_same_fit, simulated

TABLE = simulated(1200).reset_index(drop=True)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, scheduler_kwargs=scheduler, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("rows")
    for i in range(12):
        TABLE[100 * i : 100 * (i + 1)].to_parquet(path / f"part.{i}.parquet")
    return path


def test_a_fit_survives_a_killed_worker(client, tmp_path):
    reads, killed = tmp_path / "reads", tmp_path / "killed"
    parts = [TABLE[start : start + 200] for start in range(0, 1200, 200)]

    def read(i):
        """The worker that reads the fifth partition for the third time dies, with sums of its own in memory."""
        if i == 4 and not killed.exists():
            with reads.open("a") as stream:
                stream.write(".")
            if len(reads.read_text()) == 3:
                killed.write_text(str(os.getpid()))
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return parts[i]

    frame, before = dd.from_map(read, range(6), meta=TABLE[:0]), set(client.run(os.getpid).values())
    with dask.config.set(scheduler=client):
        found = sr.glm("event ~ x + g", frame, family="binomial", cluster="firm")
    assert len(before) == 2
    assert int(killed.read_text()) in before
    assert_same_fit(found, sr.glm("event ~ x + g", TABLE, family="binomial", cluster="firm"))


def test_models_and_errors_cross_processes(client, folder):
    frame = dd.read_parquet(folder)
    with dask.config.set(scheduler=client):
        formula = "y ~ ns(x, df=3) + relevel(g, 'c')"
        assert_same_fit(sr.lm(formula, frame, vcov="HC3"), sr.lm(formula, TABLE, vcov="HC3"))
        assert_allclose(sr.gam("y ~ s(z)", frame).fitted.compute(), sr.gam("y ~ s(z)", TABLE).fitted, atol=1e-8)
        with pytest.raises(sr.StatregError, match="infinite"):
            sr.lm("y ~ log(count)", frame)


@pytest.mark.parametrize(
    "tool",
    [
        lambda jobs: sr.cv(sr.glm("count ~ ns(x, 2)", TABLE, family="poisson"), folds=3, n_jobs=jobs).predictions,
        lambda jobs: sr.tune(
            sr.lm("y ~ poly(z, d)", TABLE, context={"d": 1}), {"d": [1, 3]}, folds=3, n_jobs=jobs
        ).tidy(),
        lambda jobs: sr.mice(TABLE[["y", "x", "gappy"]], m=2, iterations=2, n_jobs=jobs).completed[1],
        lambda jobs: sr.lm("y ~ x + h", TABLE).confint("bootstrap", draws=200, n_jobs=jobs),
        lambda jobs: sr.glm("count ~ x", TABLE, family="poisson").with_vcov("bootstrap", draws=30, n_jobs=jobs).vcov,
    ],
    ids=["cv", "tune", "mice", "bootstrap limits", "bootstrap errors"],
)
def test_refits_run_on_a_client(client, tool, monkeypatch):
    sent, submit = [], client.submit
    monkeypatch.setattr(client, "submit", lambda *given, **options: sent.append(1) or submit(*given, **options))
    pd.testing.assert_frame_equal(pd.DataFrame(tool(client)), pd.DataFrame(tool(1)), rtol=1e-12)
    assert sent


def run(*arguments):
    return CliRunner().invoke(statreg, list(map(str, arguments)))


@pytest.mark.parametrize("where", ["folder", "glob", "cluster", "memory"])
def test_the_command(where, folder, tmp_path, request):
    flags = ["--in-memory"] if where == "memory" else []
    if where == "cluster":
        flags = ["--scheduler", request.getfixturevalue("client").scheduler.address]
    source, model = folder / "*.parquet" if where == "glob" else folder, tmp_path / "model"
    expected = sr.lm("y ~ x + g + gappy", TABLE, cluster="firm")
    result = run("lm", expected.formula, source, "--cluster", "firm", "--format", "json", "--save", model, *flags)
    found = pd.DataFrame(json.loads(result.stdout)["coefficients"])
    assert_allclose(found[["estimate", "std_error"]], expected.tidy()[["estimate", "std_error"]], rtol=1e-8)
    result = run("predict", model, source, "--keep", "z", "--interval", "prediction", *flags)
    found = pd.read_csv(io.StringIO(result.stdout)).sort_values("z")
    wanted = TABLE[["z"]].join(expected.predict(TABLE, interval="prediction")).sort_values("z")
    assert_allclose(found, wanted, rtol=1e-8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["y ~ x", "{}", "--check"], "Add --in-memory"),
        (["y ~ x | firm", "{}"], "Add --in-memory"),
        (["y ~ x", "{}/*.none"], "Cannot read"),
        (["y ~ x", "{}", "--sep", ";"], "does not apply"),
        (["y ~ x", "{}", "--scheduler", "nowhere://127.0.0.1"], "No Dask scheduler"),
    ],
)
def test_the_command_refuses(folder, arguments, message):
    result = run("lm", *(argument.format(folder) for argument in arguments))
    assert result.exit_code == 1
    assert message in result.stderr
