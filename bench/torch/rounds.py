"""Runs one round of measure.py, in which the contenders take turns."""

import contextlib
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from turns import Contender, in_turn

Figures = dict[str, float]
Round = dict[str, Figures]  # by contender

_PER_STEP = ("ms", "kernel_ms", "faults", "written_mib", "read_mib", "waited_ms", "stolen_ms")


class Schedule(NamedTuple):
    warm_up: int = 4  # steps that count for memory, but not for time
    turns: int = 10
    steps_per_turn: int = 1


class Setup(NamedTuple):
    arguments: Sequence[str]  # of measure.py
    environment: Mapping[str, str] = {}
    launcher: Sequence[str] = ()

    def start(self) -> Contender:
        script = str(Path(__file__).with_name("measure.py"))
        return Contender(
            [*self.launcher, sys.executable, script, *self.arguments], self.environment
        )


def run_round(setups: Mapping[str, Setup], schedule: Schedule) -> Round:
    """Figures per step. It fails unless all give the same results and end with the same weights."""
    turns: dict[str, list[Figures]] = {name: [] for name in setups}
    with contextlib.ExitStack() as stack:
        contenders = {
            name: stack.enter_context(contextlib.closing(setup.start()))
            for name, setup in setups.items()
        }
        for steps in (0, schedule.warm_up):
            for contender in contenders.values():
                contender.take_turn(steps)
        for turn in range(schedule.turns):
            for name in in_turn(setups, turn):
                turns[name].append(contenders[name].take_turn(schedule.steps_per_turn))

    results = {
        name: tuple((turn["checksum"], turn["weights"]) for turn in taken)
        for name, taken in turns.items()
    }
    if len(set(results.values())) > 1:
        raise SystemExit(f"the results differ: {results}")
    steps = schedule.turns * schedule.steps_per_turn
    return {
        name: {key: taken[-1][key] for key in ("loaded_mib", "peak_mib", "floor_mib")}
        | {key: sum(turn[key] for turn in taken) / steps for key in _PER_STEP}
        for name, taken in turns.items()
    }


def print_row(cells: Iterable[str]) -> None:
    print("|", " | ".join(cells), "|")
