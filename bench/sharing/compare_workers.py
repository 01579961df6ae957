"""Measures workers that load one model at the same moment, with and without `tenure run --share`.

Memory is the sum of their proportional set sizes. It fails if any way's outputs differ.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from engines import ENGINES
from peers import TUNED_JEMALLOC, launcher, require_preloaded
from turns import in_turn

TENURE_RUN = ["tenure", "run", "--quiet"]
WAYS = {
    "default": [],
    "tuned jemalloc": launcher(TUNED_JEMALLOC),
    "tenure run": TENURE_RUN,
    "--share": [*TENURE_RUN, "--share"],
}
MORE_WAYS = {"pytorch": {"--share --memory 1200MiB": [*WAYS["--share"], "--memory", "1200MiB"]}}
MODELS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "tenure-dev", "sharing")
ENGINE_COMMAND = [sys.executable, str(Path(__file__).with_name("engines.py"))]
SECONDS_TO_REST = 3
REQUESTS = 20

Worker = subprocess.Popen[str]


def ask(workers: list[Worker], requests: int | None) -> list[Any]:
    """With None, it only waits for their next lines."""
    for worker in workers if requests is not None else []:
        print(requests, file=worker.stdin, flush=True)
    return [json.loads(worker.stdout.readline()) for worker in workers if worker.stdout]


def mebibytes(workers: list[Worker]) -> float:
    texts = [Path(f"/proc/{worker.pid}/smaps_rollup").read_text() for worker in workers]
    return sum(int(re.findall(r"^Pss:\s*(\d+)", text, re.M)[0]) for text in texts) / 1024


def run_job(engine: str, count: int) -> dict[str, float]:
    """Runs under the way that is measured, as a server's master would."""
    workers = [
        Worker(
            [*ENGINE_COMMAND, engine, str(MODELS), str(seed)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for seed in range(count)
    ]
    ask(workers, None)
    start, peak = time.perf_counter(), 0.0
    with ThreadPoolExecutor(1) as thread:
        loaded_at = thread.submit(lambda: (ask(workers, 1), time.perf_counter())[1])
        while not loaded_at.done():
            peak = max(peak, mebibytes(workers))
            time.sleep(0.04)
    peak = max(peak, mebibytes(workers))
    time.sleep(SECONDS_TO_REST)
    replies = [ask([worker], REQUESTS)[0] for worker in workers]
    time.sleep(SECONDS_TO_REST)
    figures = {
        "rest": mebibytes(workers),
        "peak": peak,
        "load": loaded_at.result() - start,
        "request": 1000 * median(seconds for reply in replies for seconds in reply["times"]),
        "digest": sum(reply["digest"] for reply in replies),
    }
    for worker in workers:
        worker.communicate()
    return figures


def measure(way: list[str], engine: str, count: int) -> dict[str, float]:
    command = [*way, sys.executable, __file__, "--job", "--engines", engine, f"--workers={count}"]
    variables = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    require_preloaded(done.stderr)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
    return dict(json.loads(done.stdout))


def compare(engine: str, count: int, rounds: int) -> None:
    subprocess.run([*ENGINE_COMMAND, engine, str(MODELS)], check=True, stdout=subprocess.DEVNULL)
    ways = WAYS | MORE_WAYS.get(engine, {})
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in ways}
    for turn in range(rounds):
        for name in in_turn(ways, turn):
            runs[name].append(measure(ways[name], engine, count))
    if len({run["digest"] for taken in runs.values() for run in taken}) > 1:
        raise SystemExit(f"the outputs of {engine} differ between runs")
    for name, taken in runs.items():
        rest, peak, load, request = (
            median(run[key] for run in taken) for key in ("rest", "peak", "load", "request")
        )
        print(
            f"| {engine} | {name} | {rest:.0f} | {peak:.0f} | {load:.2f} | {request:.2f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=[*ENGINES])
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--job", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        print(json.dumps(run_job(options.engines[0], options.workers)))
        return
    print("| Engine | Way | At rest, MiB | Peak, MiB | Load, s | Request, ms |")
    print("|---|---|---|---|---|---|")
    for engine in options.engines:
        compare(engine, options.workers, options.rounds)


if __name__ == "__main__":
    main()
