"""One contender of compare_hosts.py: run_host.py HOST

It takes a step for each line that it reads, and answers with a line of JSON. The last answer has
its figures. Memory is the whole process's RSS, in MiB.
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


def end_turn() -> None:
    print("{}", flush=True)
    input()


def main(name: str) -> None:
    input()
    step, inputs, outlier = HOSTS[name]()
    end_turn()
    results = hashlib.sha256()

    def timed(value: object) -> float:
        start = time.perf_counter()
        result = step(value)
        seconds = time.perf_counter() - start
        results.update(result)
        end_turn()
        return seconds

    Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
    times = [timed(value) for value in inputs][WARM_UP_STEPS:]
    figures = {"usual_mib": status_mib("VmHWM")}
    timed(outlier)
    later = [timed(value) for value in inputs]
    times += later
    figures |= {"ms": 1000 * sum(times) / len(times), "peak_mib": status_mib("VmHWM")}

    deadline = time.monotonic() + SECONDS_TO_GIVE_BACK - sum(later)
    for value in itertools.takewhile(
        lambda _: time.monotonic() < deadline, itertools.cycle(inputs)
    ):
        step(value)
    figures["busy_mib"] = status_mib("VmRSS")
    step(outlier)
    time.sleep(SECONDS_TO_GIVE_BACK)
    figures["idle_mib"] = status_mib("VmRSS")
    print(json.dumps(figures | {"results": results.hexdigest()}), flush=True)
    input()


if __name__ == "__main__":
    main(*sys.argv[1:])
