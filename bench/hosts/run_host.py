"""Runs one host's loop, and prints its figures as JSON: run_host.py HOST

Memory is the whole process's RSS, in MiB.
"""

import hashlib
import itertools
import json
import re
import sys
import time
from pathlib import Path

from hosts import HOSTS

WARM_UP_STEPS = 3
SECONDS_TO_GIVE_BACK = 3


def status_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def main(name: str) -> None:
    step, inputs, outlier = HOSTS[name]()
    results = hashlib.sha256()

    def timed(value: object) -> float:
        start = time.perf_counter()
        result = step(value)
        seconds = time.perf_counter() - start
        results.update(result)
        return seconds

    Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
    times = [timed(value) for value in inputs][WARM_UP_STEPS:]
    figures = {"usual_mib": status_mib("VmHWM")}
    timed(outlier)
    deadline = time.monotonic() + SECONDS_TO_GIVE_BACK
    times += [timed(value) for value in inputs]
    figures |= {"ms": 1000 * sum(times) / len(times), "peak_mib": status_mib("VmHWM")}

    for value in itertools.takewhile(
        lambda _: time.monotonic() < deadline, itertools.cycle(inputs)
    ):
        step(value)
    figures["busy_mib"] = status_mib("VmRSS")
    step(outlier)
    time.sleep(SECONDS_TO_GIVE_BACK)
    print(json.dumps(figures | {"idle_mib": status_mib("VmRSS"), "results": results.hexdigest()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
