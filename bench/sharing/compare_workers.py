"""Measures workers that load one model at once, with and without `tenure run --share`."""

import os
from pathlib import Path

from engines import ENGINES
from harness.benchmark import Benchmark, Round
from harness.contenders import DEFAULT, JEMALLOC_TUNED, TENURE_RUN, tenure_run
from harness.processes import Samples, one_by_one, run_once
from harness.series import Results, Row
from harness.tables import Cells, print_table

HERE = Path(__file__).parent
MODELS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "tenure-dev", "sharing")
CONTENDERS = [DEFAULT, JEMALLOC_TUNED, TENURE_RUN, tenure_run("share", "--share")]
WORKLOADS = dict.fromkeys(ENGINES, CONTENDERS) | {
    "pytorch": [*CONTENDERS, tenure_run("share-1200MiB", "--share", "--memory", "1200MiB")]
}
COLUMNS = {"Peak, without and with": "peak_mib", "Load, s": "load_seconds", "Request, ms": "ms"}


def measure(round_: Round) -> Samples:
    run_once(DEFAULT, [HERE / "engines.py", round_.workload, MODELS])  # which saves it if need be
    contenders = [contender.with_variables(OMP_NUM_THREADS="1") for contender in round_.contenders]
    return one_by_one(contenders, [HERE / "run_workers.py", round_.workload, MODELS])


def cells(row: Row, sharing: str) -> Cells:
    apart = [name for name in row if not name.startswith("share")]
    pair = [row[name] for name in (TENURE_RUN.name, sharing) if name in row]
    return {
        f"At rest: {' / '.join(apart)}": " / ".join(f"{row[n]['rested_mib']:.0f}" for n in apart),
        "With `--share`": f"{row[sharing]['rested_mib']:.0f}" if sharing in row else "",
    } | {title: ", ".join(f"{f[key]}" for f in pair) for title, key in COLUMNS.items()}


def report(results: Results) -> None:
    print_table(
        "Memory is the sum of the workers' proportional set sizes, in MiB. "
        "A pair is under `tenure run`, without and with sharing.",
        (
            {"Engine": f"{engine}{sharing.removeprefix('share')}"} | cells(row, sharing)
            for engine, row in results.items()
            for sharing in [name for name in row if name.startswith("share")] or ["share"]
        ),
    )


if __name__ == "__main__":
    Benchmark(__doc__, WORKLOADS, ["rested_mib", *COLUMNS.values()]).run(measure, report)
