"""Compares `serve_onnxruntime` with ONNX Runtime's arena, and with three mallocs.

The processes of a round take each run of the model in turn.
"""

from dataclasses import replace
from pathlib import Path

from harness.benchmark import Benchmark, Round
from harness.contenders import DEFAULT, JEMALLOC_TUNED, TCMALLOC, Contender, tenure_package
from harness.processes import Samples, in_turns
from harness.series import Results
from harness.tables import print_times
from run_session import MODELS

WORKLOADS = [f"{model}-{shapes}" for model in MODELS for shapes in ("varying", "fixed")]
CONTENDERS = [
    Contender("arena", arguments=["arena"]),
    replace(DEFAULT, name="no-arena", arguments=["malloc"]),
    *(replace(peer, arguments=["malloc"]) for peer in (TCMALLOC, JEMALLOC_TUNED)),
    tenure_package("tenure", "tenure"),
]


def measure(round_: Round) -> Samples:
    script = Path(__file__).with_name("run_session.py")
    return in_turns(round_.contenders, [script, *round_.workload.split("-")])


def report(results: Results) -> None:
    caption = "The time of a run / MiB at the peak / at rest. Only `arena` has the arena on."
    print_times(caption, results, " / {peak_mib:.0f} / {rested_mib:.0f}")


if __name__ == "__main__":
    workloads = dict.fromkeys(WORKLOADS, CONTENDERS)
    Benchmark(__doc__, workloads, ["ms", "peak_mib", "rested_mib"], rounds=5).run(measure, report)
