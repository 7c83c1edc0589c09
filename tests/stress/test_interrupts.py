"""Ctrl-C leaves no worker running, no half-written file, and no traceback."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import statreg as sr
from statreg.core import files
from tests.stress.frames import clean_frame

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends Unix signals")


def workers():
    return [thread for thread in threading.enumerate() if thread.name.startswith("ThreadPoolExecutor")]


@pytest.mark.parametrize(
    "endless",
    [
        lambda d: sr.cv(sr.rlm("y ~ x + g", d.dropna()), repeats=10_000, n_jobs=2),
        lambda d: sr.mice(d, m=2, iterations=100_000, n_jobs=2),
    ],
)
def test_workers_stop(endless):
    frame, before, over = clean_frame(), workers(), threading.Event()
    frame.loc[frame.index[::5], "x"] = frame.loc[frame.index[1::5], "z"] = np.nan

    def interrupt():
        while not over.wait(0.2):
            if len(workers()) > len(before):
                return signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            endless(frame)
    finally:
        over.set()
        signal.signal(signal.SIGINT, handler)
    # A thread that was being started just then is not waited for, and ends by itself.
    for thread in set(workers()) - set(before):
        thread.join(10)
    assert workers() == before


@pytest.mark.parametrize(
    "write", [lambda fit, path: fit.save(path), sr.report, lambda fit, path: sr.table([fit]).to_markdown(path)]
)
def test_the_old_file_stays_whole(write, tmp_path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    path = tmp_path / "old.html"
    path.write_text("old")
    monkeypatch.setattr(files.os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write(sr.ridge("y ~ x + z", clean_frame(), penalty=1), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_the_command_ends_without_a_traceback(tmp_path):
    os.mkfifo(pipe := tmp_path / "data.csv")
    command = subprocess.Popen(
        [sys.executable, "-m", "statreg", "lm", "y ~ x", pipe, "--save", tmp_path / "model"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    # Opening a pipe waits for its reader, so the command is at work by now.
    with pipe.open("w"):
        command.send_signal(signal.SIGINT)
    assert command.communicate()[1].split() == [b"Aborted!"]
    assert command.returncode == 1
    assert list(tmp_path.iterdir()) == [pipe]
