"""One contender of never_worse.py: run_program.py PROGRAM REST_SECONDS [workspace]

Memory is in MiB above what the imports took.
"""

import contextlib
import gc
import sys
import time

from harness import kernel
from harness.worker import Sample, report
from programs import PROGRAMS


def measure(name: str, rest_seconds: str, mode: str = "") -> Sample:
    work = PROGRAMS[name].prepare()
    scope: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
    if mode == "workspace":
        import tenure

        scope = tenure.Workspace()

    with scope:
        gc.collect()
        kernel.reset_peak()
        resident, anonymous = kernel.resident_mib(), kernel.anonymous_mib()
        start, processor_start = time.perf_counter(), time.process_time()
        kept = work()
        sample: Sample = {
            "ms": 1000 * (time.perf_counter() - start),
            "processor_ms": 1000 * (time.process_time() - processor_start),
            "result": kept if isinstance(kept, int) else None,
        }
        gc.collect()
        if seconds := float(rest_seconds):
            time.sleep(seconds)
            sample["rested_mib"] = kernel.anonymous_mib() - anonymous
        return sample | {"peak_mib": kernel.peak_mib() - resident}


if __name__ == "__main__":
    report(measure(*sys.argv[1:]))
