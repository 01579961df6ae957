"""Drives the example service on loopback, with Tenure, with other allocators, and with glibc's.

The servers take turns at the same requests, so that a machine whose speed drifts favours none of
them. They are stopped in between, because their idle threads would spin.
"""

import argparse
import contextlib
import os
import random
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median, quantiles

import servers
from peers import TCMALLOC, TUNED_JEMALLOC, require_preloaded
from turns import in_turn

WAYS = {
    "stock": {"USE_TENURE": "0"},
    "jemalloc": {"USE_TENURE": "0", **TUNED_JEMALLOC},
    "tcmalloc": {"USE_TENURE": "0", **TCMALLOC},
    "Tenure": {},
}
CLIENTS = 4
TURNS = 16
REQUESTS_PER_TURN = 16
SECONDS_TO_REST = 3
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


@dataclass
class Contender:
    server: servers.Server
    loaded_mib: float
    seconds: float = 0
    latencies: list[float] = field(default_factory=list)

    def take_turn(self, batches: list[Batch]) -> list[object]:
        def send(batch: Batch) -> object:
            start = time.perf_counter()
            embeddings = self.server.embed(batch)
            self.latencies.append(time.perf_counter() - start)
            return embeddings

        self.server.send_signal(signal.SIGCONT)
        start = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as clients:
            results = list(clients.map(send, batches))
        self.seconds += time.perf_counter() - start
        self.server.send_signal(signal.SIGSTOP)
        return results

    def rest(self) -> dict[str, float]:
        self.server.send_signal(signal.SIGCONT)
        time.sleep(SECONDS_TO_REST)
        percentiles = quantiles(self.latencies, n=100, method="inclusive")
        return {
            "Requests a second": len(self.latencies) / self.seconds,
            "p50, ms": 1000 * percentiles[49],
            "p99, ms": 1000 * percentiles[98],
            "Loaded, MiB": self.loaded_mib,
            "Peak": self.server.memory_mib("VmHWM"),
            "At rest": self.server.memory_mib("VmRSS"),
        }


def run_round(backend: str, kind: str) -> dict[str, dict[str, float]]:
    threads = max(len(os.sched_getaffinity(0)) // servers.WORKERS[kind], 1)
    settings = {"BACKEND": backend, "LIMIT": "16GiB", "OMP_NUM_THREADS": str(threads)}
    with contextlib.ExitStack() as stack:
        logs = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        contenders = {}
        for way, variables in WAYS.items():
            server = stack.enter_context(servers.start(kind, settings | variables, logs / way))
            require_preloaded((logs / way).read_text())
            server.send_signal(signal.SIGSTOP)
            contenders[way] = Contender(server, server.memory_mib("VmRSS"))
        for number, batches in enumerate(make_turns()):
            order = in_turn(WAYS, number)
            first, *others = (contenders[way].take_turn(batches) for way in order)
            if any(results != first for results in others):
                raise SystemExit(f"the embeddings of {backend} differ between the servers")
        return {way: contender.rest() for way, contender in contenders.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    backends, kinds = ["torch", "onnx"], list(servers.WORKERS)
    parser.add_argument("--backends", nargs="+", choices=backends, default=backends)
    parser.add_argument("--servers", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    has_heading = False
    for backend in options.backends:
        for kind in options.servers:
            rounds = [run_round(backend, kind) for _ in range(options.rounds)]
            columns = list(rounds[0]["stock"])
            if not has_heading:
                print("| Backend | Server | Allocator |", " | ".join(columns), "|")
                print("|" + "---|" * (3 + len(columns)))
                has_heading = True
            for way in WAYS:
                rate, *others = (median(taken[way][name] for taken in rounds) for name in columns)
                cells = [backend, kind, way, f"{rate:.2f}", *(f"{value:.0f}" for value in others)]
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
