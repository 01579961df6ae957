"""Prints what PyTorch's own calls say of some tensors, which must not depend on who serves them.

Usage: cuda_statistics.py tenure|stock
"""

import os
import sys

import tenure
import torch

MIB = 1 << 20
ws = tenure.Workspace(context=tenure.Context("gpu"), limit_bytes="2GiB")
if is_served := sys.argv[1] == "tenure":
    tenure.serve_cuda(ws)
interfaces = [torch.cuda]
if hasattr(getattr(torch, "accelerator", None), "memory_stats"):
    interfaces.append(torch.accelerator)


def block(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def show(interface):
    stats = interface.memory_stats()
    names = ("allocation.", "allocated_bytes.", "requested_bytes.")
    print({key: value for key, value in stats.items() if key.startswith(names)})
    print(interface.memory_allocated(), interface.max_memory_allocated())
    if is_served:
        assert interface.memory_reserved() == ws.stats().resident_bytes
        assert stats["num_device_alloc"] - stats["num_device_free"] == stats["segment.all.current"]


for interface in interfaces:
    assert interface.memory_allocated() == 0
    kept = [block(size) for size in (0, 1, 1000, MIB, 40 * MIB)]
    block(100 * MIB)
    show(interface)
    peak = interface.max_memory_reserved()
    assert peak >= 141 * MIB
    interface.empty_cache()
    assert interface.memory_reserved() <= peak - 100 * MIB
    assert interface.max_memory_reserved() == peak
    interface.reset_peak_memory_stats()
    assert interface.max_memory_reserved() == interface.memory_reserved()
    show(interface)
    del kept
    interface.empty_cache()
    interface.reset_accumulated_memory_stats()
    show(interface)
    assert interface.memory_reserved() == 0

assert "Allocated memory" in torch.cuda.memory_summary()
assert torch.cuda.device_count() == 1 or torch.cuda.memory_allocated(1) == 0

if is_served:
    try:
        block(3 << 30)
    except torch.OutOfMemoryError:
        block(64 * MIB)
    assert torch.cuda.memory_stats()["num_ooms"] == 1
    assert torch.cuda.get_per_process_memory_fraction() == (2 << 30) / torch.cuda.mem_get_info()[1]

    # This is how a DataLoader starts its workers.
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)
    assert torch.cuda.memory_reserved() == 64 * MIB

    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True
    ) as profile:
        kept = block(MIB)
    assert sum(event.self_device_memory_usage for event in profile.key_averages()) == MIB
