"""Trains a transformer on a GPU under Tenure and under PyTorch's three CUDA allocators.

On the stand-in driver no kernel runs, so there only memory and the driver's calls are compared.
"""

import ctypes
from pathlib import Path

from harness.benchmark import Benchmark, Round
from harness.contenders import Contender, tenure_package
from harness.processes import Samples, one_by_one
from harness.series import Results, Row
from harness.tables import print_figures, print_grid, print_table

IS_STAND_IN = hasattr(ctypes.CDLL(None), "stand_in_calls")
PEERS = {"caching": "", "expandable_segments": "expandable_segments:True"}
SETTINGS = PEERS | ({} if IS_STAND_IN else {"cudaMallocAsync": "backend:cudaMallocAsync"})
CONTENDERS = [
    tenure_package("tenure", "workspace").with_variables(PYTORCH_CUDA_ALLOC_CONF=""),
    *(Contender(name).with_variables(PYTORCH_CUDA_ALLOC_CONF=s) for name, s in SETTINGS.items()),
]
COLUMNS = ({} if IS_STAND_IN else {"Step, ms": "{ms}"}) | {
    "In use by Tenure's count, MiB": "{live_mib:.0f}",
    "Reserved, MiB": "{reserved_mib:.0f}",
    "Used at the end by the driver's count, MiB": "{driver_mib:.0f}",
    "Driver allocations once warm": "{allocations}",
    "Waits for the device once warm": "{waits}",
    "Moved once warm, MiB": "{moved_mib:.0f}",
}


def measure(round_: Round) -> Samples:
    variables = {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
    if IS_STAND_IN:
        variables["TORCH_CUDA_EXPANDABLE_SEGMENTS_IPC"] = "0"  # which would need NVML
    contenders = [contender.with_variables(**variables) for contender in round_.contenders]
    samples = one_by_one(contenders, [Path(__file__).with_name("gpu_training.py"), round_.workload])
    live_mib = max(sample["live_mib"] for sample in samples.values())  # which only Tenure counts
    for sample in samples.values() if live_mib else ():
        sample["over_live"] = sample["reserved_mib"] / live_mib
    return samples


def targets(lengths: str, row: Row) -> dict[str, bool]:
    ours = {key: series.median for key, series in row["tenure"].items()}
    best = {key: min(row[peer][key].median for peer in PEERS) for key in ours}
    if lengths == "fixed":
        met = {"reserved within 1.02 times live": ours["reserved_mib"] <= 1.02 * ours["live_mib"]}
    else:
        met = {"reserved below both peers": ours["reserved_mib"] < best["reserved_mib"]}
    if not IS_STAND_IN:
        met["a step within 1% of the faster peer"] = ours["ms"] <= 1.01 * best["ms"]
    return met


def report(results: Results) -> None:
    print_figures("Each allocator's own figures.", results, COLUMNS)
    counted = {lengths: row for lengths, row in results.items() if "tenure" in row}
    print_grid("The most memory reserved, over the most in use.", counted, "{over_live:.3f}")
    print_table(
        "Targets.",
        (
            {"Lengths": lengths, "Target": target, "Verdict": "met" if is_met else "missed"}
            for lengths, row in results.items()
            if {"tenure", *PEERS} <= row.keys()
            for target, is_met in targets(lengths, row).items()
        ),
    )


if __name__ == "__main__":
    workloads = dict.fromkeys(["fixed", "varying"], CONTENDERS)
    Benchmark(__doc__, workloads, ["ms", "reserved_mib"]).run(measure, report)
