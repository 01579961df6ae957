"""Replays recorded loops under Tenure and its peers, and checks Tenure's targets.

It needs `replay` on PATH. The variable TRACES names another trace, or a folder of them.
"""

import os
from dataclasses import replace
from pathlib import Path

from harness import contenders
from harness.benchmark import Benchmark, Round
from harness.contenders import Contender
from harness.processes import Samples, one_by_one
from harness.series import Figures, Results, Row, Series, average
from harness.tables import baseline, print_figures, print_table

SOURCE = Path(os.environ.get("TRACES") or Path(__file__).parents[1] / "traces")
TRACES = {f.stem: f for f in ([SOURCE] if SOURCE.is_file() else sorted(SOURCE.glob("*.csv")))}

TENURE = Contender("tenure", arguments=["tenure"], build_part="bin/replay")
RESTRICTED = [
    replace(TENURE, name=f"tenure-{setup}", arguments=[setup], runs_by_default=False)
    for setup in ("no-thp", "no-move", "ulimit", "file")
]
TCMALLOC_TUNED = replace(contenders.TCMALLOC, name="tcmalloc-tuned").with_variables(
    TCMALLOC_RELEASE_RATE="0"
)
PEERS = [
    contenders.DEFAULT,
    contenders.GLIBC_TUNED,
    contenders.JEMALLOC_KEEPING,
    contenders.TCMALLOC,
    TCMALLOC_TUNED,
    contenders.MIMALLOC,
]
CONTENDERS = [*(replace(peer, arguments=["malloc"]) for peer in PEERS), TENURE, *RESTRICTED]
LATE = {
    "Floor / peak / last span, MiB": "{late_floor_mib} / {late_peak_mib} / {span_mib}",
    "Faults / new MiB a step": "{faults:.1f} / {committed_mib:.2f}",
    "Pages moved, committed or released a step": "{pages_changed:.1f}",
    "Plans": "{plans:.0f}",
}


def measure(round_: Round) -> Samples:
    return one_by_one(round_.contenders, ["replay", TRACES[round_.workload]])


def over_floor(figures: Figures) -> Series:
    return figures["peak_mib"] / figures["floor_mib"]


def missed_targets(row: Row) -> list[str]:
    ours = {key: series.median for key, series in row[TENURE.name].items()}
    is_missed = {
        "peak": ours["peak_mib"] > 1.10 * ours["floor_mib"] + 8,
        "late peak": ours["late_peak_mib"] > 1.05 * ours["late_floor_mib"] + 8,
        "faults": ours["faults"] > 8,
    }
    if TCMALLOC_TUNED.name in row:
        is_missed["time"] = ours["ms"] > 2 * row[TCMALLOC_TUNED.name]["ms"].median + 0.05
    return [target for target in is_missed if is_missed[target]]


def report(results: Results) -> None:
    print_table(
        "The peak over the floor / milliseconds a step in the second half of the run.",
        (
            {"Trace": trace, "Floor, MiB": f"{baseline(row)['floor_mib']:.0f}"}
            | {name: f"{over_floor(f):.2f} / {f['ms']}" for name, f in row.items()}
            for trace, row in results.items()
        ),
    )
    rows = list(results.values())
    if TENURE.name not in rows[0]:
        return
    ours = {trace: {TENURE.name: row[TENURE.name]} for trace, row in results.items()}
    print_figures("The second half, and the floor of the last three quarters.", ours, LATE)
    print_table(
        "Peaks and faults are the worst of the traces, and time is their average.",
        (
            {
                "Contender": name,
                "Peak over floor": f"{max(over_floor(row[name]).median for row in rows):.2f}",
                "Faults a step": f"{max(row[name]['faults'].median for row in rows):.1f}",
                "Time over unrestricted": average(
                    r[name]["ms"] / r[TENURE.name]["ms"] for r in rows
                ),
            }
            for name in rows[0]
            if name.startswith(TENURE.name)
        ),
    )
    missed = [f"{trace}: {m}" for trace, row in results.items() for m in missed_targets(row)]
    print("\nMissed:", "; ".join(missed) or "nothing")


if __name__ == "__main__":
    if not TRACES:
        raise SystemExit(f"{SOURCE} holds no .csv trace; set TRACES to a trace or a folder of them")
    compared = ["ms", "peak_mib", "late_peak_mib", "faults"]
    Benchmark(__doc__, dict.fromkeys(TRACES, CONTENDERS), compared).run(measure, report)
