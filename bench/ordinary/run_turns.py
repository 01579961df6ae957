"""One contender of turns.py: run_turns.py PAUSE_SECONDS

Forked workers fill an array under one lock, and pause after each turn. The peak is the sum of their
proportional set sizes, above that before the first turn.
"""

import multiprocessing
import os
import sys
import time
from statistics import median

import numpy as np

from harness import kernel
from harness.worker import Sample, report

WORKERS, TURNS, ELEMENTS = 6, 4, 25_000_000

FORKING = multiprocessing.get_context("fork")
LOCK = FORKING.Lock()
ALL_BEGUN = FORKING.Barrier(WORKERS)


def own_pid(_worker: int) -> int:
    ALL_BEGUN.wait()
    return os.getpid()


def take_turns(pause_seconds: float) -> list[tuple[float, float]]:
    """Gives the milliseconds and the result of each."""
    ALL_BEGUN.wait()
    turns = []
    for _ in range(TURNS):
        with LOCK:
            start = time.perf_counter()
            total = float(np.ones(ELEMENTS).sum())
            turns.append((1000 * (time.perf_counter() - start), total))
        time.sleep(pause_seconds)
    return turns


def measure(pause_seconds: float) -> Sample:
    with FORKING.Pool(WORKERS) as pool:
        pids = pool.map(own_pid, range(WORKERS), chunksize=1)

        def total_mib() -> float:
            return sum(kernel.proportional_mib(pid) for pid in pids)

        peak = before = total_mib()
        work = pool.map_async(take_turns, [pause_seconds] * WORKERS, chunksize=1)
        while not work.ready():
            peak = max(peak, total_mib())
            work.wait(0.01)
        turns = [turn for turns_of_one in work.get() for turn in turns_of_one]
    return {
        "ms": median(ms for ms, _ in turns),
        "peak_mib": peak - before,
        "result": sum(total for _, total in turns),
    }


if __name__ == "__main__":
    report(measure(float(sys.argv[1])))
