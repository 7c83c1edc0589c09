"""Time statreg beside its peers in one run, and check that their answers agree."""

import ctypes
import gc
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.simulate import SIZES

# Each contender repeats for about SECONDS, and its best time counts. Unless it takes over LONG it runs at least three
# times, since the first run pays for imports and the second, which measures memory, for fresh pages.
SECONDS, LONG = 0.15, 1.0
# A peer is stopped once a run has taken both this many seconds and this many times our own.
PATIENCE, LEAD = 5.0, 3
LINUX = sys.platform == "linux"


@dataclass(frozen=True)
class R:
    """A peer in R: `code` reads the data frame `d`, and its value is the answer. `setup` is not timed."""

    code: str
    packages: tuple[str, ...] = ()
    setup: str = ""


@dataclass(frozen=True)
class Job:
    """`ours` and each peer go from `data()` to an answer: numbers to compare by position, or None.

    Peers in `slow` run only under --all. `answer_rtol` is how far, relative to the largest value, answers may differ.
    """

    name: str
    data: Callable[[], object]
    ours: Callable
    peers: dict[str, Callable | R]
    slow: dict[str, Callable | R] = field(default_factory=dict)
    answer_rtol: float = 1e-6


def at_each_size(name, table, ours, peers, *, most=None, **options):
    """A job at each of the usual sizes up to `most` rows, on the data from `table(rows)`."""
    sizes = {size: rows for size, rows in SIZES.items() if rows <= (most or rows)}
    return [Job(f"{name}, {size}", partial(table, rows), ours, peers, **options) for size, rows in sizes.items()]


def beside_our_fit(name, data, fit, tool):
    """For a target that is stated in plain fits. The ratio is then the share of the time that the fit takes."""

    def run(tool, data):
        tool(fit(data))

    return Job(f"{name} (beside our own plain fit)", data, partial(run, tool), {"our plain fit": partial(run, id)})


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    answer: object
    stopped: bool = False


class OutOfPatience(BaseException):
    """Not an Exception, so that no peer catches it."""


@contextmanager
def _stopped_after(seconds):
    def stop(*_):
        raise OutOfPatience

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds or 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def time_peer(peer, data, patience):
    modules = len(sys.modules)
    try:
        return time_python(peer, data, patience)
    except OutOfPatience:
        imported = len(sys.modules) > modules
        return time_peer(peer, data, patience) if imported else Timing(patience, np.nan, None, stopped=True)


def time_python(contender, data, patience=None):
    times, modules, least = [], len(sys.modules), 3
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        while len(times) < least or (least > 1 and sum(times[1:]) < SECONDS):
            if len(times) < 2:
                before = _reset_peak()
            with _stopped_after(patience):
                begun = time.perf_counter()
                answer = contender(data)
                times.append(time.perf_counter() - begun)
            if len(times) <= 2:
                megabytes = _status("VmHWM") - before
            # A first run that paid for imports, and the compilation that follows them, never stands alone.
            if times[0] > LONG and (len(sys.modules) == modules or times[0] > 10 * LONG):
                least = 1
    return Timing(min(times), megabytes, answer)


def _status(key):
    """Megabytes from the kernel's account of this process."""
    lines = Path("/proc/self/status").read_text().splitlines() if LINUX else []
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith(key)), np.nan)


def _reset_peak():
    gc.collect()
    if LINUX:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    return _status("VmRSS")


@cache
def rscript_with(packages):
    """The first program in RSCRIPT, a list like PATH, that has these packages."""
    probe = "".join(f"stopifnot(nzchar(system.file(package = '{name}')));" for name in (*packages, "jsonlite"))
    for program in os.environ.get("RSCRIPT", "Rscript").split(os.pathsep):
        try:
            if subprocess.run([program, "-e", probe], capture_output=True).returncode == 0:
                return program
        except FileNotFoundError:
            continue
    return None


def write_for_r(data, folder):
    """Raw doubles for each column, which R reads in a moment. Text arrives as text, and categoricals as factors."""
    columns = []
    for i, (name, column) in enumerate(data.items()):
        kind, levels = "number", []
        if not pd.api.types.is_numeric_dtype(column):
            kind = "factor" if isinstance(column.dtype, pd.CategoricalDtype) else "text"
            coded = column.astype("category").cat
            levels, column = [str(level) for level in coded.categories], (coded.codes + 1.0).where(coded.codes >= 0)
        column.to_numpy(dtype=float).tofile(folder / str(i))
        columns.append({"name": name, "kind": kind, "levels": levels})
    (folder / "columns.json").write_text(json.dumps({"rows": len(data), "columns": columns}))


def time_r(peer, folder, patience):
    program = rscript_with(peer.packages)
    if program is None:
        return None
    job = {"code": peer.code, "setup": peer.setup, "packages": peer.packages, "seconds": SECONDS, "long": LONG}
    (folder / "job.json").write_text(json.dumps(job))
    command = [program, Path(__file__).with_name("time_peer.R"), folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            any(line == "<ready>\n" for line in process.stdout)
            with _stopped_after(patience):
                any(line == "<ran>\n" for line in process.stdout)
        except OutOfPatience:
            process.kill()
            return Timing(patience, np.nan, None, stopped=True)
        process.communicate()
    if process.returncode:
        raise RuntimeError(f"R failed on: {peer.code}")
    result = json.loads((folder / "result.json").read_text())
    return Timing(result["seconds"], result["megabytes"] or np.nan, result["answer"] or None)


def agree(ours, theirs, rtol):
    if ours is None or theirs is None:
        return True
    ours, theirs = (np.asarray(answer, dtype=float).ravel() for answer in (ours, theirs))
    return ours.shape == theirs.shape and np.allclose(ours, theirs, 0, rtol * np.nanmax(np.abs(ours)), equal_nan=True)


def run(job, *, slow=False, alone=False):
    """One row of the results table."""
    data = job.data()
    ours = time_python(job.ours, data)
    peers, patience = {}, None if slow else max(PATIENCE, LEAD * ours.seconds)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for label, peer in {} if alone else (job.peers | (job.slow if slow else {})).items():
            if isinstance(peer, R) and not any(folder.iterdir()):
                write_for_r(data, folder)
            timing = time_r(peer, folder, patience) if isinstance(peer, R) else time_peer(peer, data, patience)
            if timing is None:
                print(f"{label} is not installed, and was left out.", file=sys.stderr)
            else:
                peers[label] = timing
    ranked = sorted(peers.items(), key=lambda item: item[1].seconds)
    times = [f"{label} {'over ' * timing.stopped}{_duration(timing.seconds)}" for label, timing in ranked]
    differing = [label for label, timing in ranked if not agree(ours.answer, timing.answer, job.answer_rtol)]
    compared = ours.answer is not None and any(timing.answer is not None for _, timing in ranked)
    return [
        job.name,
        _duration(ours.seconds),
        times[0] if ranked else "",
        "over " * ranked[0][1].stopped + _ratio(ranked[0][1].seconds / ours.seconds) if ranked else "",
        ", ".join(times[1:]),
        " / ".join(f"{max(t.megabytes, 0):.0f}" for t in [ours, *(t for _, t in ranked[:1] if not t.stopped)]),
        f"DIFFER: {', '.join(differing)}" if differing else "agree" if compared else "not compared",
    ]


HEADER = ["Job", "statreg", "Fastest peer", "Ratio", "Other peers", "Extra MB: ours / peer", "Answers"]


def _ratio(ratio):
    return f"{ratio:.2f}×" if ratio >= 0.1 else f"{ratio:.2g}×"


def _duration(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
