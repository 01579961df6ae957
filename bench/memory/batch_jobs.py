"""Jobs that run once, and whose memory is not in a loop's tensors: batch_jobs.py JOB TABLE.

The job `table` writes the Parquet file that the first three read.
"""

import importlib
import sys
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from harness import kernel
from harness.worker import report

ROWS = 7_000_000


def load(module: str) -> Any:
    """Each job imports only what it uses, since that is part of its memory."""
    return importlib.import_module(module)


def write_table(path: str) -> None:
    numpy, arrow = load("numpy"), load("pyarrow")
    random = numpy.random.default_rng(0)
    bounds = {"user": ROWS // 10, "x": 1000, "y": 1000, "at": 10**9}
    columns = {"id": numpy.arange(ROWS)}
    columns |= {name: random.integers(bound, size=ROWS) for name, bound in bounds.items()}
    tags = arrow.array([f"category-name-{number}" for number in range(5000)])
    columns["tag"] = tags.take(columns["user"] % len(tags))
    load("pyarrow.parquet").write_table(arrow.table(columns), path, row_group_size=250_000)


def query_with_pandas(path: str) -> object:
    events = load("pandas").read_parquet(path)
    events["z"] = events["x"] * events["y"]
    by_time = events[events["x"] > 100].sort_values("at", kind="stable")
    largest = [
        events.groupby(key)[value].sum().max() for key, value in [("tag", "z"), ("user", "x")]
    ]
    return largest, by_time["id"].iloc[::1000].sum()


def query_with_polars(path: str) -> object:
    polars = load("polars")
    events = polars.read_parquet(path).with_columns(z=polars.col("x") * polars.col("y"))
    by_time = events.filter(polars.col("x") > 100).sort("at", "id")
    largest = [
        events.group_by(key).agg(polars.sum(value))[value].max()
        for key, value in [("tag", "z"), ("user", "x")]
    ]
    return largest, by_time["id"].gather_every(1000).sum()


def query_with_duckdb(path: str) -> object:
    settings = {"autoinstall_known_extensions": False}
    database = load("duckdb").connect(config=settings)
    database.execute("SET enable_progress_bar = false")
    database.execute("CREATE TABLE events AS SELECT *, x * y AS z FROM read_parquet(?)", [path])
    largest = 'SELECT max(total) FROM (SELECT sum({}) AS total FROM events GROUP BY "{}")'
    by_time = 'SELECT id, row_number() OVER (ORDER BY "at", id) AS place FROM events WHERE x > 100'
    queries = [
        largest.format("z", "tag"),
        largest.format("x", "user"),
        f"SELECT sum(id) FROM ({by_time}) WHERE place % 1000 = 1",
    ]
    return [database.execute(query).fetchone() for query in queries]


def make_objects(_: str) -> object:
    users = [
        {"id": number, "name": f"user {number}", "text": 12 * f"{7919 * number:x} "}
        for number in range(1_500_000)
    ]
    return sum(len(str(user["text"])) for user in users)


def build_graph_index(_: str) -> object:
    faiss, random = load("faiss"), load("numpy").random.default_rng(0)
    faiss.omp_set_num_threads(1)  # so that the graph is the same each time
    width = 2048
    index = faiss.IndexHNSWFlat(width, 4)
    index.hnsw.efConstruction = 8
    for _batch in range(12):
        index.add(random.random((5000, width), dtype="float32"))
    _distances, neighbours = index.search(random.random((100, width), dtype="float32"), 10)
    return zlib.crc32(neighbours)


def transpose(_: str) -> object:
    side = 6000
    matrix = load("numpy").arange(side * side, dtype="float64").reshape(side, side)
    return zlib.crc32(matrix.T.copy())


def fill_from_threads(_: str) -> object:
    """The fastest that memory grows: NumPy asks for huge pages, and fills without the GIL."""
    numpy = load("numpy")
    with ThreadPoolExecutor(16) as threads:
        arrays = list(threads.map(lambda value: numpy.full(1 << 24, value), range(1, 17)))
    return [array.sum() for array in arrays]


JOBS: dict[str, Callable[[str], object]] = {
    "pandas": query_with_pandas,
    "polars": query_with_polars,
    "duckdb": query_with_duckdb,
    "objects": make_objects,
    "graph-index": build_graph_index,
    "transpose": transpose,
    "threads": fill_from_threads,
}


def main(job: str, table: str) -> None:
    start = time.perf_counter()
    result = (JOBS | {"table": write_table})[job](table)
    sample = {"seconds": time.perf_counter() - start, "peak_mib": kernel.peak_mib()}
    report(sample | kernel.traffic() | {"result": repr(result)})


if __name__ == "__main__":
    main(*sys.argv[1:])
