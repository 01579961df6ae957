"""Compares `tenure run` with doing nothing and with preloaded allocators, outside PyTorch.

The processes of a round take each step in turn.
"""

from pathlib import Path

from harness.benchmark import Benchmark, Round
from harness.contenders import DEFAULT, JEMALLOC_TUNED, TCMALLOC, TENURE_RUN
from harness.processes import Samples, in_turns
from harness.series import Results
from harness.tables import print_grid, print_speeds
from hosts import HOSTS

CONTENDERS = [DEFAULT, JEMALLOC_TUNED, TCMALLOC, TENURE_RUN]


def measure(round_: Round) -> Samples:
    return in_turns(round_.contenders, [Path(__file__).with_name("run_host.py"), round_.workload])


def report(results: Results) -> None:
    print_speeds("Under `tenure run`. Peaks are the whole process's MiB.", results, "tenure-run")
    caption = "MiB after the large input: once the loop has gone on / at rest."
    print_grid(caption, results, "{busy_mib:.0f} / {rested_mib:.0f}")


if __name__ == "__main__":
    compared = ["ms", "usual_mib", "peak_mib", "busy_mib", "rested_mib"]
    Benchmark(__doc__, dict.fromkeys(HOSTS, CONTENDERS), compared).run(measure, report)
