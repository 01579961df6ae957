"""What a pause between the steps of a loop costs, with and without Tenure."""

from pathlib import Path

from harness.benchmark import Benchmark, Round
from harness.contenders import DEFAULT, JEMALLOC_TUNED, TENURE_RUN, WITH_WS, tenure_package
from harness.processes import Samples, one_by_one
from harness.series import Results
from harness.tables import print_figures

KEEP_WARM = tenure_package("keep-warm", "workspace", "inf")
WORKLOADS = {"pauses": [DEFAULT, JEMALLOC_TUNED, TENURE_RUN, WITH_WS, KEEP_WARM]}
PAUSES, SECONDS = 6, 4
TITLES = ["No pause", *(f"Pause {number + 1}" for number in range(PAUSES))]


def measure(round_: Round) -> Samples:
    script = Path(__file__).with_name("run_paused.py")
    return one_by_one(round_.contenders, [script, PAUSES, SECONDS])


def report(results: Results) -> None:
    columns = {title: f"{{ms_{n}:.0f}} / {{faults_{n}:.0f}}" for n, title in enumerate(TITLES)}
    print_figures("Milliseconds / page faults of a step that fills 257 MiB.", results, columns)


if __name__ == "__main__":
    Benchmark(__doc__, WORKLOADS, [f"ms_{n}" for n in range(len(TITLES))]).run(measure, report)
