"""The memory of workers of which one at a time is busy, with and without Tenure."""

from pathlib import Path

from harness.benchmark import Benchmark, Round
from harness.contenders import DEFAULT, JEMALLOC_TUNED, TCMALLOC, TENURE_RUN
from harness.processes import Samples, one_by_one
from harness.series import Results
from harness.tables import print_grid

PAUSES = {"short-pauses": 0.2, "long-pauses": 2.0}  # seconds
WORKLOADS = dict.fromkeys(PAUSES, (DEFAULT, JEMALLOC_TUNED, TCMALLOC, TENURE_RUN))


def measure(round_: Round) -> Samples:
    script = Path(__file__).with_name("run_turns.py")
    return one_by_one(round_.contenders, [script, PAUSES[round_.workload]])


def report(results: Results) -> None:
    caption = "Milliseconds of a turn that fills 191 MiB / MiB that six workers add at their peak."
    print_grid(caption, results, "{ms:.0f} / {peak_mib:.0f}")


if __name__ == "__main__":
    Benchmark(__doc__, WORKLOADS).run(measure, report)
