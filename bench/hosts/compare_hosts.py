"""Compares `tenure run` with doing nothing and with preloaded allocators, in fresh processes."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean, median

from hosts import HOSTS
from peers import TCMALLOC, TUNED_JEMALLOC, launcher, require_preloaded

RUN_HOST = str(Path(__file__).with_name("run_host.py"))
OURS = "tenure run"
WAYS = {
    "stock": [],
    "jemalloc": launcher(TUNED_JEMALLOC),
    "tcmalloc": launcher(TCMALLOC),
    OURS: ["tenure", "run", "--"],
}

Figures = dict[str, float]


def run(host: str, way: str) -> tuple[str, Figures]:
    """A digest of the results, and the figures."""
    done = subprocess.run(
        [*WAYS[way], sys.executable, RUN_HOST, host], capture_output=True, text=True
    )
    require_preloaded(done.stderr)
    if done.returncode != 0:
        raise SystemExit(f"{host} failed under {way}:\n{done.stderr}")
    figures = json.loads(done.stdout)
    return figures.pop("results"), figures


def measure(host: str, rounds: int) -> dict[str, Figures]:
    """Medians of the rounds, in which the ways take turns."""
    runs: dict[str, list[Figures]] = {way: [] for way in WAYS}
    results = set()
    for turn in range(rounds):
        for way in [*WAYS][:: -1 if turn % 2 else 1]:
            digest, figures = run(host, way)
            results.add(digest)
            runs[way].append(figures)
    if len(results) > 1:
        raise SystemExit(f"the results of {host} differ between runs")
    return {
        way: {key: median(figures[key] for figures in taken) for key in taken[0]}
        for way, taken in runs.items()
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
