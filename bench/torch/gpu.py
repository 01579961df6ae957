"""Trains a transformer on a GPU under Tenure and under PyTorch's three CUDA allocators.

Each run is a fresh process, because a process has one allocator. On the stand-in driver no kernel
runs, so there only memory and the driver's calls are compared.
"""

import argparse
import contextlib
import ctypes
import json
import os
import random
import subprocess
import sys
import time
from statistics import median

import torch.nn.functional as F

import tenure
import torch
from rounds import Figures, print_row
from torch import nn

ALLOCATORS = {
    "caching": "",
    "expandable_segments": "expandable_segments:True",
    "cudaMallocAsync": "backend:cudaMallocAsync",
    "tenure": "",
}
PEERS = ("caching", "expandable_segments")
LENGTHS = ("fixed", "varying")
WARM_STEPS = TIMED_STEPS = 30
BATCH, LONGEST, WIDTH, LAYERS, VOCABULARY = 16, 1024, 768, 12, 32768
IS_STAND_IN = hasattr(ctypes.CDLL(None), "stand_in_calls")


def make_model() -> nn.Module:
    layers = (
        nn.TransformerEncoderLayer(WIDTH, WIDTH // 64, 4 * WIDTH, 0, "gelu", batch_first=True)
        for _ in range(LAYERS)
    )
    return nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), *layers, nn.Linear(WIDTH, VOCABULARY))


def measure(allocator: str, lengths: str) -> Figures:
    if IS_STAND_IN:
        ctypes.CDLL(None).stand_in_set_device_bytes(ctypes.c_size_t(80 << 30))
    workspace = tenure.Workspace(context=tenure.Context("gpu"))
    if is_ours := allocator == "tenure":
        tenure.serve_cuda(workspace)
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.manual_seed(0)
    model, tokens = make_model().cuda(), torch.randint(VOCABULARY, (BATCH, LONGEST)).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    losses = torch.zeros(WARM_STEPS + TIMED_STEPS).cuda()

    def step(i: int) -> None:
        # The longest comes first, so that no allocator has to grow while it is timed.
        is_longest = lengths == "fixed" or i < 2
        batch = tokens[:, : LONGEST if is_longest else random.Random(i).randint(64, LONGEST)]
        with torch.autocast("cuda", torch.bfloat16):
            loss = F.cross_entropy(model(batch).flatten(0, 1), batch.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses[i] = loss.detach()

    for i in range(WARM_STEPS + TIMED_STEPS):
        if i == WARM_STEPS:
            torch.cuda.synchronize()
            warm, moved = torch.cuda.memory_stats(), workspace.stats().pages_moved
            start = time.perf_counter()
        with workspace if is_ours else contextlib.nullcontext():
            step(i)
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start

    stats = torch.cuda.memory_stats()
    free, total = torch.cuda.mem_get_info()
    return {
        "ms": 1000 * seconds / TIMED_STEPS,
        "live_mib": workspace.stats().peak_live_bytes / 2**20,
        "reserved_mib": torch.cuda.max_memory_reserved() / 2**20,
        "driver_mib": (total - free) / 2**20,
        "allocations": stats["num_device_alloc"] - warm["num_device_alloc"],
        "waits": stats["num_sync_all_streams"] - warm["num_sync_all_streams"],
        "moved_mib": 2 * (workspace.stats().pages_moved - moved),
        "losses": hash(tuple(losses.tolist())),
    }


def run(allocator: str, lengths: str) -> Figures:
    settings = {
        "PYTORCH_CUDA_ALLOC_CONF": ALLOCATORS[allocator],
        "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
    }
    if IS_STAND_IN:
        settings["TORCH_CUDA_EXPANDABLE_SEGMENTS_IPC"] = "0"  # which would need NVML
    command = [sys.executable, __file__, "--measure", allocator, lengths]
    return dict(json.loads(subprocess.check_output(command, env=os.environ | settings)))


def compare(lengths: str, rounds: int) -> None:
    allocators = ["tenure", *PEERS, *([] if IS_STAND_IN else ["cudaMallocAsync"])]
    columns = {
        **({} if IS_STAND_IN else {"Step, ms": "ms"}),
        "Reserved, MiB": "reserved_mib",
        "Used at the end by the driver's count, MiB": "driver_mib",
        "Driver allocations once warm": "allocations",
        "Waits for the device once warm": "waits",
        "Moved once warm, MiB": "moved_mib",
    }
    print(f"\nWith {lengths} lengths\n")
    print_row(["", *columns, "Reserved / live"])
    print_row(["---"] * (len(columns) + 2))
    runs: dict[str, list[Figures]] = {allocator: [] for allocator in allocators}
    for round_ in range(rounds):
        for allocator in allocators[:: -1 if round_ % 2 else 1]:
            runs[allocator].append(figures := run(allocator, lengths))
            ratio = figures["reserved_mib"] / runs["tenure"][0]["live_mib"]
            print_row(
                [allocator, *(f"{figures[key]:.5g}" for key in columns.values()), f"{ratio:.3f}"]
            )
    judge(lengths, runs)


def judge(lengths: str, runs: dict[str, list[Figures]]) -> None:
    def ours(key: str) -> float:
        return median(figures[key] for figures in runs["tenure"])

    def best_peers(key: str) -> float:
        return min(median(figures[key] for figures in runs[peer]) for peer in PEERS)

    targets = {}
    if lengths == "fixed":
        targets["reserved within 1.02 times live"] = ours("reserved_mib") <= 1.02 * ours("live_mib")
    else:
        targets["reserved below both peers"] = ours("reserved_mib") < best_peers("reserved_mib")
    if not IS_STAND_IN:
        targets["a step within 1% of the faster peer"] = ours("ms") <= 1.01 * best_peers("ms")
    print(f"\n{ours('live_mib'):.0f} MiB are live at the peak")
    for target, is_met in targets.items():
        print("Met:" if is_met else "Missed:", target)
    losses = {figures["losses"] for taken in runs.values() for figures in taken}
    if not IS_STAND_IN and len(losses) > 1:
        raise SystemExit("the losses differ between runs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1, help="targets go by medians over these")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(*options.measure)))
        return
    for lengths in LENGTHS:
        compare(lengths, options.rounds)


if __name__ == "__main__":
    main()
