"""Fuzz statreg under caps on time and memory: python -m tests.stress.fuzz [TARGET ...] [--seconds 180] [--seed 0]

`--seed N --cases 1` repeats one case. Cases run in a child process, so that a
crash or a hang in compiled code is reported like any other fault. For Linux only.
"""

import argparse
import contextlib
import multiprocessing
import os
import resource
import sys
import tempfile
import time

from tests.stress.outcomes import Judge
from tests.stress.targets import TARGETS, run_case

MEMORY_CAP = 6 * 2**30
CASE_SECONDS = 20


class _Announcing(Judge):
    """Tells the parent what is about to run, in case it never returns."""

    def __call__(self, label, /, *args, **options):
        self.pipe.send(label)
        return super().__call__(label, *args, **options)


def _serve(pipe, target, folder):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    while True:
        judge = _Announcing()
        judge.pipe = pipe
        run_case(target, pipe.recv(), folder, judge)
        pipe.send((judge.faults, judge.results, len(judge.refusals)))


def fuzz(target, seeds, seconds, folder):
    """Print each place's first fault, and return the number of places."""
    places, cases, results, refusals, child, end = set(), 0, 0, 0, None, time.monotonic() + seconds
    for seed in seeds:
        if time.monotonic() > end:
            break
        if child is None:
            pipe, theirs = multiprocessing.Pipe()
            child = multiprocessing.get_context("fork").Process(target=_serve, args=(theirs, target, folder))
            child.start()
            theirs.close()
        pipe.send(seed)
        message, cases = "", cases + 1
        with contextlib.suppress(EOFError):
            while isinstance(message, str) and pipe.poll(CASE_SECONDS):
                message = pipe.recv()
        if isinstance(message, str):
            child.join(0.1)
            message = ([(f"{'hang' if child.is_alive() else 'crash'} {seed}", message)], 0, 0)
            child = child.kill()
        results, refusals = results + message[1], refusals + message[2]
        for place, label in message[0]:
            if place not in places:
                places.add(place)
                print(f"{place} [seed {seed}] {' '.join(label.split())}", flush=True)
    if child is not None:
        child.kill()
    print(f"{target}: {cases:,} cases, {results:,} results, {refusals:,} refusals, {len(places)} faults", flush=True)
    return len(places)


def _target(name):
    if name not in TARGETS:
        raise argparse.ArgumentTypeError(f"choose from {', '.join(TARGETS)}")
    return name


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", type=_target, metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=float, default=180, help="for each target")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=10**9)
    given = parser.parse_args()
    os.environ["MPLBACKEND"] = "Agg"
    os.nice(5)
    seeds = range(given.seed, given.seed + given.cases)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(min(1, sum(fuzz(target, seeds, given.seconds, folder) for target in given.targets or TARGETS)))


if __name__ == "__main__":
    main()
