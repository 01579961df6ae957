"""Compares Tenure with stock PyTorch and tuned allocators, each in a fresh process.

The processes of a round take turns, a step or so at a time. All are in memory at once: about 12 GiB
for the largest workload.
"""

import argparse
import json
import sys
from itertools import product
from pathlib import Path
from statistics import geometric_mean, median

from peers import JEMALLOC, TCMALLOC, TUNED_JEMALLOC
from rounds import Round, Schedule, Setup, print_row, run_round

MODELS = [
    "resnet50-infer",
    "unet-infer",
    "gpt-train",
    "mobilenet-train",
    "minilm-infer",
    "minilm-varlen",
]
SCHEDULES = dict.fromkeys(MODELS, Schedule()) | {
    "tiny-mlp-train": Schedule(500, 100, 100),
    "resnet18-short-steps": Schedule(steps_per_turn=5),
    "big-relu": Schedule(steps_per_turn=5),
    "resnext-random-batch": Schedule(warm_up=2),
    "kept-deque": Schedule(steps_per_turn=1200),
    "thread-per-request": Schedule(steps_per_turn=5),
}

PEERS = {
    "torch-thp": {"THP_MEM_ALLOC_ENABLE": "1"},
    "glibc-tuned": {
        "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0"
        ":glibc.malloc.trim_threshold=17179869184"
    },
    "jemalloc": JEMALLOC,
    "jemalloc-tuned": TUNED_JEMALLOC,
    "jemalloc-keeping": {
        **JEMALLOC,
        "MALLOC_CONF": "oversize_threshold:1,background_thread:true,metadata_thp:auto,"
        "thp:always,dirty_decay_ms:-1,muzzy_decay_ms:-1",
    },
    "tcmalloc": TCMALLOC,
    "mimalloc": {"LD_PRELOAD": "libmimalloc.so.2"},
}
ALLOCATORS: dict[str, dict[str, str]] = {"stock": {}, **PEERS, "tenure-run": {}, "tenure": {}}
LAUNCHERS = {"tenure-run": ["tenure", "run", "--quiet", "--"]}


def report(results: dict[str, list[Round]]) -> None:
    def values(workload: str, allocator: str, key: str) -> list[float]:
        return [round_[allocator][key] for round_ in results[workload] if allocator in round_]

    def ratios(workload: str, allocator: str, key: str, ours: str = "tenure") -> list[float]:
        """To our figure in the same round."""
        paired = (r for r in results.get(workload, []) if {allocator, ours} <= r.keys())
        return [round_[allocator][key] / round_[ours][key] for round_ in paired]

    def cell(workload: str, allocator: str) -> str:
        if not (peaks := values(workload, allocator, "peak_mib")):
            return ""
        relative = ratios(workload, allocator, "ms") if allocator != "tenure" else []
        times = values(workload, allocator, "ms")
        time = f"{median(relative):.2f}x" if relative else f"{median(times):.4g} ms"
        return f"{time} / {median(peaks):.0f}"

    allocators = [a for a in ALLOCATORS if any(values(w, a, "ms") for w in results)]
    print("Time per step, as a multiple of Tenure's / MiB of peak RSS above the loaded model\n")
    print_row(["Workload", *allocators])
    print_row(["---"] * (1 + len(allocators)))
    for workload in results:
        print_row([workload, *(cell(workload, allocator) for allocator in allocators)])

    print()
    for ours, other in product(("tenure", "tenure-run"), ("stock", *PEERS, "tenure")):
        if ours != other and all(ratios(workload, other, "ms", ours) for workload in MODELS):
            speed = geometric_mean(median(ratios(w, other, "ms", ours)) for w in MODELS)
            peaks = [1 / median(ratios(w, other, "peak_mib", ours)) for w in MODELS]
            our_ms, their_ms = (
                sum(median(values(w, a, "kernel_ms")) for w in MODELS) for a in (ours, other)
            )
            print(
                f"{ours} against {other}, over the {len(MODELS)} models: {speed:.3f}x the speed, "
                f"{geometric_mean(peaks):.3f}x the peak (at most {max(peaks):.3f}x), "
                f"{our_ms:.0f} ms in the kernel against {their_ms:.0f}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=SCHEDULES, default=list(SCHEDULES))
    parser.add_argument("--allocators", nargs="+", choices=ALLOCATORS, default=list(ALLOCATORS))
    parser.add_argument("--rounds", type=int, default=3, help="figures are medians over these")
    parser.add_argument("--log", type=Path, help="add the rounds to this file, and report on all")
    options = parser.parse_args()

    results: dict[str, list[Round]] = {}
    if options.log and options.log.exists():
        results = json.loads(options.log.read_text())
    for workload in options.workloads * options.rounds:
        print(f"Running {workload}", file=sys.stderr)
        setups = {
            name: Setup([workload, name], ALLOCATORS[name], LAUNCHERS.get(name, ()))
            for name in options.allocators
        }
        results.setdefault(workload, []).append(run_round(setups, SCHEDULES[workload]))
        if options.log:
            options.log.write_text(json.dumps(results))
    report(results)


if __name__ == "__main__":
    main()
