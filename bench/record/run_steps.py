"""One contender of compare_recorders.py: run_steps.py PROGRAM

It takes a step for each line that it reads, and answers with the seconds that this took.
"""

import importlib
import itertools
import json
import sys
import time
from collections.abc import Callable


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


def main(program: str) -> None:
    input()
    step = step_of(program)
    for number in itertools.count():
        start = time.perf_counter()
        step(number)
        print(json.dumps({"seconds": time.perf_counter() - start}), flush=True)
        input()


if __name__ == "__main__":
    main(*sys.argv[1:])
