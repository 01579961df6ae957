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
from collections.abc import Callable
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
    "Requests a second": "rate",
    "Median, ms": "ms",
    "99th percentile, ms": "p99_ms",
    "After warm-up": "loaded_mib",
    "Peak": "peak_mib",
    "At rest": "rested_mib",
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


class Load:
    """The clients of one server, which is stopped except in their turns."""

    def __init__(self, server: servers.Server) -> None:
        server.send_signal(signal.SIGSTOP)
        self._server = server
        self._loaded_mib = self._total(kernel.resident_mib)
        self._seconds = 0.0
        self._latencies_ms: list[float] = []
        self._embeddings = hashlib.sha256()

    def take_turn(self, batches: list[Batch]) -> None:
        def send(batch: Batch) -> object:
            start = time.perf_counter()
            embeddings = self._server.embed(batch)
            self._latencies_ms.append(1000 * (time.perf_counter() - start))
            return embeddings

        self._server.send_signal(signal.SIGCONT)
        start = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as clients:
            replies = list(clients.map(send, batches))
        self._seconds += time.perf_counter() - start
        self._server.send_signal(signal.SIGSTOP)
        self._embeddings.update(repr(replies).encode())

    def rest(self) -> Sample:
        self._server.send_signal(signal.SIGCONT)
        time.sleep(REST_SECONDS)
        percentiles = quantiles(self._latencies_ms, n=100, method="inclusive")
        return {
            "rate": len(self._latencies_ms) / self._seconds,
            "ms": percentiles[49],
            "p99_ms": percentiles[98],
            "loaded_mib": self._loaded_mib,
            "peak_mib": self._total(kernel.peak_mib),
            "rested_mib": self._total(kernel.resident_mib),
            "latencies_ms": self._latencies_ms,
            "result": self._embeddings.hexdigest(),
        }

    def _total(self, mib_of: Callable[[int], float]) -> float:
        return sum(map(mib_of, self._server.workers()))


def measure(round_: Round) -> Samples:
    backend, kind = round_.workload.split("-")
    threads = max(len(os.sched_getaffinity(0)) // servers.WORKERS[kind], 1)
    settings = {"BACKEND": backend, "LIMIT": "16GiB", "OMP_NUM_THREADS": str(threads)}
    with contextlib.ExitStack() as stack:
        logs = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        loads = {}
        for number, contender in enumerate(round_.contenders):
            server = servers.start(kind, {**settings, **contender.variables}, logs / str(number))
            loads[contender.label] = Load(stack.enter_context(server))
        for batches in make_turns():
            for load in shuffled(loads.values()):
                load.take_turn(batches)
        return {label: load.rest() for label, load in loads.items()}


def report(results: Results) -> None:
    print_figures("Memory is the sum over the server's workers, in MiB.", results, COLUMNS)


if __name__ == "__main__":
    workloads = dict.fromkeys(WORKLOADS, CONTENDERS)
    Benchmark(__doc__, workloads, ["ms", "peak_mib", "rested_mib"]).run(measure, report)
