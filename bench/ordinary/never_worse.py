"""Checks that Tenure is never worse than glibc or jemalloc, on programs that are no steady loop."""

from dataclasses import replace
from pathlib import Path

from harness.benchmark import Benchmark, Round
from harness.contenders import DEFAULT, JEMALLOC_TUNED, TENURE_RUN, WITH_WS, tenure_package
from harness.processes import Samples, one_by_one
from harness.series import Results, Row, average
from harness.tables import print_times
from harness.worker import REST_SECONDS
from programs import PROGRAMS

OURS = [
    TENURE_RUN,
    replace(tenure_package("python-m-tenure"), python_options=["-m", "tenure"]),
    WITH_WS,
]
ROUNDS_THAT_REST = 3  # resting takes longer than the work, and its figure is far steadier


def measure(round_: Round) -> Samples:
    rest = REST_SECONDS if round_.number < ROUNDS_THAT_REST else 0
    script = Path(__file__).with_name("run_program.py")
    return one_by_one(round_.contenders, [script, round_.workload, rest])


def missed_targets(name: str, way: str, row: Row) -> list[str]:
    ours, default, program = row[way], row[DEFAULT.name], PROGRAMS[name]
    most_rested = default["rested_mib"].median + 16
    if way == TENURE_RUN.name and JEMALLOC_TUNED.name in row:
        most_rested = min(most_rested, row[JEMALLOC_TUNED.name]["rested_mib"].median + 24)
    # A scope serves only the thread that opened it.
    is_out_of_reach = program.needs_preload or (name, way) == ("thread-pool", WITH_WS.name)
    if program.live_mib is not None and (way == TENURE_RUN.name or not is_out_of_reach):
        most_rested = min(most_rested, program.live_mib + 32)
    is_missed = {
        "time": (ours["ms"] / default["ms"]).median > 1.05,
        "peak": ours["peak_mib"].median > 1.1 * default["peak_mib"].median + 16,
        "memory at rest": ours["rested_mib"].median > most_rested,
    }
    return [f"{name}, {way}: {target}" for target in is_missed if is_missed[target]]


def report(results: Results) -> None:
    caption = f"Time / peak MiB / MiB at rest, which is from the first {ROUNDS_THAT_REST} rounds."
    print_times(caption, results, " / {peak_mib:.0f} / {rested_mib:.0f}")
    ran = next(iter(results.values())).keys()
    if {TENURE_RUN.name, JEMALLOC_TUNED.name} <= ran:
        pairs = [(row[TENURE_RUN.name], row[JEMALLOC_TUNED.name]) for row in results.values()]
        peak = average(a["peak_mib"].at_least(1) / b["peak_mib"].at_least(1) for a, b in pairs)
        time = average(a["processor_ms"] / b["processor_ms"] for a, b in pairs)
        print(f"\n`tenure run` takes {peak} tuned jemalloc's peak, and {time} its processor time.")
    if DEFAULT.name in ran:
        ways = [contender.name for contender in OURS if contender.name in ran]
        missed = [m for n, row in results.items() for w in ways for m in missed_targets(n, w, row)]
        print("\nMissed:", "; ".join(missed) or "nothing")


if __name__ == "__main__":
    workloads = dict.fromkeys(PROGRAMS, (DEFAULT, JEMALLOC_TUNED, *OURS))
    Benchmark(__doc__, workloads, ["ms", "peak_mib", "rested_mib"], rounds=8).run(measure, report)
