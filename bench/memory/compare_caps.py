"""Times programs under `tenure run --memory`, in fresh processes.

A loop is compared with `tenure run` without a cap, and a batch job with no Tenure at all. The
loops' caps are for PyPI's build of PyTorch.
"""

import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import median

from batch_jobs import JOBS
from harness.benchmark import Benchmark, Round
from harness.contenders import DEFAULT, TENURE_RUN, Contender, Program, tenure_run
from harness.processes import Samples, one_by_one, run_once
from harness.series import Figures, Results, Row
from harness.tables import Cells, baseline, print_table
from harness.worker import Sample

HERE = Path(__file__).parent
FINETUNE = "language_model.py finetune"
SMOL = "--model HuggingFaceTB/SmolLM2-135M-Instruct"
# Each loop's command, and its caps.
LOOPS = {
    "finetune": (FINETUNE, ["8GiB", "1400MiB", "1100MiB"]),
    "distilgpt2": (f"{FINETUNE} --model distilbert/distilgpt2 --steps 8", ["450MiB"]),
    "accumulate": (f"{FINETUNE} --accumulate 4 --steps 5", ["1400MiB"]),
    "infer": ("language_model.py infer --steps 10", ["8GiB", "1150MiB"]),
    "generate": ("language_model.py generate --batch 1 --tokens 32 --steps 10", ["1000MiB"]),
    "foreach": (f"{FINETUNE} --adamw foreach", ["1400MiB"]),
    "fused": (f"{FINETUNE} --adamw fused", ["1400MiB"]),
    "clip": (f"{FINETUNE} --clip", ["1400MiB"]),
    "ragged": (f"{FINETUNE} --ragged --steps 8", ["1400MiB"]),
    "compile": (f"{FINETUNE} --compile", ["1400MiB"]),
    "smollm2": (f"{FINETUNE} {SMOL} --adamw fused --clip", ["1400MiB"]),
    "k-means": ("k_means.py", ["8GiB", "1000MiB"]),
    "trainer": ("trainer.py", ["2000MiB"]),
}
# A batch job's caps, as multiples of its peak without Tenure.
JOB_CAPS = {"fits": 1 / 0.9, "half": 0.5}
ACCELERATE = Contender("accelerate", arguments=["--offload", "168MiB"])

WORKLOADS = dict.fromkeys(JOBS, (DEFAULT, *map(tenure_run, JOB_CAPS))) | {
    loop: (TENURE_RUN, *(tenure_run(cap, "--memory", cap) for cap in caps))
    for loop, (_, caps) in LOOPS.items()
}
WORKLOADS["generate"] += (ACCELERATE,)


def job_program(job: str, table: Path) -> Program:
    return [HERE / "batch_jobs.py", job, table]


@cache
def default_peak_mib(job: str, table: Path) -> float:
    if not table.exists():
        run_once(DEFAULT, job_program("table", table))
    return float(median(run_once(DEFAULT, job_program(job, table))["peak_mib"] for _ in range(3)))


def measure_job(job: str, contender: Contender, table: Path) -> Sample:
    cap = round(default_peak_mib(job, table) * JOB_CAPS.get(contender.name, 0))
    if cap:
        contender = replace(contender, launcher=[*contender.launcher, "--memory", f"{cap}MiB"])
    return run_once(contender, job_program(job, table)) | {"cap_mib": cap}


def measure(table: Path, round_: Round) -> Samples:
    if round_.workload in JOBS:
        return {c.label: measure_job(round_.workload, c, table) for c in round_.contenders}
    script, *arguments = LOOPS[round_.workload][0].split()
    samples = one_by_one(round_.contenders, [HERE / script, *arguments])
    if ACCELERATE.name in samples:
        del samples[ACCELERATE.name]["result"]  # only Tenure promises the same bits
    return samples


def highest_peak(figures: Figures) -> str:
    return f"{max(figures['peak_mib'].values):.0f}"


def usual(row: Row) -> str:
    return f"{baseline(row)['seconds']:.2f s} / {highest_peak(baseline(row))}"


def capped(row: Row, name: str) -> Cells:
    return {
        "Time": f"{row[name]['seconds'] / baseline(row)['seconds']:.2fx}",
        "Peak": highest_peak(row[name]),
        "MiB read / written": f"{row[name]['read_mib']:.0f} / {row[name]['written_mib']:.0f}",
    }


def job_cells(job: str, row: Row) -> Cells:
    cells = {"Job": job, f"{next(iter(row))}: time / peak": usual(row)}
    if "fits" in row:
        cells["Time if it takes 90% of the cap"] = capped(row, "fits")["Time"]
    if "half" in row:
        cells |= {"Half the peak": f"{row['half']['cap_mib']:.0fMiB}"} | capped(row, "half")
    return cells


def report(results: Results) -> None:
    print_table(
        "Batch jobs. A peak is the highest of any round, in MiB.",
        (job_cells(job, row) for job, row in results.items() if job in JOBS),
    )
    print_table(
        "Loops, by their median step. A peak is the highest of any round, in MiB.",
        (
            {"Program": loop, f"{next(iter(row))}: step / peak": usual(row), "`--memory`": name}
            | capped(row, name)
            for loop, row in results.items()
            for name in row
            if loop in LOOPS and name != TENURE_RUN.name
        ),
    )


if __name__ == "__main__":
    benchmark = Benchmark(__doc__, WORKLOADS, ["seconds", "peak_mib", "read_mib", "written_mib"])
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        benchmark.run(partial(measure, Path(folder, "events.parquet")), report)
