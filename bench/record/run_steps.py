"""One contender of compare_recorders.py: run_steps.py PROGRAM. Each turn is a step."""

import importlib
import itertools
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness.worker import Sample, take_turns


def make_objects(number: int) -> object:
    rows = [{"id": row, "name": f"row {row}", "pair": (row, row + 0.5)} for row in range(60_000)]
    return sum(len(row) for row in rows) + number


def step_of(program: str) -> Callable[[int], object]:
    if program == "objects":
        return make_objects
    hosts = importlib.import_module("hosts").HOSTS
    if program in hosts:
        step, inputs, _ = hosts[program]()
        return lambda number: step(inputs[number % len(inputs)])
    found: Callable[[int], object] = importlib.import_module("workloads").WORKLOADS[program]()
    return found


def work(program: str) -> Iterator[Sample]:
    step = step_of(program)
    yield {}
    for number in itertools.count():
        start = time.perf_counter()
        step(number)
        yield {"ms": 1000 * (time.perf_counter() - start)}


if __name__ == "__main__":
    sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("hosts", "torch")]
    take_turns(work(*sys.argv[1:]))
