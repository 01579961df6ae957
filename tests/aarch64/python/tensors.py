"""Trains a small network, holds many tensors, drops them, and prints what it saw as JSON."""

import ctypes
import hashlib
import json
import sys
import time
from pathlib import Path

import torch

MIB = 1 << 20


def anonymous_mib():
    return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) / 1024


def digest_of_training():
    torch.manual_seed(0)
    layers = [torch.nn.Linear(96, 200), torch.nn.ReLU(), torch.nn.Linear(200, 10)]
    network = torch.nn.Sequential(*layers)
    for _ in range(3):
        network(torch.randn(100, 96)).square().mean().backward()
        with torch.no_grad():
            for weight in network.parameters():
                weight -= 0.1 * weight.grad
    weights = b"".join(weight.detach().numpy().tobytes() for weight in network.parameters())
    return hashlib.sha256(weights).hexdigest()


def error_of_an_impossible_tensor():
    try:
        torch.empty(1 << 60, dtype=torch.uint8)
    except RuntimeError as error:
        return str(error).splitlines()[0]
    return None


def values_under(fill):
    """Those of a tensor that nothing but the allocator has written to since it held ones."""
    libc10 = ctypes.CDLL(str(Path(torch.__file__).parent / "lib/libc10.so"))
    flag = ctypes.c_bool.in_dll(libc10, f"FLAGS_caffe2_cpu_allocator_do_{fill}_fill")
    torch.ones(20_000, dtype=torch.int32)
    flag.value = True
    tensor = torch.empty(20_000, dtype=torch.int32)
    flag.value = False
    return sorted(set(tensor.tolist()))


def main():
    results = {
        "training": digest_of_training(),
        "error": error_of_an_impossible_tensor(),
        "empty": torch.empty(0).data_ptr(),
        "misaligned": [size for size in range(1, 50_000, 997) if torch.empty(size).data_ptr() % 64],
        "zero_fill": values_under("zero"),
        "junk_fill": values_under("junk"),
    }
    before = anonymous_mib()
    count = int(sys.argv[1]) // 2
    tensors = [torch.full([2 * MIB // 8], index, dtype=torch.int64) for index in range(count)]
    results["sums"] = [int(tensor.sum()) for tensor in tensors]
    held = anonymous_mib()
    tensors.clear()
    deadline = time.monotonic() + 15
    while anonymous_mib() > before + 24 and time.monotonic() < deadline:
        time.sleep(0.2)
    print(json.dumps({"results": results, "held": held, "kept": anonymous_mib() - before}))


if __name__ == "__main__":
    main()
