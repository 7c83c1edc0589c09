"""OLS and logit on Parquet files that outgrow the workers: python -m benchmarks.dask_scale FOLDER [MILLIONS...].

Two worker processes with a thread and 1 GB each. The files, of 250,000 rows each, are written to FOLDER once.
"""

import argparse
import threading
import time
from pathlib import Path

import dask.dataframe as dd
import psutil
from distributed import Client, LocalCluster

import statreg as sr
from benchmarks.simulate import regression_table, right_side

FILE_ROWS, NUMBERS, LEVELS = 250_000, 10, (70,)
FILES_A_MILLION = 1_000_000 // FILE_ROWS


def parquet_files(folder, count):
    """Each file holds the same rows in another order, so that one model fits them all."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"part.{i:03}.parquet" for i in range(count)]
    if absent := [path for path in paths if not path.exists()]:
        table = regression_table(FILE_ROWS, NUMBERS, LEVELS).drop(columns="count")
        for path in absent:
            draft = path.with_suffix(".tmp")
            table.sample(frac=1, random_state=paths.index(path)).to_parquet(draft, index=False)
            draft.rename(path)
    return paths


def measure(job, workers):
    """Seconds, the workers' CPU seconds, and the most memory in MB that any worker held."""
    peak, done = 0, threading.Event()

    def watch():
        nonlocal peak
        while not done.wait(0.05):
            peak = max(peak, *(worker.memory_info().rss for worker in workers))

    def cpu():
        return sum(sum(worker.cpu_times()[:2]) for worker in workers)

    watcher, used, start = threading.Thread(target=watch), cpu(), time.perf_counter()
    watcher.start()
    try:
        job()
        return time.perf_counter() - start, cpu() - used, peak / 1e6
    finally:
        done.set()
        watcher.join()


def jobs(paths):
    terms = right_side(NUMBERS, LEVELS)

    def frame():
        return dd.read_parquet(paths)

    def read():
        # A lambda, since Dask would answer `len` from the files' metadata.
        return frame()[["y", *terms.split(" + ")]].map_partitions(lambda part: len(part), meta=(None, int)).compute()

    return {
        "read": read,
        "OLS": lambda: sr.lm(f"y ~ {terms}", frame()),
        "logit": lambda: sr.glm(f"event ~ {terms}", frame(), family="binomial"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("millions", type=int, nargs="*", default=[5, 50])
    arguments = parser.parse_args()
    paths = parquet_files(arguments.folder, max(arguments.millions) * FILES_A_MILLION)
    private = {"host": "127.0.0.1", "dashboard_address": None}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, memory_limit="1GB", scheduler_kwargs=scheduler, **private
        ) as pool,
        Client(pool),
    ):
        workers = [psutil.Process(nanny.pid) for nanny in pool.workers.values()]
        # The workers import their libraries before anything is timed.
        for job in jobs(paths[:2]).values():
            job()
        print(
            "| Rows | Job | Seconds | Seconds a million rows | Times the read | Worker CPU seconds | Peak worker MB |"
        )
        print("| --- | --- | --- | --- | --- | --- | --- |")
        for millions in arguments.millions:
            read = None
            # An untimed read, so that no job pays for a cold disk cache.
            jobs(paths[: millions * FILES_A_MILLION])["read"]()
            for name, job in jobs(paths[: millions * FILES_A_MILLION]).items():
                seconds, cpu, peak = measure(job, workers)
                read = read or seconds
                figures = f"{seconds:.2f} | {seconds / millions:.3f} | {seconds / read:.2f} | {cpu:.2f} | {peak:.0f}"
                print(f"| {millions}M | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
