"""One contender of gpu_prefetch.py: gpu_streams.py [workspace]"""

import contextlib
import sys
import time

import tenure
import torch
from harness.worker import Sample, report

WARM_STEPS, TIMED_STEPS = 10, 40
BATCH_BYTES, WIDTH, LAYERS = 256 << 20, 8192, 8


def measure(mode: str = "") -> Sample:
    workspace = tenure.Workspace(context=tenure.Context("gpu"))
    if is_ours := mode == "workspace":
        tenure.serve_cuda(workspace)
    on_host = torch.zeros(BATCH_BYTES, dtype=torch.uint8, pin_memory=True)
    weights = torch.randn(WIDTH, WIDTH, dtype=torch.bfloat16, device="cuda") / WIDTH**0.5
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()

    def step(copies: bool, computes: bool) -> None:
        """The default stream waits for this step's batch, while the next step's can be copied."""
        if copies:
            with torch.cuda.stream(side):
                batch = on_host.to("cuda", non_blocking=True)
            main.wait_stream(side)
            batch.record_stream(main)
        activations = weights
        for _ in range(LAYERS if computes else 0):
            activations = activations @ weights

    def milliseconds(copies: bool, computes: bool) -> float:
        for i in range(WARM_STEPS + TIMED_STEPS):
            if i == WARM_STEPS:
                torch.cuda.synchronize()
                start = time.perf_counter()
            with workspace if is_ours else contextlib.nullcontext():
                step(copies, computes)
        torch.cuda.synchronize()
        return 1000 * (time.perf_counter() - start) / TIMED_STEPS

    copying = milliseconds(copies=True, computes=False)
    computing = milliseconds(copies=False, computes=True)
    both = milliseconds(copies=True, computes=True)
    return {
        "copy_ms": copying,
        "kernels_ms": computing,
        "ms": both,
        "overlap": (copying + computing - both) / min(copying, computing),
        "reserved_mib": torch.cuda.max_memory_reserved() / 2**20,
    }


if __name__ == "__main__":
    report(measure(*sys.argv[1:]))
