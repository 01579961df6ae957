"""What a pause between the steps of a loop costs, with and without Tenure.

Each row is a fresh process. It runs steps without a pause until it is warm, and then with one.
"""

import argparse
import contextlib
import math
import resource
import subprocess
import sys
import time
from statistics import median

import numpy as np

from peers import TUNED_JEMALLOC, launcher

# What comes before the interpreter on the command line.
WAYS = {
    "stock": [],
    "jemalloc": launcher(TUNED_JEMALLOC),
    "tenure run": ["tenure", "run", "--quiet", "--"],
    "with ws": [],
    "keep_warm=inf": [],
}
PAUSED_STEPS = 6


def faults() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt


def print_row(way: str, pause: float) -> None:
    scope: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
    if way in ("with ws", "keep_warm=inf"):
        import tenure

        scope = tenure.Workspace(keep_warm=None if way == "with ws" else math.inf)

    def step(after_seconds: float) -> tuple[float, int]:
        time.sleep(after_seconds)
        start, faults_before = time.perf_counter(), faults()
        with scope:
            layers = [np.full(size << 17, 1.0) for size in (3, 3, 3, 24, 64, 160)]
            del layers
        return 1000 * (time.perf_counter() - start), faults() - faults_before

    warm = [step(0) for _ in range(12)][6:]
    steps = [(median(ms for ms, _ in warm), warm[-1][1])]
    steps += [step(pause) for _ in range(PAUSED_STEPS)]
    print("|", " | ".join([way, *(f"{ms:.0f} / {count}" for ms, count in steps)]), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pause", type=float, default=4, help="in seconds")
    parser.add_argument("--row", choices=WAYS, help="print only this row, from this process")
    options = parser.parse_args()
    if options.row:
        print_row(options.row, options.pause)
        return

    print(f"Milliseconds / page faults of a step that fills 257 MiB; pauses of {options.pause} s\n")
    columns = ["", "No pause", *(f"Pause {number + 1}" for number in range(PAUSED_STEPS))]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|", flush=True)
    for way, start in WAYS.items():
        subprocess.run([*start, sys.executable, __file__, *sys.argv[1:], "--row", way], check=True)


if __name__ == "__main__":
    main()
