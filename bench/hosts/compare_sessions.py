"""Compares `serve_onnxruntime` with ONNX Runtime's arena, and with three mallocs.

The contenders are fresh processes that take each step in turn, so that a machine whose speed
drifts favours none of them. They are stopped in between, because their idle threads would spin.
"""

import argparse
import contextlib
import json
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, median
from typing import Any

from compare_hosts import WAYS
from run_host import WARM_UP_STEPS
from run_session import MODELS, STEPS

RUN_SESSION = str(Path(__file__).with_name("run_session.py"))
CONTENDERS = {
    "arena": ("stock", "arena"),
    "no arena": ("stock", "malloc"),
    "no arena, tcmalloc": ("tcmalloc", "malloc"),
    "no arena, jemalloc": ("jemalloc", "malloc"),
    "Tenure": ("stock", "tenure"),
}


@contextlib.contextmanager
def start(contender: str, model: str, shapes: str) -> Iterator[subprocess.Popen[str]]:
    way, allocator = CONTENDERS[contender]
    command = [*WAYS[way], sys.executable, RUN_SESSION, model, allocator, shapes]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        try:
            yield run
        finally:
            run.kill()


def take_turn(process: subprocess.Popen[str]) -> Any:
    assert process.stdout
    process.send_signal(signal.SIGCONT)
    print(file=process.stdin, flush=True)
    if not (reply := process.stdout.readline()):
        raise SystemExit(f"{process.args!r} failed")
    process.send_signal(signal.SIGSTOP)
    return json.loads(reply)


def run_round(model: str, shapes: str) -> dict[str, dict[str, float]]:
    times: dict[str, list[float]] = {name: [] for name in CONTENDERS}
    with contextlib.ExitStack() as stack:
        processes = {name: stack.enter_context(start(name, model, shapes)) for name in CONTENDERS}
        for number in range(STEPS):
            order = [*CONTENDERS][:: -1 if number % 2 else 1]
            steps = {name: take_turn(processes[name]) for name in order}
            if len({step["result"] for step in steps.values()}) > 1:
                raise SystemExit(f"the results of {model} differ: {steps}")
            for name, step in steps.items():
                times[name].append(step["ms"])
        return {
            name: take_turn(process) | {"ms": mean(times[name][WARM_UP_STEPS:])}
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
