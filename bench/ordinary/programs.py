"""Programs that are no steady loop, and that know nothing of Tenure.

Each is a function that imports what it needs and returns the work to be measured. That in turn
returns what the program would keep. If that is an integer, every run must give the same.
"""

import pickle
import sqlite3
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from random import Random
from typing import NamedTuple

import numpy as np

MIB = 1 << 20

Work = Callable[[], object]


class Program(NamedTuple):
    prepare: Callable[[], Work]
    # What it keeps, where malloc is known to hold on to far more. Tenure must come close to this.
    live_mib: int | None
    # Its memory is neither NumPy's nor PyTorch's large blocks, so only `tenure run` reaches it.
    needs_preload: bool


PROGRAMS: dict[str, Program] = {}


def program(
    live_mib: int | None = None, needs_preload: bool = False
) -> Callable[[Callable[[], Work]], None]:
    def register(prepare: Callable[[], Work]) -> None:
        PROGRAMS[prepare.__name__.replace("_", "-")] = Program(prepare, live_mib, needs_preload)

    return register


@program(live_mib=0)
def deleted_modules() -> Work:
    import torch

    def work() -> object:
        model = torch.nn.ModuleList(torch.nn.GRU(128, 128, num_layers=2) for _ in range(600))
        return torch.tensor(len(model))

    return work


@program()
def big_temporary() -> Work:
    import torch

    def work() -> object:
        totals = [torch.full((200 * MIB,), 0.5).sum()]
        tables = [torch.full((350_000 + 1000 * row,), 2.0) for row in range(32)]
        totals += [torch.full((200 * MIB,), 0.5).sum() for _ in range(3)]
        return totals, tables

    return work


@program()
def unfilled_cache() -> Work:
    import torch

    def work() -> object:
        cache = [torch.empty(16, 4096, 64) for _ in range(48)]
        for keys in cache:
            keys[:, :32].fill_(0.5)
        return cache

    return work


@program()
def zeros_after_copies() -> Work:
    def work() -> object:
        image = np.full((5000, 5000), 0.5)
        corners = [image.copy()[0, 0] for _ in range(8)]
        for _ in range(8):
            canvas = np.zeros((5000, 5000))
            canvas += image
            corners.append(canvas[0, 0])
            del canvas
        return corners

    return work


@program()
def objects_after_arrays() -> Work:
    def work() -> object:
        total = np.full(50 * MIB, 0.5).sum()
        lines = [str(number).ljust(1000) for number in range(400_000)]
        return total, len(lines)

    return work


@program()
def untouched_zeros() -> Work:
    return lambda: [np.zeros((2048, 1024)) for _ in range(48)]


@program()
def growing_array() -> Work:
    def work() -> object:
        samples = np.empty(0)
        for chunk in range(1, 4000):
            samples.resize(chunk * 1000, refcheck=False)
        return np.fromiter((number % 7 for number in range(4_000_000)), np.int64).sum()

    return work


@program(live_mib=32)
def one_in_sixteen_kept() -> Work:
    def work() -> object:
        frames = [np.full((128, 256), index, np.float32) for index in range(4096)]
        return frames[15::16]

    return work


@program(live_mib=0)
def thread_pool() -> Work:
    def spread(task: int) -> float:
        points = np.linspace(0, task, 500_000 * (1 + task % 6))
        return float(np.abs(points - points.mean()).var())

    def work() -> object:
        with ThreadPoolExecutor(max_workers=8) as pool:
            return sum(pool.map(spread, range(200)))

    return work


@program()
def small_arrays() -> Work:
    def work() -> object:
        position = np.zeros(200)
        for _ in range(300_000):
            position = (position + 1) * 0.5
        return position

    return work


@program()
def pandas_join() -> Work:
    import pandas as pd

    def work() -> object:
        random = np.random.default_rng(0)
        rows = 4_000_000
        sales = pd.DataFrame({"shop": random.integers(0, 50_000, rows), "sum": random.random(rows)})
        shops = pd.DataFrame({"shop": range(50_000), "town": random.integers(0, 300, 50_000)})
        joined = sales.merge(shops).sort_values("sum")
        return joined[joined["sum"] > 0.1].groupby("town")["sum"].agg(["mean", "std"])

    return work


@program()
def sklearn_pipeline() -> Work:
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures, StandardScaler

    def work() -> object:
        features = np.random.default_rng(0).random((200_000, 16))
        clusters = KMeans(8, n_init=1, max_iter=20, random_state=0)
        steps = make_pipeline(PolynomialFeatures(), StandardScaler(), PCA(12), clusters)
        return steps.fit(features)[-1].inertia_

    return work


@program()
def dask_chunks() -> Work:
    import dask.array

    def work() -> object:
        grid = dask.array.random.default_rng(0).random((16_000, 8000), chunks=(1000, 1000))
        return ((grid - 0.5) ** 2).std(axis=0).compute(num_workers=4)

    return work


@program(live_mib=16, needs_preload=True)
def small_messages() -> Work:
    threads = 16
    pool, together = ThreadPoolExecutor(threads), threading.Barrier(threads)

    def serve(seed: int) -> int:
        lengths = np.random.default_rng(seed).integers(256, 4096, 3000)
        inbox = [pickle.loads(pickle.dumps(np.ones(length, np.float32))) for length in lengths]
        together.wait()
        return sum(map(len, inbox))

    return lambda: sum(pool.map(serve, range(3 * threads)))


@program(live_mib=16, needs_preload=True)
def tokenized_batch() -> Work:
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = [f"word{number}" for number in range(5000)]
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    chance = Random(0)
    texts = [" ".join(chance.choices(words, k=120)) for _ in range(20_000)]
    return lambda: sum(sum(encoding.ids) for encoding in tokenizer.encode_batch(texts))


@program(live_mib=16, needs_preload=True)
def parquet_tables() -> Work:
    import pandas as pd
    import pyarrow.parquet  # noqa: F401 - pandas would import it during the work

    file = tempfile.NamedTemporaryFile()  # noqa: SIM115 - the work reads it
    # Another process writes it, so that this one starts with no free memory.
    write = """import sys, numpy, pandas
table = pandas.DataFrame(numpy.random.default_rng(0).integers(0, 50_000, (1_500_000, 10)))
table = table.rename(columns=str).astype({"8": str, "9": str})
table.to_parquet(sys.argv[1], row_group_size=200_000)"""
    subprocess.run([sys.executable, "-c", write, file.name], check=True)
    return lambda: sum(int(pd.read_parquet(file.name)["0"].sum()) for _ in range(6))


@program(live_mib=16, needs_preload=True)
def dropped_database() -> Work:
    def work() -> object:
        scratch, summary = sqlite3.connect(":memory:"), sqlite3.connect(":memory:")
        scratch.execute("create table events (user, text)")
        summary.execute("create table batches (digest, sample)")
        for batch in range(300):
            rows = [(row % 977, f"{batch:0300}{row}") for row in range(2000)]
            scratch.executemany("insert into events values (?, ?)", rows)
            summary.execute("insert into batches values (?, ?)", (batch, "sample" * 600))
        totals = scratch.execute("select sum(length(text)) from events group by user").fetchall()
        scratch.close()
        return summary, totals

    return work
