"""Ordinary PyTorch and NumPy code, to be run with and without a cap. Each case prints a digest."""

import copy
import faulthandler
import os
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
from torch_exit import exit_without_finalizing

import torch

FLOATS = 6 << 20


def digest(*tensors):
    crc = 0
    for tensor in tensors:
        crc = zlib.crc32(tensor.detach().contiguous().view(torch.uint8).numpy(), crc)
    return crc


def cold(floats=FLOATS):
    """A tensor that has been crowded out by others."""
    tensor = torch.arange(floats, dtype=torch.float32)
    crowd = [torch.ones(FLOATS) for _ in range(12)]
    del crowd
    return tensor


def checkpoints(folder):
    from safetensors.torch import load_file, save_file

    torch.save(cold(12 * FLOATS), folder / "zip")
    torch.save(cold(), folder / "legacy", _use_new_zipfile_serialization=False)
    save_file({"a": cold()}, folder / "safe")
    np.save(folder / "array.npy", cold().numpy())
    mapped = torch.load(folder / "zip", mmap=True)
    mapped[::1000] += 1
    return digest(
        mapped,
        torch.load(folder / "legacy", weights_only=False),
        load_file(folder / "safe")["a"],
        torch.from_numpy(np.load(folder / "array.npy")),
    )


def workers(_):
    faulthandler.enable()
    rows = torch.utils.data.TensorDataset(cold().view(96, -1))
    loader = torch.utils.data.DataLoader(rows, batch_size=8, num_workers=2)
    return digest(cold().share_memory_(), *(batch for _ in range(2) for (batch,) in loader))


def scattered(_):
    table = cold(10 * FLOATS).view(-1, 1024)
    return digest(table[torch.randint(len(table), (300,))], table[:, :8].t())


def make_model():
    layers = [torch.nn.Linear(width, 3000 - width) for width in [2000, 1000] * 5]
    return torch.nn.Sequential(*(part for layer in layers for part in (layer, torch.nn.GELU())))


def train(model, **form):
    optimizer = torch.optim.AdamW(model.parameters(), **form)
    for rows in (40, 31, 57):
        model(torch.randn(rows, 2000)).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    return digest(*model.parameters())


def training(_):
    model = make_model()
    return train(copy.deepcopy(model)), train(model, fused=True)


def ranks(_):
    rank = int(os.environ["RANK"])
    torch.distributed.init_process_group(
        "gloo", f"file://{os.environ['RENDEZVOUS']}", rank=rank, world_size=2
    )
    torch.manual_seed(rank)
    result = train(torch.nn.parallel.DistributedDataParallel(make_model()))
    torch.distributed.destroy_process_group()
    return result


torch.manual_seed(0)
torch.set_num_threads(1 if "RANK" in os.environ else 2)
with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
    sys.stdout.write(f"{globals()[sys.argv[1]](Path(name))}\n")
if "RANK" in os.environ:
    sys.stderr.write(Path("/proc/self/io").read_text())  # a rank prints no summary
    exit_without_finalizing()
