"""Checks that Tenure is never worse than glibc or jemalloc, on programs that are no steady loop.

Each run is a fresh process, and the ways to run a program take turns.
"""

import argparse
import json
import random
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

from peers import TUNED_JEMALLOC, launcher, require_preloaded
from programs import PROGRAMS

RUN_PROGRAM = str(Path(__file__).with_name("run_program.py"))
REST_SECONDS = 3
# What comes before the script on the command line, and what comes last.
WAYS = {
    "stock": ([sys.executable], []),
    "jemalloc": ([*launcher(TUNED_JEMALLOC), sys.executable], []),
    "tenure run": (["tenure", "run", "--", sys.executable], []),
    "python -m tenure": ([sys.executable, "-m", "tenure"], []),
    "with ws": ([sys.executable], ["with"]),
}
PEERS = ("stock", "jemalloc")


class Figures(NamedTuple):
    seconds: float
    processor_seconds: float
    peak_mib: float
    rested_mib: float
    result: int | None


def run(name: str, way: str, rest_seconds: int) -> Figures:
    interpreter, scope = WAYS[way]
    command = [*interpreter, RUN_PROGRAM, name, str(rest_seconds), *scope]
    process = subprocess.run(command, capture_output=True, text=True)
    require_preloaded(process.stderr)
    if process.returncode != 0:
        raise SystemExit(f"{name} failed under {way}:\n{process.stderr}")
    return Figures(**json.loads(process.stdout))


def measure(name: str, ways: list[str], rounds: int) -> dict[str, Figures]:
    """Medians of the rounds. Only the last one waits to see what is given back.

    The order is shuffled because, on a virtual machine, the cost of touching fresh memory depends
    on which process ran before.
    """
    order = random.Random(name)
    runs: dict[str, list[Figures]] = {way: [] for way in ways}
    for turn in range(rounds):
        for way in order.sample(ways, len(ways)):
            runs[way].append(run(name, way, REST_SECONDS if turn == rounds - 1 else 0))
    if len({one.result for taken in runs.values() for one in taken}) > 1:
        raise SystemExit(f"the results of {name} differ between runs")
    return {
        way: Figures(
            median(one.seconds for one in taken),
            median(one.processor_seconds for one in taken),
            median(one.peak_mib for one in taken),
            taken[-1].rested_mib,
            taken[-1].result,
        )
        for way, taken in runs.items()
    }


def missed_targets(name: str, way: str, figures: dict[str, Figures]) -> list[str]:
    ours, stock = figures[way], figures["stock"]
    most_rested = stock.rested_mib + 16
    if way == "tenure run":
        most_rested = min(most_rested, figures["jemalloc"].rested_mib + 24)
    program = PROGRAMS[name]
    # A scope serves only the thread that opened it.
    is_served = (
        way == "tenure run" if program.needs_preload else (name, way) != ("thread-pool", "with ws")
    )
    if program.live_mib is not None and is_served:
        most_rested = min(most_rested, program.live_mib + 32)
    is_missed = {
        "time": ours.seconds > 1.05 * stock.seconds,
        "peak": ours.peak_mib > 1.1 * stock.peak_mib + 16,
        "memory at rest": ours.rested_mib > most_rested,
    }
    return [f"{name}, {way}: {target}" for target in is_missed if is_missed[target]]


def compare_with_jemalloc(table: list[dict[str, Figures]]) -> str:
    """A peak counts as at least a mebibyte, so that noise around zero makes no ratio."""
    pairs = [(row["tenure run"], row["jemalloc"]) for row in table]
    peak = geometric_mean(max(ours.peak_mib, 1) / max(peer.peak_mib, 1) for ours, peer in pairs)
    time = geometric_mean(ours.processor_seconds / peer.processor_seconds for ours, peer in pairs)
    return f"`tenure run` takes {peak:.2f}x jemalloc's peak, and {time:.2f}x its processor time"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--rounds", type=int, default=8)
    options = parser.parse_args()
    ways = [way for way in WAYS if way in [*PEERS, "tenure run", *options.ways]]

    print(f"Time / peak MiB / MiB {REST_SECONDS} seconds after the work\n")
    print("| Program |", " | ".join(ways), "|\n|" + "---|" * (len(ways) + 1))
    table, missed = [], []
    for name in options.programs:
        figures = measure(name, ways, options.rounds)
        stock = figures["stock"]
        cells = []
        for way, ours in figures.items():
            ratio = ours.seconds / stock.seconds
            time = f"{1000 * ours.seconds:.4g} ms" if ours is stock else f"{ratio:.2f}x"
            cells.append(f"{time} / {ours.peak_mib:.0f} / {ours.rested_mib:.0f}")
            missed += missed_targets(name, way, figures) if way not in PEERS else []
        print("|", " | ".join([name, *cells]), "|", flush=True)
        table.append(figures)
    print(f"\n{compare_with_jemalloc(table)}\nMissed:", "; ".join(missed) or "nothing")


if __name__ == "__main__":
    main()
