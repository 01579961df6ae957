"""One contender of compare_workers.py: run_workers.py ENGINE FOLDER

It starts the workers as a server's master would, and sums their proportional set sizes.
"""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from harness import kernel
from harness.worker import REST_SECONDS, Sample, report

WORKERS, REQUESTS = 4, 20

Worker = subprocess.Popen[str]


def replies(workers: list[Worker]) -> list[Sample]:
    return [json.loads(worker.stdout.readline()) for worker in workers if worker.stdout]


def ask(workers: list[Worker], requests: int) -> list[Sample]:
    for worker in workers:
        print(requests, file=worker.stdin, flush=True)
    return replies(workers)


def measure(engine: str, folder: str) -> Sample:
    command = [sys.executable, str(Path(__file__).with_name("engines.py")), engine, folder]
    workers = [
        Worker([*command, str(seed)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        for seed in range(WORKERS)
    ]

    def total_mib() -> float:
        return sum(kernel.proportional_mib(worker.pid) for worker in workers)

    replies(workers)
    start, peak = time.perf_counter(), 0.0
    with ThreadPoolExecutor(1) as thread:
        loaded_at = thread.submit(lambda: (ask(workers, 1), time.perf_counter())[1])
        while not loaded_at.done():
            peak = max(peak, total_mib())
            time.sleep(0.04)
    peak = max(peak, total_mib())
    time.sleep(REST_SECONDS)
    answers = [ask([worker], REQUESTS)[0] for worker in workers]
    times = [1000 * seconds for answer in answers for seconds in answer["times"]]
    time.sleep(REST_SECONDS)
    rested = total_mib()
    for worker in workers:
        worker.communicate()
    return {
        "rested_mib": rested,
        "peak_mib": peak,
        "load_seconds": loaded_at.result() - start,
        "ms": median(times),
        "requests_ms": times,
        "result": [answer["digest"] for answer in answers],
    }


if __name__ == "__main__":
    report(measure(*sys.argv[1:]))
