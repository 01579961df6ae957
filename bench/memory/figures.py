"""Times the steps of a program, and reports what the kernel says of it."""

import time
import zlib
from collections.abc import Iterable
from statistics import median

from harness import kernel, worker


def digest(buffers: Iterable[memoryview]) -> str:
    crc = 0
    for buffer in buffers:
        crc = zlib.crc32(buffer, crc)
    return f"{crc:08x}"


class Steps:
    """Call `start` and `end` around each step."""

    def __init__(self) -> None:
        self._before = self._counters()
        self._steps: list[dict[str, float]] = []

    @staticmethod
    def _counters() -> dict[str, float]:
        return {"seconds": time.perf_counter()} | kernel.traffic()

    def start(self) -> None:
        self._before = self._counters()

    def end(self) -> None:
        self._steps.append({key: now - self._before[key] for key, now in self._counters().items()})

    def report(self, result: object) -> None:
        """Gives medians, without the two steps that warm up."""
        figures = {key: median(step[key] for step in self._steps[2:]) for key in self._before}
        figures["peak_mib"] = kernel.peak_mib()
        worker.report(figures | {"steps": self._steps, "result": repr(result)})
