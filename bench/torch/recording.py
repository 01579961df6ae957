"""What recording costs a training step of ResNet-18, in fresh processes that take turns."""

from dataclasses import replace
from statistics import mean

from compare import MEASURE, Schedule
from harness.benchmark import Benchmark, Round
from harness.contenders import WITH_WS, tenure_package
from harness.processes import Samples, in_turns
from harness.series import Results
from harness.tables import print_times

WORKLOADS = ["resnet18-train", "resnet18-train-keeping"]
CONTENDERS = [WITH_WS, tenure_package("recording", "recording")]
COPIES = 4  # two processes that do the same differ by a percent or two


def measure(round_: Round) -> Samples:
    copies = {
        contender.label: [replace(contender, name=f"{contender.name} {n}") for n in range(COPIES)]
        for contender in round_.contenders
    }
    everyone = [copy for group in copies.values() for copy in group]
    samples = in_turns(everyone, [MEASURE, round_.workload, *Schedule(turns=100)])
    groups = {label: [samples[copy.label] for copy in group] for label, group in copies.items()}
    return {
        label: {
            "ms": mean(sample["ms"] for sample in group),
            "copies": group,
            "result": [sample.pop("result") for sample in group],
        }
        for label, group in groups.items()
    }


def report(results: Results) -> None:
    print_times(f"The mean step of {COPIES} processes.", results, ratio=".3fx")


if __name__ == "__main__":
    Benchmark(__doc__, dict.fromkeys(WORKLOADS, CONTENDERS), ["ms"]).run(measure, report)
