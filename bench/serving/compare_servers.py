"""Drives the example service on loopback, with Tenure, with other allocators, and with glibc's.

The servers take turns at the same requests, so that a machine whose speed drifts favours none of
them. They are stopped in between, because their idle threads would spin.
"""

import contextlib
import hashlib
import os
import random
import signal
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import quantiles

import servers
from harness import kernel
from harness.benchmark import Benchmark, Round
from harness.contenders import DEFAULT, JEMALLOC_TUNED, TCMALLOC, tenure_package
from harness.processes import Samples, shuffled
from harness.series import Results
from harness.tables import print_figures
from harness.worker import REST_SECONDS, Sample

WORKLOADS = [f"{backend}-{kind}" for backend in ("torch", "onnx") for kind in servers.WORKERS]
CONTENDERS = [
    *(peer.with_variables(USE_TENURE="0") for peer in (DEFAULT, JEMALLOC_TUNED, TCMALLOC)),
    tenure_package("tenure"),
]
COLUMNS = {
    "Requests a second": "{rate}",
    "Median, ms": "{ms}",
    "99th percentile, ms": "{p99_ms}",
    "After warm-up": "{loaded_mib:.0f}",
    "Peak": "{peak_mib:.0f}",
    "At rest": "{rested_mib:.0f}",
}
CLIENTS = 4
TURNS = 16
REQUESTS_PER_TURN = 16
WORDS = "the of memory page model a small large request is and warm text to line".split()  # noqa: SIM905

Batch = list[str]


def make_turns() -> list[list[Batch]]:
    """Requests of 1 to 8 texts of up to 128 words, and in the fourth turn one of 32 times 500."""
    chance = random.Random(0)

    def batch(texts: int, words: int) -> Batch:
        return [" ".join(chance.choices(WORDS, k=words)) for _ in range(texts)]

    turns = [
        [batch(chance.randint(1, 8), chance.randint(5, 128)) for _ in range(REQUESTS_PER_TURN)]
        for _ in range(TURNS)
    ]
    turns[3][0] = batch(32, 500)
    return turns


def drive(server: servers.Server) -> Iterator[Sample]:
    """The clients of one server, which is stopped except in their turns. Last, it rests."""
    latencies_ms, seconds, embeddings = [], 0.0, hashlib.sha256()

    def send(batch: Batch) -> object:
        start = time.perf_counter()
        reply = server.embed(batch)
        latencies_ms.append(1000 * (time.perf_counter() - start))
        return reply

    server.send_signal(signal.SIGSTOP)
    loaded_mib = sum(map(kernel.resident_mib, server.workers()))
    yield {}
    for batches in make_turns():
        server.send_signal(signal.SIGCONT)
        start = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as clients:
            replies = list(clients.map(send, batches))
        seconds += time.perf_counter() - start
        server.send_signal(signal.SIGSTOP)
        embeddings.update(repr(replies).encode())
        yield {}

    server.send_signal(signal.SIGCONT)
    time.sleep(REST_SECONDS)
    percentiles = quantiles(latencies_ms, n=100, method="inclusive")
    yield {
        "rate": len(latencies_ms) / seconds,
        "ms": percentiles[49],
        "p99_ms": percentiles[98],
        "loaded_mib": loaded_mib,
        "peak_mib": sum(map(kernel.peak_mib, server.workers())),
        "rested_mib": sum(map(kernel.resident_mib, server.workers())),
        "latencies_ms": latencies_ms,
        "result": embeddings.hexdigest(),
    }


def measure(round_: Round) -> Samples:
    backend, kind = round_.workload.split("-")
    threads = max(len(os.sched_getaffinity(0)) // servers.WORKERS[kind], 1)
    settings = {"BACKEND": backend, "LIMIT": "16GiB", "OMP_NUM_THREADS": str(threads)}
    with contextlib.ExitStack() as stack:
        logs = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        loads = {}
        for number, contender in enumerate(round_.contenders):
            server = servers.start(kind, {**settings, **contender.variables}, logs / str(number))
            loads[contender.label] = drive(stack.enter_context(server))
            next(loads[contender.label])
        for _ in range(TURNS):
            for load in shuffled(loads.values()):
                next(load)
        return {label: next(load) for label, load in loads.items()}


def report(results: Results) -> None:
    print_figures("Memory is the sum over the server's workers, in MiB.", results, COLUMNS)


if __name__ == "__main__":
    workloads = dict.fromkeys(WORKLOADS, CONTENDERS)
    Benchmark(__doc__, workloads, ["ms", "peak_mib", "rested_mib"]).run(measure, report)
