"""What `tenure run --record` costs, beside memray and heaptrack.

The contenders are fresh processes that take each step in turn. Each recorder is compared with the
allocator that it runs on.
"""

import argparse
import contextlib
import itertools
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from turns import Contender, in_turn

HERE = Path(__file__).parent
PROGRAMS = [
    *("resnet50-infer", "gpt-train", "mobilenet-train", "minilm-varlen", "tiny-mlp-train"),
    *("jax-transformer", "opencv-pillow", "onnx-minilm", "pandas-sklearn", "xarray-dask"),
    "objects",
]
BASELINES = {"--record": "tenure run", "memray": "default", "heaptrack": "default"}
HEAPTRACK = "/usr/lib/heaptrack/libheaptrack_preload.so"
WARM_UP_STEPS = 3


def start(way: str, program: str, output: Path) -> Contender:
    paths = [HERE.parent / "hosts", HERE.parent / "torch", os.environ.get("PYTHONPATH", "")]
    variables = {"PYTHONPATH": ":".join(map(str, paths))}
    launcher = {
        "tenure run": ["tenure", "run", "--quiet", "--", sys.executable],
        "--record": ["tenure", "run", "--quiet", "--record", str(output), "--", sys.executable],
        "memray": [sys.executable, "-m", "memray", "run", "--quiet", "--output", str(output)],
    }.get(way, [sys.executable])
    if way == "heaptrack":
        variables |= {"LD_PRELOAD": HEAPTRACK, "DUMP_HEAPTRACK_OUTPUT": str(output)}
    return Contender([*launcher, str(HERE / "run_steps.py"), program], variables)


def mebibytes_in(path: Path) -> float:
    files = path.iterdir() if path.is_dir() else [path]
    return sum(file.stat().st_blocks for file in files) / 2048


def run_round(program: str, recorders: list[str], seconds: float) -> dict[str, tuple[float, float]]:
    """For each recorder, the median of its steps against its baseline's, and the MiB written."""
    ways = sorted({*recorders, *(BASELINES[way] for way in recorders)})
    times: dict[str, list[float]] = {way: [] for way in ways}
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        contenders = {
            way: stack.enter_context(contextlib.closing(start(way, program, folder / way)))
            for way in ways
        }
        for turn in itertools.count():
            for way in in_turn(ways, turn):
                taken = contenders[way].take_turn()["seconds"]
                times[way] += [taken] if turn >= WARM_UP_STEPS else []
            if len(times[ways[0]]) >= 10 and sum(map(sum, times.values())) > seconds * len(ways):
                break
        return {
            way: (
                median(a / b for a, b in zip(times[way], times[BASELINES[way]], strict=True)),
                mebibytes_in(folder / way),
            )
            for way in recorders
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", nargs="+", default=PROGRAMS)
    parser.add_argument("--recorders", nargs="+", choices=BASELINES, default=list(BASELINES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="of steps, for each contender")
    options = parser.parse_args()

    print("Time against no recording, with its least and most in a round / MiB written\n")
    print("| Program |", " | ".join(options.recorders), "|")
    print("|---" * (len(options.recorders) + 1) + "|")
    for program in options.programs:
        rounds = [
            run_round(program, options.recorders, options.seconds) for _ in range(options.rounds)
        ]
        cells = []
        for way in options.recorders:
            ratios, sizes = zip(*(taken[way] for taken in rounds), strict=True)
            spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
            cells.append(f"{median(ratios):.2f} ({spread}) / {median(sizes):.1f}")
        print("|", " | ".join([program, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
