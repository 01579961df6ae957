"""Times `tenure report` and `tenure plan` on large files, which are in the kernel's cache."""

import os
import tempfile
from functools import cache, partial
from pathlib import Path

from harness.benchmark import Benchmark, Round
from harness.contenders import DEFAULT, Contender
from harness.processes import Samples, one_by_one, run_once
from harness.series import Results
from harness.tables import print_figures
from harness.worker import Sample

HERE = Path(__file__).parent
COMMANDS = {
    "profile": ["report"],
    "snapshot": ["report"],
    "problem": ["plan", "--timeout", "2s"],
}
COLUMNS = {"File, MiB": "{file_mib:.0f}", "Seconds": "{seconds}", "Peak, MiB": "{peak_mib:.0f}"}


@cache
def make_file(kind: str, path: Path) -> Sample:
    maker = DEFAULT
    if kind == "snapshot":
        stand_in = Path(os.environ["TENURE_STAND_IN"], "libcudart_stand_in.so")
        maker = maker.with_variables(LD_PRELOAD=str(stand_in))
    return run_once(maker, [HERE / "make_file.py", kind, path])


def measure(folder: Path, round_: Round) -> Samples:
    path = folder / round_.workload
    made = make_file(round_.workload, path)
    command = ["tenure", *COMMANDS[round_.workload], path, "-o", folder / "output"]
    samples = one_by_one(round_.contenders, [HERE / "time_command.py", *command])
    return {label: sample | made for label, sample in samples.items()}


def report(results: Results) -> None:
    print_figures("Each command also writes its page or plan.", results, COLUMNS)


if __name__ == "__main__":
    workloads = dict.fromkeys(COMMANDS, (Contender("tenure", build_part="bin/tenure"),))
    benchmark = Benchmark(__doc__, workloads, ["seconds", "peak_mib"])
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        benchmark.run(partial(measure, Path(folder)), report)
