"""Times programs under `tenure run --memory` beside `tenure run` without a cap, in fresh processes.

It fails if any run's results differ. The caps are for PyPI's build of PyTorch.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

Figures = dict[str, float]

NO_CAP = "no cap"
GENERATE = "language_model.py generate --batch 1 --tokens 32 --steps 10"
SMOL = "--model HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Program:
    command: str
    caps: list[str]
    #: Other ways to save memory, with their commands. They run without Tenure.
    peers: dict[str, str] = field(default_factory=dict)


PROGRAMS = {
    "finetune": Program("language_model.py finetune", ["8GiB", "1400MiB", "1100MiB"]),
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


def measure(program: Program, rounds: int) -> dict[str, Figures]:
    """Medians of the rounds, in which the ways take turns, and the highest peak."""
    launcher = ["tenure", "run", "--quiet"]
    ways = {NO_CAP: command_line(program.command, launcher)}
    for cap in program.caps:
        ways[cap] = command_line(program.command, [*launcher, "--memory", cap])
    ways |= {peer: command_line(command, []) for peer, command in program.peers.items()}

    runs: dict[str, list[Figures]] = {way: [] for way in ways}
    results = set()
    for turn in range(rounds):
        for way in [*ways][:: -1 if turn % 2 else 1]:
            done = subprocess.run(ways[way], capture_output=True, text=True)
            if done.returncode != 0:
                raise SystemExit(f"{program.command} failed under {way}:\n{done.stderr}")
            figures = json.loads(done.stdout)
            result = figures.pop("results")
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    print("| Program | Cap | Step, s | Ratio | Peak, MiB | Read, MiB | Written, MiB |")
    print("|---|---|---|---|---|---|---|")
    for name in options.programs:
        rows = measure(PROGRAMS[name], options.rounds)
        for way, row in rows.items():
            times = [f"{row['seconds']:.2f}", f"{row['seconds'] / rows[NO_CAP]['seconds']:.2f}"]
            sizes = [f"{row[key]:.0f}" for key in ("peak_mib", "read_mib", "written_mib")]
            print("|", " | ".join([name, way, *times, *sizes]), "|", flush=True)


if __name__ == "__main__":
    main()
