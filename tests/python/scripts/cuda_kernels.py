"""Trains with batches that a second stream prepares, and prints the losses: [tenure]"""

import contextlib
import os
import sys

import tenure
import torch
from torch import nn

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
cycle = contextlib.nullcontext()
if sys.argv[1:] == ["tenure"]:
    cycle = tenure.Workspace(context=tenure.Context("gpu"))
    tenure.serve_cuda(cycle)

torch.use_deterministic_algorithms(True)
torch.manual_seed(0)
model = nn.Sequential(*(layer for _ in range(6) for layer in (nn.Linear(1024, 1024), nn.GELU())))
optimizer = torch.optim.AdamW(model.cuda().parameters())
main, side = torch.cuda.current_stream(), torch.cuda.Stream()
losses = []
for step in range(40):
    with cycle:
        with torch.cuda.stream(side):
            batch = torch.randn(2048 + 512 * (step % 5), 1024, device="cuda").sin()
        main.wait_stream(side)
        batch.record_stream(main)
        torch.cuda._sleep(20_000_000)  # so that the side stream gets far ahead
        loss = (model(batch) - batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
        del batch, loss

print(torch.stack(losses).tolist())
assert isinstance(cycle, contextlib.nullcontext) or cycle.stats().peak_live_bytes > 1 << 27
