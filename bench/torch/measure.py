"""One contender: measure.py WORKLOAD ALLOCATOR [RAM_BUDGET].

For each number that it reads, it runs so many steps and prints their figures as a line of JSON.
"""

import gc
import itertools
import json
import os
import re
import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tenure
import torch
from workloads import WORKLOADS, Step, weights_digest


def status_mib(field: str) -> float:
    kib = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return int(kib) / 1024


def stolen_ms() -> float:
    """Time that a hypervisor has taken from this machine's cores, as it does to serve a disk."""
    return 1000 * int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def on_new_threads(step: Step) -> Step:
    def serve(i: int) -> float:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(step, i).result()

    return serve


def in_workspace(step: Step, workspace: tenure.Workspace) -> Step:
    def cycle(i: int) -> float:
        with workspace:
            return step(i)

    return cycle


def main(workload: str, allocator: str, ram_budget: str | None = None) -> None:
    torch.manual_seed(0)
    step = WORKLOADS[workload]()
    workspace = tenure.Workspace(ram_budget=ram_budget, record=allocator == "recording")
    if allocator in ("tenure", "recording"):
        step = in_workspace(step, workspace)
    if workload == "thread-per-request":
        step = on_new_threads(step)

    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # resets the kernel's peak
    loaded_mib = status_mib("VmRSS")
    results = map(step, itertools.count())
    for line in sys.stdin:
        paged, stolen = workspace.stats().paging, stolen_ms()
        before, start = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter()
        checksum = sum(itertools.islice(results, int(line)))
        seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF)
        stats = workspace.stats()
        figures = {
            "ms": 1000 * seconds,
            "kernel_ms": 1000 * (after.ru_stime - before.ru_stime),
            "faults": after.ru_minflt - before.ru_minflt,
            "checksum": checksum,
            "loaded_mib": loaded_mib,
            "peak_mib": status_mib("VmHWM") - loaded_mib,
            "floor_mib": stats.peak_live_bytes / 2**20,
            "written_mib": (stats.paging.written_bytes - paged.written_bytes) / 2**20,
            "read_mib": (stats.paging.read_bytes - paged.read_bytes) / 2**20,
            "waited_ms": 1000 * (stats.paging.waited_seconds - paged.waited_seconds),
            "stolen_ms": stolen_ms() - stolen,
            "weights": weights_digest(),
        }
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
