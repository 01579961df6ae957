"""On the stand-in driver in the folder TENURE_STAND_IN or, without that, on a real GPU."""

import pytest
import torch

import tenure
from support import DRIVER, SCRIPTS, STAND_IN, python, run_code

needs_a_driver = pytest.mark.skipif(not (STAND_IN or tenure.gpu_count()), reason="needs a GPU")


@needs_a_driver
def test_arrays_live_on_a_gpu_and_say_so_to_dlpack(monkeypatch):
    code = """
        import numpy, pytest, support, tenure
        gpu = tenure.Context("gpu")
        assert tenure.gpu_count() > 0 and tenure.gpu_info(0).total_bytes > 0
        with tenure.Workspace(context=gpu) as ws:
            array = tenure.Array.from_dlpack(numpy.arange(500.0)).to(gpu)
        assert (array.is_attached, array.__dlpack_device__()) == (True, (2, 0))
        assert numpy.from_dlpack(array.to(tenure.Context())).tolist() == list(range(500))
        assert numpy.from_dlpack(array, device="cpu", copy=True)[7] == 7
        for options in ({}, {"copy": True}, {"dl_device": (1, 0)}):
            capsule = array.__dlpack__(max_version=(1, 0), **options)
            assert support.is_flagged_as_a_copy(capsule) == bool(options)
            del capsule
        for stream in (None, 1, -1):
            assert "dltensor" in repr(array.__dlpack__(stream=stream))
        for stream in (0, 2):
            with pytest.raises(ValueError, match="default"):
                array.__dlpack__(stream=stream)
        del array
        tenure.empty_cache(gpu)
        assert ws.stats().resident_bytes == 0
    """
    monkeypatch.chdir(SCRIPTS.parent)  # for `support`
    run_code(code, **DRIVER)


@needs_a_driver
def test_the_functions_for_pytorch_order_a_recorded_stream():
    """Calls them as CUDAPluggableAllocator does, so that it needs no CUDA build of PyTorch."""
    code = """
        from ctypes import CDLL, CFUNCTYPE, byref, c_int, c_size_t, c_uint8, c_void_p as P
        import tenure
        ws = tenure.Workspace(context=tenure.Context("gpu"))
        functions = tenure._core.cuda_functions(ws, 0)
        allocate = CFUNCTYPE(P, c_size_t, c_int, P)(functions["allocate"])
        free = CFUNCTYPE(None, P, c_size_t, c_int, P)(functions["free"])
        record = CFUNCTYPE(None, P, P)(functions["record_stream"])

        def run():
            cuda, side, seen = CDLL("libcuda.so.1"), P(), c_uint8()
            cuda.cuStreamCreate(byref(side), 1)
            free(allocate(1, 0, side), 1, 0, side)
            block = allocate(1, 0, None)
            cuda.cuMemsetD8Async(P(block), 1, c_size_t(1), side)
            record(block, side)
            free(block, 1, 0, None)
            assert allocate(1, 0, None) == block
            cuda.cuMemsetD8Async(P(block), 2, c_size_t(1), None)
            cuda.cuStreamSynchronize(None)
            cuda.cuStreamSynchronize(side)
            cuda.cuMemcpyAsync(byref(seen), P(block), c_size_t(1), None)
            cuda.cuStreamSynchronize(None)
            return seen.value

        assert ws.context.with_scope(run) == 2
    """
    run_code(code, **DRIVER)


@needs_a_driver
@pytest.mark.skipif(torch.version.cuda is None, reason="needs PyTorch's build for GPUs")
def test_pytorch_takes_its_cuda_tensors_from_the_workspace():
    python(SCRIPTS / "cuda_tensors.py", **DRIVER)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_kernels_on_two_streams_give_the_losses_of_stock_pytorch():
    script = SCRIPTS / "cuda_kernels.py"
    assert python(script, "tenure").stdout == python(script).stdout


def test_what_is_missing_is_named():
    with pytest.raises(ValueError, match=r"context=tenure\.Context"):
        tenure.serve_cuda(tenure.Workspace())
    with pytest.raises(OSError, match=r"gpu\(99\).*use a cpu context"):
        tenure.gpu_info(99)
    with pytest.raises((RuntimeError, OSError), match=r"has no CUDA|gpu\(99\)"):
        tenure.serve_cuda(tenure.Workspace(context=tenure.Context("gpu", 99)))
