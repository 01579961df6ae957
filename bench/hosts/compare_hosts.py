"""Compares `tenure run` with doing nothing and with preloaded allocators.

The contenders are fresh processes that take each step in turn.
"""

import argparse
import contextlib
import itertools
import sys
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from hosts import HOSTS
from peers import TCMALLOC, TUNED_JEMALLOC
from turns import Contender, in_turn

RUN_HOST = str(Path(__file__).with_name("run_host.py"))
OURS = "tenure run"
WAYS: dict[str, dict[str, str]] = {
    "stock": {},
    "jemalloc": TUNED_JEMALLOC,
    "tcmalloc": TCMALLOC,
    OURS: {},
}

Figures = dict[str, float]


def start(host: str, way: str) -> Contender:
    launcher = ["tenure", "run", "--quiet", "--"] if way == OURS else []
    return Contender([*launcher, sys.executable, RUN_HOST, host], WAYS[way])


def run_round(host: str) -> dict[str, Figures]:
    replies: dict[str, dict[str, Any]] = {}
    with contextlib.ExitStack() as stack:
        contenders = {
            way: stack.enter_context(contextlib.closing(start(host, way))) for way in WAYS
        }
        for turn in itertools.count():
            replies = {way: contenders[way].take_turn() for way in in_turn(WAYS, turn)}
            if replies[OURS]:
                break
    if len({reply.pop("results") for reply in replies.values()}) > 1:
        raise SystemExit(f"the results of {host} differ between the allocators")
    return replies


def measure(host: str, rounds: int) -> dict[str, Figures]:
    """Medians of the rounds."""
    taken = [run_round(host) for _ in range(rounds)]
    return {
        way: {key: median(round_[way][key] for round_ in taken) for key in taken[0][way]}
        for way in WAYS
    }


def cell(figures: Figures, ours: Figures) -> str:
    time = f"{ours['ms']:.0f} ms" if figures is ours else f"{figures['ms'] / ours['ms']:.2f}x"
    memory = (f"{figures[key]:.0f}" for key in ("peak_mib", "busy_mib", "idle_mib"))
    return " / ".join([time, *memory])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", nargs="+", choices=HOSTS, default=list(HOSTS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    print("Time per step, as a multiple of ours / MiB at the peak / MiB three seconds after the")
    print("outlier, while busy / and while idle. Last, our peak before the outlier.\n")
    print("| Host |", " | ".join(WAYS), "| Usual peak |\n|" + "---|" * (len(WAYS) + 2))
    table = []
    for host in options.hosts:
        row = measure(host, options.rounds)
        cells = [cell(figures, row[OURS]) for figures in row.values()]
        print("|", " | ".join([host, *cells, f"{row[OURS]['usual_mib']:.0f}"]), "|", flush=True)
        table.append(row)

    print()
    for way in [way for way in WAYS if way != OURS]:
        speed = geometric_mean(row[way]["ms"] / row[OURS]["ms"] for row in table)
        peaks = [row[OURS]["peak_mib"] / row[way]["peak_mib"] for row in table]
        print(
            f"Against {way}: {speed:.3f}x the speed, {geometric_mean(peaks):.3f}x the peak "
            f"(at most {max(peaks):.3f}x)"
        )


if __name__ == "__main__":
    main()
