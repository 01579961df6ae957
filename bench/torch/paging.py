"""Times training under RAM budgets, beside no budget, stock PyTorch and checkpointing.

Each runs in a fresh process, and they take turns. All are in memory at once: about 18 GiB.
"""

import argparse
import importlib.util
import mmap
import os
import tempfile
import time
from pathlib import Path

from peers import TCMALLOC
from rounds import Round, Schedule, Setup, print_row, run_round

BUDGETS = {
    "resnet50-train": ["768MiB", "1GiB", "1.5GiB", "2GiB"],
    "gpt-long-train": ["512MiB", "1GiB", "1.5GiB", "2GiB"],
}
NO_BUDGET = "no budget"
PEERS = ("stock", "checkpointing, tcmalloc")


def disk_bandwidth() -> tuple[float, float]:
    """MiB a second, written and read with direct I/O, where the workspaces page to."""
    chunk_mib, chunks = 32, 64
    folder = os.environ.get("TMPDIR") or "/var/tmp"
    rates = []
    chunk = mmap.mmap(-1, chunk_mib << 20, mmap.MAP_PRIVATE)
    with tempfile.NamedTemporaryFile(dir=folder) as file, chunk:
        chunk.madvise(mmap.MADV_HUGEPAGE)  # as a workspace's are, which makes requests larger
        chunk.write(os.urandom(len(chunk)))
        direct = os.open(file.name, os.O_RDWR | os.O_DIRECT)
        for transfer in (os.pwritev, os.pwritev, os.preadv):  # the first pass allots the file
            start = time.perf_counter()
            for index in range(chunks):
                transfer(direct, [chunk], index * len(chunk))
            rates.append(chunk_mib * chunks / (time.perf_counter() - start))
        os.close(direct)
    return rates[1], rates[2]


def setups(workload: str, budgets: list[str]) -> dict[str, Setup]:
    return {
        PEERS[0]: Setup([workload, "stock"]),
        PEERS[1]: Setup([f"{workload}-checkpointed", "tcmalloc"], TCMALLOC),
        NO_BUDGET: Setup([workload, "tenure"]),
    } | {budget: Setup([workload, "tenure", budget]) for budget in budgets}


def report(workload: str, results: Round) -> None:
    write_rate, read_rate = disk_bandwidth()
    print(f"\n{workload}: floor {results[NO_BUDGET]['floor_mib']:.0f} MiB")
    print(f"The disk writes {write_rate:.0f} and reads {read_rate:.0f} MiB/s\n")
    disk_titles = ["Written, MiB", "Disk's bound, s", "Waited, s", "Stolen, s"]
    titles = ["", "Step, s", "Ratio", "Peak, MiB", *disk_titles]
    print_row(titles)
    print_row(["---"] * len(titles))
    for name, row in results.items():
        bound = row["written_mib"] / write_rate + row["read_mib"] / read_rate
        seconds = [bound, row["waited_ms"] / 1000, row["stolen_ms"] / 1000]
        disk = [f"{row['written_mib']:.0f}", *(f"{value:.2f}" for value in seconds)]
        times = [f"{row['ms'] / 1000:.2f}", f"{row['ms'] / results[NO_BUDGET]['ms']:.2f}"]
        print_row([name, *times, f"{row['peak_mib']:.0f}", *disk])


def plot(results: dict[str, Round], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    size = (4.5 * len(results), 3.4)
    figure, panels = plt.subplots(1, len(results), figsize=size, squeeze=False, layout="tight")
    for panel, (workload, rows) in zip(panels[0], results.items(), strict=True):
        points = {name: (row["peak_mib"] / 1024, row["ms"] / 1000) for name, row in rows.items()}
        ours = sorted(point for name, point in points.items() if name not in PEERS)
        panel.plot(*zip(*ours, strict=True), "o-", label="Tenure, by ram_budget")
        for name, marker in zip(PEERS, "s^", strict=True):
            panel.plot(*points[name], marker, label=name)
        below = {"textcoords": "offset points", "rotation": 90, "ha": "center", "va": "top"}
        for name in sorted(points.keys() - PEERS):
            panel.annotate(name, points[name], (0, -8), **below)
        panel.set(title=workload, xlabel="peak RSS above the model, GiB", ylabel="step, seconds")
        panel.set(xlim=(0, None), ylim=(0, 1.1 * max(seconds for _, seconds in points.values())))
        panel.legend(loc="lower left")
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=BUDGETS, default=list(BUDGETS))
    parser.add_argument("--budgets", nargs="+", metavar="SIZE")
    parser.add_argument("--steps", type=int, default=6, help="timed ones, after two to warm up")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="needs matplotlib")
    options = parser.parse_args()
    if options.plot and not importlib.util.find_spec("matplotlib"):
        parser.error("--plot needs matplotlib; install it with pip")

    results = {}
    for workload in options.workloads:
        contenders = setups(workload, options.budgets or BUDGETS[workload])
        results[workload] = run_round(contenders, Schedule(warm_up=2, turns=options.steps))
        report(workload, results[workload])
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
