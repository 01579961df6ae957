"""On the stand-in driver in the folder TENURE_STAND_IN or, without that, on a real GPU.

The most important tests come first, because time on a GPU may be short.
"""

import shutil
from pathlib import Path

import pytest

import tenure
import torch
from support import DRIVER, SCRIPTS, STAND_IN, python, run_code

needs_a_driver = pytest.mark.skipif(not (STAND_IN or tenure.gpu_count()), reason="needs a GPU")
needs_cuda = pytest.mark.skipif(torch.version.cuda is None, reason="needs PyTorch's build for GPUs")
needs_kernels = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

# An installed toolkit would hide a header that PyPI's packages lack.
WITHOUT_TOOLKIT = DRIVER | ({"CUDA_HOME": "/no/toolkit"} if STAND_IN else {})
JOBS = WITHOUT_TOOLKIT | {"HF_HUB_OFFLINE": 1, "USE_HUB_KERNELS": 0}
if STAND_IN:
    JOBS["TORCH_CUDNN_V8_API_DISABLED"] = 1  # it has only cuDNN's older interface
STRICT = ("-W", "error::RuntimeWarning")


@needs_a_driver
@needs_cuda
def test_pytorch_takes_its_cuda_tensors_from_the_workspace():
    python(*STRICT, SCRIPTS / "cuda_tensors.py", **WITHOUT_TOOLKIT)


@needs_kernels
def test_kernels_on_two_streams_give_the_losses_of_stock_pytorch():
    script = SCRIPTS / "cuda_kernels.py"
    assert python(script, "tenure").stdout == python(script).stdout


@needs_a_driver
@needs_cuda
def test_nccl_ddp_fsdp_trainer_and_cudnn_run_their_first_steps():
    served = python(SCRIPTS / "cuda_jobs.py", "tenure", **JOBS).stdout
    assert len(served.splitlines()) == 7
    if not STAND_IN:  # where the losses mean nothing
        assert served == python(SCRIPTS / "cuda_jobs.py", "stock", **JOBS).stdout


@needs_a_driver
@needs_cuda
def test_pytorchs_statistics_are_those_of_its_own_allocator():
    served, stock = (
        python(SCRIPTS / "cuda_statistics.py", allocator, **WITHOUT_TOOLKIT).stdout
        for allocator in ("tenure", "stock")
    )
    assert served == stock
    assert f"'requested_bytes.all.peak': {1001 + (141 << 20)}" in served


@needs_a_driver
@needs_cuda
def test_without_its_shim_it_serves_and_warns_until_that_is_built_ahead(tmp_path):
    shutil.copytree(Path(tenure.__file__).parent, tmp_path / "tenure")
    image = WITHOUT_TOOLKIT | {"PYTHONPATH": tmp_path, "XDG_CACHE_HOME": tmp_path / "cache"}
    without_compiler = image | {"CXX": "/no/such/compiler"}
    python("-m", "tenure.build_shim", **image)
    python(*STRICT, SCRIPTS / "cuda_tensors.py", **without_compiler)

    next(tmp_path.glob("tenure/shim-cuda-*")).unlink()
    warning = python(SCRIPTS / "cuda_tensors.py", **without_compiler).stderr
    assert "python -m tenure.build_shim" in warning
    assert "NCCL will not work" in warning

    next(tmp_path.glob("tenure/shim-*")).unlink()
    code = """
        import pytest, tenure, torch
        tenure.serve_cuda(tenure.Workspace(context=tenure.Context("gpu"), limit_bytes="4MiB"))
        assert torch.ones(4).cuda().tolist() == [1] * 4
        with pytest.raises(RuntimeError, match="^CUDA out of memory"):
            torch.empty(1 << 30, device="cuda")
    """
    run_code(code, **without_compiler)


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
            block = allocate(1, 0, None)
            cuda.cuMemsetD8Async(P(block), 1, c_size_t(1), side)
            record(block, side)
            free(block, 1, 0, None)
            block = allocate(1, 0, None)
            cuda.cuMemsetD8Async(P(block), 2, c_size_t(1), None)
            cuda.cuStreamSynchronize(None)
            cuda.cuStreamSynchronize(side)
            cuda.cuMemcpyAsync(byref(seen), P(block), c_size_t(1), None)
            cuda.cuStreamSynchronize(None)
            return seen.value

        assert ws.context.with_scope(run) == 2
    """
    run_code(code, **DRIVER)


def test_what_is_missing_is_named():
    with pytest.raises(ValueError, match=r"context=tenure\.Context"):
        tenure.serve_cuda(tenure.Workspace())
    with pytest.raises(OSError, match=r"gpu\(99\).*use a cpu context"):
        tenure.gpu_info(99)
    with pytest.raises((RuntimeError, OSError), match=r"has no CUDA|gpu\(99\)"):
        tenure.serve_cuda(tenure.Workspace(context=tenure.Context("gpu", 99)))
