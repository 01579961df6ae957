"""Compares `serve_onnxruntime` with ONNX Runtime's arena, and with three mallocs.

The contenders are fresh processes that take each step in turn.
"""

import argparse
import contextlib
import sys
from pathlib import Path
from statistics import mean, median

from compare_hosts import WAYS
from run_host import WARM_UP_STEPS
from run_session import MODELS, STEPS
from turns import Contender, in_turn

RUN_SESSION = str(Path(__file__).with_name("run_session.py"))
CONTENDERS = {
    "arena": ("stock", "arena"),
    "no arena": ("stock", "malloc"),
    "no arena, tcmalloc": ("tcmalloc", "malloc"),
    "no arena, jemalloc": ("jemalloc", "malloc"),
    "Tenure": ("stock", "tenure"),
}


def start(contender: str, model: str, shapes: str) -> Contender:
    way, allocator = CONTENDERS[contender]
    return Contender([sys.executable, RUN_SESSION, model, allocator, shapes], WAYS[way])


def run_round(model: str, shapes: str) -> dict[str, dict[str, float]]:
    times: dict[str, list[float]] = {name: [] for name in CONTENDERS}
    with contextlib.ExitStack() as stack:
        processes = {
            name: stack.enter_context(contextlib.closing(start(name, model, shapes)))
            for name in CONTENDERS
        }
        for number in range(STEPS):
            steps = {name: processes[name].take_turn() for name in in_turn(CONTENDERS, number)}
            if len({step["result"] for step in steps.values()}) > 1:
                raise SystemExit(f"the results of {model} differ: {steps}")
            for name, step in steps.items():
                times[name].append(step["ms"])
        return {
            name: process.take_turn() | {"ms": mean(times[name][WARM_UP_STEPS:])}
            for name, process in processes.items()
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    print("| Model | Shapes | Allocator | ms | Of the arena's (range) | Loaded | Peak | At rest |")
    print("|" + "---|" * 8)
    for model in options.models:
        for shapes in ("varying", "fixed"):
            rounds = [run_round(model, shapes) for _ in range(options.rounds)]
            for name in CONTENDERS:
                ratios = [figures[name]["ms"] / figures["arena"]["ms"] for figures in rounds]
                ratio = f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
                ms, *memory = (
                    f"{median(figures[name][key] for figures in rounds):.0f}"
                    for key in ("ms", "loaded", "peak", "rest")
                )
                print("|", " | ".join([model, shapes, name, ms, ratio, *memory]), "|", flush=True)


if __name__ == "__main__":
    main()
