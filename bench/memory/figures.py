"""Times the steps of a program, and prints what the kernel says of it as one line of JSON."""

import json
import re
import time
import zlib
from collections.abc import Iterable
from pathlib import Path
from statistics import median


def kernel_figure(file: str, field: str) -> int:
    return int(re.findall(rf"^{field}:\s*(\d+)", Path("/proc/self", file).read_text(), re.M)[0])


def traffic() -> dict[str, float]:
    """What this process has moved from and to the disks so far."""
    return {
        "read_mib": kernel_figure("io", "read_bytes") / 2**20,
        "written_mib": kernel_figure("io", "write_bytes") / 2**20,
    }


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
        return {"seconds": time.perf_counter()} | traffic()

    def start(self) -> None:
        self._before = self._counters()

    def end(self) -> None:
        self._steps.append({key: now - self._before[key] for key, now in self._counters().items()})

    def report(self, results: object) -> None:
        """Gives medians, without the two steps that warm up."""
        figures = {key: median(step[key] for step in self._steps[2:]) for key in self._before}
        peak_mib = kernel_figure("status", "VmHWM") / 1024
        print(json.dumps(figures | {"peak_mib": peak_mib, "results": repr(results)}))
