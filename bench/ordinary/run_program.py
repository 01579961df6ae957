"""Runs one program, and prints its figures as JSON: run_program.py PROGRAM REST_SECONDS [with]

Memory is in MiB above what the imports took. `with` runs the work inside one workspace.
"""

import contextlib
import gc
import json
import re
import sys
import time
from pathlib import Path

from programs import PROGRAMS


def status_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def main(name: str, rest_seconds: str, way: str = "") -> None:
    work = PROGRAMS[name].prepare()
    scope: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
    if way == "with":
        import tenure

        scope = tenure.Workspace()

    with scope:
        gc.collect()
        Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
        resident, private = status_mib("VmRSS"), status_mib("RssAnon")
        start, processor_start = time.perf_counter(), time.process_time()
        kept = work()
        seconds = time.perf_counter() - start
        processor_seconds = time.process_time() - processor_start
        gc.collect()
        time.sleep(float(rest_seconds))
        peak, rested = status_mib("VmHWM") - resident, status_mib("RssAnon") - private
    figures = {
        "seconds": seconds,
        "processor_seconds": processor_seconds,
        "peak_mib": peak,
        "rested_mib": rested,
        "result": kept if isinstance(kept, int) else None,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
