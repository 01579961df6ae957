"""One contender of compare_hosts.py: run_host.py HOST. Each turn but the last is a step."""

import hashlib
import itertools
import sys
import time
from collections.abc import Generator, Iterable, Iterator
from statistics import mean

from harness import kernel
from harness.worker import REST_SECONDS, Sample, take_turns
from hosts import HOSTS

WARM_UP_STEPS = 3


def work(name: str) -> Iterator[Sample]:
    step, inputs, outlier = HOSTS[name]()
    yield {}
    results = hashlib.sha256()

    def timed(values: Iterable[object]) -> Generator[Sample, None, list[float]]:
        times = []
        for value in values:
            start = time.perf_counter()
            result = step(value)
            times.append(1000 * (time.perf_counter() - start))
            results.update(result)
            yield {}
        return times

    kernel.reset_peak()
    earlier = yield from timed(inputs)
    sample: Sample = {"usual_mib": kernel.peak_mib()}
    yield from timed([outlier])
    later = yield from timed(inputs)
    times = earlier[WARM_UP_STEPS:] + later
    sample.update(ms=mean(times), steps_ms=times, peak_mib=kernel.peak_mib())

    deadline = time.monotonic() + REST_SECONDS - sum(later) / 1000
    values = itertools.cycle(inputs)
    while time.monotonic() < deadline:
        step(next(values))
    sample["busy_mib"] = kernel.resident_mib()
    step(outlier)
    time.sleep(REST_SECONDS)
    yield sample | {"rested_mib": kernel.resident_mib(), "result": results.hexdigest()}


if __name__ == "__main__":
    take_turns(work(*sys.argv[1:]))
