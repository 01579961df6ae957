"""One contender of pauses.py: run_paused.py PAUSES SECONDS [workspace [KEEP_WARM]]

It runs steps without a pause until it is warm, which is figure 0, and then one after each pause.
"""

import contextlib
import resource
import sys
import time
from statistics import median

import numpy as np

from harness.worker import Sample, report


def faults() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt


def measure(pauses: str, seconds: str, mode: str = "", keep_warm: str = "") -> Sample:
    scope: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
    if mode == "workspace":
        import tenure

        scope = tenure.Workspace(keep_warm=float(keep_warm) if keep_warm else None)

    def step(after_seconds: float) -> tuple[float, int]:
        time.sleep(after_seconds)
        start, faults_before = time.perf_counter(), faults()
        with scope:
            layers = [np.full(size << 17, 1.0) for size in (3, 3, 3, 24, 64, 160)]
            del layers
        return 1000 * (time.perf_counter() - start), faults() - faults_before

    warm = [step(0) for _ in range(12)][6:]
    steps = [(median(ms for ms, _ in warm), warm[-1][1])]
    steps += [step(float(seconds)) for _ in range(int(pauses))]
    times = {f"ms_{number}": ms for number, (ms, _) in enumerate(steps)}
    return times | {f"faults_{number}": count for number, (_, count) in enumerate(steps)}


if __name__ == "__main__":
    report(measure(*sys.argv[1:]))
