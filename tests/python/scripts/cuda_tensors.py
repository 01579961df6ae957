"""PyTorch's CUDA tensors in a workspace, with copies alone, so that the stand-in can run it too."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import tenure
import torch

SIZE = 1 << 20
ws = tenure.Workspace(context=tenure.Context("gpu"), limit_bytes="1GiB")
tenure.serve_cuda(ws)
tenure.serve_cuda(ws)


def on_gpu(value):
    return torch.full([SIZE], float(value)).cuda()


def holds(tensor, value):
    return bool((tensor.cpu() == value).all())


def stall():
    if "Stand-in" not in tenure.gpu_info(0).name:
        torch.cuda._sleep(200_000_000)


# Any thread is served, inside a block or not, and CPU tensors are not.
with ws, ThreadPoolExecutor() as pool:
    ones = pool.submit(on_gpu, 1).result()
twos = on_gpu(2)
assert holds(ones, 1)
assert torch.empty(0, device="cuda").numel() == 0
assert ws.stats().live_bytes == 8 * SIZE

# A tensor that a late stream still reads is freed, and its place is kept until then.
side = torch.cuda.Stream()
with torch.cuda.stream(side):
    seen = torch.empty(SIZE, device="cuda")
    stall()
    seen.copy_(ones)
ones.record_stream(side)
address = ones.data_ptr()
del ones
successor = torch.empty(SIZE, device="cuda").copy_(twos)
assert holds(successor, 2)
side.synchronize()
assert holds(seen, 1)
assert torch.empty(SIZE, device="cuda").data_ptr() == address

# An Array is shared without a copy, with the consumer's stream.
with ws:
    array = tenure.Array.zeros([SIZE], tenure.DataType.FLOAT32)
with torch.cuda.stream(side):
    shared = torch.from_dlpack(array)
    assert shared.is_cuda
    assert holds(shared, 0)

# The batch-size finders of accelerate and Lightning look for the first words.
with pytest.raises(torch.OutOfMemoryError, match=r"^CUDA out of memory\. .*limit_bytes"):
    torch.empty(1 << 30, device="cuda")
with pytest.raises(RuntimeError, match="CUDA graphs"):
    torch._C._cuda_beginAllocateToPool(0, (0, 1))
with pytest.raises(RuntimeError, match="CUDA graphs"):
    torch.cuda.MemPool()
with pytest.raises(RuntimeError, match="CUDA graphs"), torch.cuda.graph(torch.cuda.CUDAGraph()):
    pass
assert torch.cuda.current_stream() == torch.cuda.default_stream()
torch.randn(1, device="cuda")  # which fails if a capture was left half begun
with pytest.raises(RuntimeError, match="limit_bytes"):
    torch.cuda.set_per_process_memory_fraction(0.5)
for nothing in [torch.cuda.caching_allocator_alloc(0) for _ in range(2)]:
    torch.cuda.caching_allocator_delete(nothing)
with pytest.raises(RuntimeError, match="once"):
    tenure.serve_cuda(tenure.Workspace(context=ws.context))
if tenure.gpu_count() > 1:
    with pytest.raises(RuntimeError, match="one process for each GPU"):
        torch.empty(1, device="cuda:1")

del twos, seen, successor, shared, array
torch.cuda.empty_cache()
assert ws.stats().resident_bytes == 0
kept_until_exit = on_gpu(3)
