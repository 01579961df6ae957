"""What `tenure run` costs where it has nothing to gain. It needs `preload_costs` on PATH."""

import shutil
import subprocess
from dataclasses import replace

from harness.benchmark import Benchmark, Round
from harness.contenders import DEFAULT, JEMALLOC_TUNED, TENURE_RUN, Contender
from harness.processes import Samples, one_by_one
from harness.series import Results
from harness.tables import print_grid

CONTENDERS = [DEFAULT, JEMALLOC_TUNED, TENURE_RUN]
TITLES = {
    "command": "A command that does nothing, ms",
    "child": "Each child process that it starts, ms",
    "small-process": "The peak of a process that makes no large request, MiB",
    "small-pair": "`malloc` and `free` of 64 bytes, ns",
    "large-pair": "The same for 100 kB that are never touched, ns",
}


def with_launcher_timed(contender: Contender) -> Contender:
    """The launcher moves into the command that is timed, by a path that needs no search."""
    if not contender.launcher:
        return contender
    name, *options = contender.launcher
    path = shutil.which(name, path=contender.environment()["PATH"]) or name
    return replace(contender, launcher=(), arguments=[path, *options, *contender.arguments])


def measure(round_: Round) -> Samples:
    if round_.workload not in ("command", "child"):
        return one_by_one(round_.contenders, ["preload_costs", round_.workload])
    contenders = [replace(contender, arguments=["/bin/true"]) for contender in round_.contenders]
    if round_.workload == "command":
        contenders = [with_launcher_timed(contender) for contender in contenders]
    return one_by_one(contenders, ["preload_costs", "run"])


def report(results: Results) -> None:
    titled = {TITLES.get(name, f"The peak of {name}, MiB"): row for name, row in results.items()}
    print_grid("Costs, and then programs that make a caching allocator bloat.", titled, "{cost}")


if __name__ == "__main__":
    traps = subprocess.check_output(["preload_costs"], text=True).split()
    workloads = dict.fromkeys([*TITLES, *traps], CONTENDERS)
    Benchmark(__doc__, workloads, ["cost"], rounds=5).run(measure, report)
