"""Has PyTorch's own allocator write a memory snapshot, and prints its statistics as JSON.

Usage: cuda_snapshots.py PATH OPTIONS, where OPTIONS is JSON for _record_memory_history.
It trains a model that leaks on the second GPU, which then runs out of memory.
"""

import json
import sys

import torch
from torch import nn

path, options = sys.argv[1], json.loads(sys.argv[2])
torch.cuda.memory._record_memory_history(**options)
other = torch.empty(64 << 20, dtype=torch.uint8, device="cuda:0")
torch.cuda.set_device(1)
net = nn.Linear(16, 64).cuda()
optimizer, kept = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9), []
for _ in range(8):
    optimizer.zero_grad()
    loss = net(torch.empty(32, 16, device="cuda")).sum()
    loss.backward()
    optimizer.step()
    kept.append(torch.empty(300_001, dtype=torch.uint8, device="cuda"))
torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
torch.cuda.empty_cache()
try:
    torch.empty(1 << 40, dtype=torch.uint8, device="cuda")
except torch.OutOfMemoryError:
    statistics = torch.cuda.memory_stats() | {"free": torch.cuda.mem_get_info()[0]}
kept.pop()
torch.cuda.memory._dump_snapshot(path)
print(json.dumps(statistics))
