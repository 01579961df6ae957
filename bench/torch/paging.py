"""Times training under RAM budgets, beside no budget, PyTorch's default and checkpointing.

The processes of a round take turns. All are in memory at once: about 18 GiB.
"""

import argparse
import importlib.util
import mmap
import os
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from compare import MEASURE, Schedule
from harness.benchmark import Benchmark, Round, count
from harness.contenders import DEFAULT, TCMALLOC, tenure_package
from harness.processes import Samples, in_turns
from harness.series import Results
from harness.tables import Cells, print_figures, print_table

CHECKPOINTING = replace(TCMALLOC, name="checkpointing-tcmalloc", arguments=["checkpointed"])
PEERS = {DEFAULT.name: "s", CHECKPOINTING.name: "^"}  # with their markers in the plot
WORKLOADS = {
    workload: [
        tenure_package("no-budget", "workspace"),
        *(tenure_package(size, "workspace", size) for size in ("2GiB", "1.5GiB", "1GiB", least)),
        DEFAULT,
        CHECKPOINTING,
    ]
    for workload, least in (("resnet50-train", "768MiB"), ("gpt-long-train", "512MiB"))
}
DISK = {
    "Floor, MiB": "{floor_mib:.0f}",
    "Written, MiB": "{written_mib:.0f}",
    "Disk writes": "{write_rate}",
    "Disk reads": "{read_rate}",
    "Disk's bound, ms": "{disk_ms}",
    "Waited, ms": "{waited_ms}",
    "Stolen, ms": "{stolen_ms}",
}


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


def measure(steps: int, round_: Round) -> Samples:
    samples = in_turns(round_.contenders, [MEASURE, round_.workload, *Schedule(2, steps)])
    write_rate, read_rate = disk_bandwidth()
    for sample in samples.values():
        seconds = sample["written_mib"] / write_rate + sample["read_mib"] / read_rate
        sample.update(write_rate=write_rate, read_rate=read_rate, disk_ms=1000 * seconds)
    return samples


def report(picture: Path | None, results: Results) -> None:
    cells: dict[str, Cells] = {}
    for workload, row in results.items():
        for name, f in row.items():
            cell = f"{f['ms'] * 1e-3:.2f} / {f['peak_mib']:.0f}"
            cells.setdefault(name, {"": name})[workload] = cell
    print_table("Seconds a step / MiB at the peak, above the loaded model.", cells.values())
    print_figures("The disk's part in a step. Its speeds are in MiB a second.", results, DISK)
    if picture:
        plot(results, picture)


def plot(results: Results, path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    size = (4.5 * len(results), 3.4)
    figure, panels = plt.subplots(1, len(results), figsize=size, squeeze=False, layout="tight")
    for panel, (workload, row) in zip(panels[0], results.items(), strict=True):
        points = {n: (f["peak_mib"].median / 1024, f["ms"].median / 1000) for n, f in row.items()}
        ours = sorted(point for name, point in points.items() if name not in PEERS)
        panel.plot(*zip(*ours, strict=True), "o-", label="Tenure, by ram_budget")
        for name in sorted(points.keys() & PEERS):
            panel.plot(*points[name], PEERS[name], label=name)
        below = {"textcoords": "offset points", "rotation": 90, "ha": "center", "va": "top"}
        for name in sorted(points.keys() - PEERS):
            panel.annotate(name, points[name], (0, -8), **below)
        panel.set(title=workload, xlabel="peak RSS above the model, GiB", ylabel="step, seconds")
        panel.set(xlim=(0, None), ylim=(0, 1.1 * max(seconds for _, seconds in points.values())))
        panel.legend(loc="lower left")
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=count, default=6, help="timed ones, after two to warm up")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="needs matplotlib")
    benchmark = Benchmark(__doc__, WORKLOADS, parser=parser)
    steps, picture = benchmark.options.steps, benchmark.options.plot
    if picture and not importlib.util.find_spec("matplotlib"):
        parser.error("--plot needs matplotlib; install it with pip")
    benchmark.run(partial(measure, steps), partial(report, picture))


if __name__ == "__main__":
    main()
