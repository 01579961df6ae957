"""Measures how much of a side stream's copies is hidden behind the default stream's kernels."""

from pathlib import Path

from harness.benchmark import Benchmark, Round
from harness.contenders import Contender, tenure_package
from harness.processes import Samples, one_by_one
from harness.series import Results
from harness.tables import print_figures

WORKLOADS = {"prefetch": [tenure_package("tenure", "workspace"), Contender("caching")]}
COLUMNS = {
    "Copy, ms": "{copy_ms}",
    "Kernels, ms": "{kernels_ms}",
    "Both, ms": "{ms}",
    "Overlap": "{overlap}",
    "Reserved, MiB": "{reserved_mib:.0f}",
}


def measure(round_: Round) -> Samples:
    return one_by_one(round_.contenders, [Path(__file__).with_name("gpu_streams.py")])


def report(results: Results) -> None:
    print_figures("An overlap of 1 hides all of the shorter part.", results, COLUMNS)


if __name__ == "__main__":
    Benchmark(__doc__, WORKLOADS, ["ms", "reserved_mib"]).run(measure, report)
