"""One contender: measure.py WORKLOAD WARM_UP TURNS STEPS_PER_TURN [MODE [RAM_BUDGET]]

MODE is `workspace`, `recording` or `checkpointed`. The steps that warm up count for memory, but not
for time. Times and counts are means for a step.
"""

import gc
import itertools
import resource
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import tenure
import torch
from harness import kernel
from harness.worker import Sample, take_turns
from workloads import WORKLOADS, Step, weights_digest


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


def counters(workspace: tenure.Workspace) -> dict[str, float]:
    paging, usage = workspace.stats().paging, resource.getrusage(resource.RUSAGE_SELF)
    return {
        "kernel_ms": 1000 * usage.ru_stime,
        "faults": usage.ru_minflt,
        "written_mib": paging.written_bytes / 2**20,
        "read_mib": paging.read_bytes / 2**20,
        "waited_ms": 1000 * paging.waited_seconds,
        "stolen_ms": kernel.stolen_ms(),
    }


def work(
    workload: str, warm_up: str, turns: str, steps: str, mode: str = "", budget: str | None = None
) -> Iterator[Sample]:
    torch.manual_seed(0)
    step = WORKLOADS[f"{workload}-{mode}" if mode == "checkpointed" else workload]()
    workspace = tenure.Workspace(ram_budget=budget, record=mode == "recording")
    if mode in ("workspace", "recording"):
        step = in_workspace(step, workspace)
    if workload == "thread-per-request":
        step = on_new_threads(step)

    gc.collect()
    kernel.reset_peak()
    loaded_mib = kernel.resident_mib()
    outputs = map(step, itertools.count())
    taken, results = [], []
    for count in [int(warm_up), *[int(steps)] * int(turns)]:
        yield {}
        before, start = counters(workspace), time.perf_counter()
        checksum = sum(itertools.islice(outputs, count))
        ms, after = 1000 * (time.perf_counter() - start), counters(workspace)
        taken.append({"ms": ms} | {key: after[key] - before[key] for key in after})
        results.append((checksum, weights_digest()))

    timed, timed_steps = taken[1:], int(turns) * int(steps)
    means = {key: sum(turn[key] for turn in timed) / timed_steps for key in timed[0]}
    yield means | {
        "peak_mib": kernel.peak_mib() - loaded_mib,
        "process_peak_mib": kernel.peak_mib(),
        "floor_mib": workspace.stats().peak_live_bytes / 2**20,
        "turns": timed,
        "result": repr(results),
    }


if __name__ == "__main__":
    take_turns(work(*sys.argv[1:]))
