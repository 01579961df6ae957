"""One contender of gpu.py: gpu_training.py fixed|varying [workspace]"""

import contextlib
import ctypes
import random
import sys
import time

import torch.nn.functional as F

import tenure
import torch
from gpu import IS_STAND_IN
from harness.worker import Sample, report
from torch import nn

WARM_STEPS = TIMED_STEPS = 30
BATCH, LONGEST, WIDTH, LAYERS, VOCABULARY = 16, 1024, 768, 12, 32768


def make_model() -> nn.Module:
    layers = (
        nn.TransformerEncoderLayer(WIDTH, WIDTH // 64, 4 * WIDTH, 0, "gelu", batch_first=True)
        for _ in range(LAYERS)
    )
    return nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), *layers, nn.Linear(WIDTH, VOCABULARY))


def measure(lengths: str, mode: str = "") -> Sample:
    if IS_STAND_IN:
        ctypes.CDLL(None).stand_in_set_device_bytes(ctypes.c_size_t(80 << 30))
    workspace = tenure.Workspace(context=tenure.Context("gpu"))
    if is_ours := mode == "workspace":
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
        "result": None if IS_STAND_IN else hash(tuple(losses.tolist())),
    }


if __name__ == "__main__":
    report(measure(*sys.argv[1:]))
