"""Under torchrun, trains with and without a workspace and compares the weights."""

import contextlib

import torch.distributed as dist
from torch_exit import exit_without_finalizing

import tenure
import torch
from torch import nn


def train(cycle):
    torch.manual_seed(0)
    layers = [nn.Linear(256, 512), nn.BatchNorm1d(512), nn.ReLU(), nn.Linear(512, 256)]
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers), bucket_cap_mb=0.2)
    optimizer = torch.optim.AdamW(model.parameters())
    torch.manual_seed(dist.get_rank())
    totals, pending = [], None
    for _ in range(25):
        with cycle:
            output = model(torch.randn(128, 256))
            output.square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
            # This collective holds its tensor until the next step, and may free it on its thread.
            if pending:
                totals.append(pending.wait()[0].sum())
            pending = dist.all_reduce(output.detach() * 2, async_op=True).get_future()
    pending.wait()
    return [*totals, *model.state_dict().values()]


dist.init_process_group("gloo")
workspace = tenure.Workspace()
torch.testing.assert_close(train(workspace), train(contextlib.nullcontext()), rtol=0, atol=0)
assert workspace.stats().peak_live_bytes > 2 << 20
print(f"rank {dist.get_rank()} is identical\n", end="", flush=True)
dist.barrier()
dist.destroy_process_group()
exit_without_finalizing()
