"""Checks that Tenure is never worse than doing nothing, on programs that are no steady loop.

Each run is a fresh process, and the ways to run a program take turns.
"""

import argparse
import json
import random
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

from programs import PROGRAMS

RUN_PROGRAM = str(Path(__file__).with_name("run_program.py"))
REST_SECONDS = 3
# What comes before the script on the command line, and what comes last.
WAYS = {
    "stock": ([sys.executable], []),
    "tenure run": (["tenure", "run", "--", sys.executable], []),
    "python -m tenure": ([sys.executable, "-m", "tenure"], []),
    "with ws": ([sys.executable], ["with"]),
}


class Figures(NamedTuple):
    seconds: float
    peak_mib: float
    rested_mib: float


def run(name: str, way: str, rest_seconds: int) -> Figures:
    launcher, scope = WAYS[way]
    command = [*launcher, RUN_PROGRAM, name, str(rest_seconds), *scope]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode != 0:
        raise SystemExit(f"{name} failed under {way}:\n{process.stderr}")
    return Figures(**json.loads(process.stdout))


def measure(name: str, rounds: int) -> dict[str, Figures]:
    """Medians of the rounds. Only the last one waits to see what is given back.

    The order is shuffled because, on a virtual machine, the cost of touching fresh memory depends
    on which process ran before.
    """
    order = random.Random(name)
    runs: dict[str, list[Figures]] = {way: [] for way in WAYS}
    for turn in range(rounds):
        for way in order.sample([*WAYS], len(WAYS)):
            runs[way].append(run(name, way, REST_SECONDS if turn == rounds - 1 else 0))
    return {
        way: Figures(
            median(one.seconds for one in taken),
            median(one.peak_mib for one in taken),
            taken[-1].rested_mib,
        )
        for way, taken in runs.items()
    }


def missed_targets(name: str, way: str, ours: Figures, stock: Figures) -> list[str]:
    most_rested = stock.rested_mib + 16
    # A scope serves only the thread that opened it.
    is_served = (name, way) != ("thread-pool", "with ws")
    if (live_mib := PROGRAMS[name].live_mib) is not None and is_served:
        most_rested = min(most_rested, live_mib + 32)
    is_missed = {
        "time": ours.seconds > 1.05 * stock.seconds,
        "peak": ours.peak_mib > 1.1 * stock.peak_mib + 16,
        "memory at rest": ours.rested_mib > most_rested,
    }
    return [f"{name}, {way}: {target}" for target in is_missed if is_missed[target]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--rounds", type=int, default=8)
    options = parser.parse_args()

    print(f"Time / peak MiB / MiB {REST_SECONDS} seconds after the work\n")
    print("| Program |", " | ".join(WAYS), "|\n|" + "---|" * (len(WAYS) + 1))
    missed = []
    for name in options.programs:
        figures = measure(name, options.rounds)
        stock = figures["stock"]
        cells = []
        for way, ours in figures.items():
            ratio = ours.seconds / stock.seconds
            time = f"{1000 * ours.seconds:.4g} ms" if ours is stock else f"{ratio:.2f}x"
            cells.append(f"{time} / {ours.peak_mib:.0f} / {ours.rested_mib:.0f}")
            missed += missed_targets(name, way, ours, stock) if ours is not stock else []
        print("|", " | ".join([name, *cells]), "|", flush=True)
    print("\nMissed:", "; ".join(missed) or "nothing")


if __name__ == "__main__":
    main()
