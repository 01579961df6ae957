"""Compares Tenure with PyTorch's default and with tuned allocators.

The processes of a round take turns, a step or so at a time. All are in memory at once: about 12 GiB
for the largest workload.
"""

from pathlib import Path
from typing import NamedTuple

from harness import contenders
from harness.benchmark import Benchmark, Round
from harness.processes import Samples, in_turns
from harness.series import Results
from harness.tables import print_grid, print_speeds

MEASURE = Path(__file__).with_name("measure.py")


class Schedule(NamedTuple):
    warm_up: int = 4
    turns: int = 10
    steps_per_turn: int = 1


MODELS = [
    *("resnet50-infer", "unet-infer", "gpt-train"),
    *("mobilenet-train", "minilm-infer", "minilm-varlen"),
]
SCHEDULES = dict.fromkeys(MODELS, Schedule()) | {
    "tiny-mlp-train": Schedule(500, 100, 100),
    "resnet18-short-steps": Schedule(steps_per_turn=5),
    "big-relu": Schedule(steps_per_turn=5),
    "resnext-random-batch": Schedule(warm_up=2),
    "kept-deque": Schedule(steps_per_turn=1200),
    "thread-per-request": Schedule(steps_per_turn=5),
}
CONTENDERS = [
    contenders.DEFAULT,
    contenders.Contender("torch-thp", variables={"THP_MEM_ALLOC_ENABLE": "1"}),
    contenders.GLIBC_TUNED,
    contenders.JEMALLOC,
    contenders.JEMALLOC_TUNED,
    contenders.JEMALLOC_KEEPING,
    contenders.TCMALLOC,
    contenders.MIMALLOC,
    contenders.TENURE_RUN,
    contenders.WITH_WS,
]


def measure(round_: Round) -> Samples:
    return in_turns(round_.contenders, [MEASURE, round_.workload, *SCHEDULES[round_.workload]])


def report(results: Results) -> None:
    models = {name: row for name, row in results.items() if name in MODELS}
    others = {name: row for name, row in results.items() if name not in MODELS}
    for title, rows in (("Models", models), ("Other loops", others)):
        print_speeds(f"{title} in `with ws:`. Peaks are MiB above the model.", rows, "with-ws")
        caption = f"{title} under `tenure run`. Peaks are the whole process's MiB."
        print_speeds(caption, rows, "tenure-run", "process_peak_mib")
    caption = "Milliseconds / those in the kernel / page faults, for a step."
    print_grid(caption, results, "{ms} / {kernel_ms} / {faults:.0f}")


if __name__ == "__main__":
    workloads = dict.fromkeys(SCHEDULES, CONTENDERS)
    Benchmark(__doc__, workloads, ["ms", "peak_mib", "faults"]).run(measure, report)
