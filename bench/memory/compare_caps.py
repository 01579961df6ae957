"""Times programs under `tenure run --memory`, in fresh processes.

A loop is compared with `tenure run` without a cap, and a batch job with no Tenure at all. It fails
if any run's results differ. The loops' caps are for PyPI's build of PyTorch.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from batch_jobs import JOBS

Figures = dict[str, float]

TENURE_RUN = ["tenure", "run", "--quiet"]
GENERATE = "language_model.py generate --batch 1 --tokens 32 --steps 10"
DISTIL = "--model distilbert/distilgpt2"
SMOL = "--model HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Program:
    command: str
    caps: list[str]
    #: Other ways to save memory, with their commands. They run without Tenure.
    peers: dict[str, str] = field(default_factory=dict)


PROGRAMS = {
    "finetune": Program("language_model.py finetune", ["8GiB", "1400MiB", "1100MiB"]),
    "distilgpt2": Program(f"language_model.py finetune {DISTIL} --steps 8", ["450MiB"]),
    "accumulate": Program("language_model.py finetune --accumulate 4 --steps 5", ["1400MiB"]),
    "infer": Program("language_model.py infer --steps 10", ["8GiB", "1150MiB"]),
    "generate": Program(GENERATE, ["1000MiB"], {"accelerate": f"{GENERATE} --offload 168MiB"}),
    "foreach": Program("language_model.py finetune --adamw foreach", ["1400MiB"]),
    "fused": Program("language_model.py finetune --adamw fused", ["1400MiB"]),
    "clip": Program("language_model.py finetune --clip", ["1400MiB"]),
    "ragged": Program("language_model.py finetune --ragged --steps 8", ["1400MiB"]),
    "compile": Program("language_model.py finetune --compile", ["1400MiB"]),
    "smollm2": Program(f"language_model.py finetune {SMOL} --adamw fused --clip", ["1400MiB"]),
    "k-means": Program("k_means.py", ["8GiB", "1000MiB"]),
    "trainer": Program("trainer.py", ["2000MiB"]),
}


def command_line(command: str, launcher: list[str]) -> list[str]:
    script, *arguments = command.split()
    return [*launcher, sys.executable, str(Path(__file__).with_name(script)), *arguments]


def run(command: list[str]) -> tuple[Figures, str]:
    """Returns its figures and its results."""
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
    figures = json.loads(done.stdout)
    results = figures.pop("results")
    return figures, results


def measure(program: Program, baseline: list[str], rounds: int) -> dict[str, Figures]:
    """Medians of the rounds, in which the ways take turns, and the highest peak."""
    ways = {"no cap" if baseline else "stock": command_line(program.command, baseline)}
    for cap in program.caps:
        ways[cap] = command_line(program.command, [*TENURE_RUN, "--memory", cap])
    ways |= {peer: command_line(command, []) for peer, command in program.peers.items()}

    runs: dict[str, list[Figures]] = {way: [] for way in ways}
    results = set()
    for turn in range(rounds):
        for way in [*ways][:: -1 if turn % 2 else 1]:
            figures, result = run(ways[way])
            if way not in program.peers:
                results.add(result)
            runs[way].append(figures)
    if len(results) > 1:
        raise SystemExit(f"the results of {program.command} differ between runs: {results}")
    return {
        way: {key: median(figures[key] for figures in taken) for key in taken[0]}
        | {"peak_mib": max(figures["peak_mib"] for figures in taken)}
        for way, taken in runs.items()
    }


def measure_job(job: str, table: Path, rounds: int) -> dict[str, Figures]:
    """Under a cap of which its peak is 90%, and under half its peak."""
    if not table.exists():
        run(command_line(f"batch_jobs.py table {table}", []))
    command = f"batch_jobs.py {job} {table}"
    peak_mib = median(run(command_line(command, []))[0]["peak_mib"] for _ in range(3))
    caps = [f"{peak_mib / share:.0f}MiB" for share in (0.9, 2)]
    return measure(Program(command, caps), [], rounds)


def print_rows(name: str, rows: dict[str, Figures]) -> None:
    baseline = next(iter(rows.values()))
    for way, row in rows.items():
        times = [f"{row['seconds']:.2f}", f"{row['seconds'] / baseline['seconds']:.2f}"]
        sizes = [f"{row[key]:.0f}" for key in ("peak_mib", "read_mib", "written_mib")]
        print("|", " | ".join([name, way, *times, *sizes]), "|", flush=True)


def main() -> None:
    names = [*JOBS, *PROGRAMS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", nargs="+", choices=names, default=names)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    print("| Program | Cap | Job or step, s | Ratio | Peak, MiB | Read, MiB | Written, MiB |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        for name in options.programs:
            if name in JOBS:
                print_rows(name, measure_job(name, Path(folder, "events.parquet"), options.rounds))
            else:
                print_rows(name, measure(PROGRAMS[name], TENURE_RUN, options.rounds))


if __name__ == "__main__":
    main()
