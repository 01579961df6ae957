"""Makes a workspace PyTorch's CUDA allocator."""

import contextlib
import ctypes
import warnings

from tenure._core import Workspace, cuda_functions, gpu_info, refuse_cuda_pool

_served: Workspace | None = None
_TOO_LATE = (
    "PyTorch has chosen its CUDA allocator already; call serve_cuda once, before the first CUDA "
    "tensor, stream or torch.cuda.set_device"
)


def serve_cuda(workspace: Workspace) -> None:
    """Serves all CUDA tensors of this process from `workspace`, for good.

    Call it once, before PyTorch first uses CUDA. `with workspace:` or `workspace.step()` then only
    marks the cycles.
    """
    global _served
    import torch
    from tenure import _cuda_shim
    from tenure._shim_build import ShimError

    if workspace.context.device_type != "gpu":
        raise ValueError(
            f"{workspace} is on {workspace.context}; make it with context=tenure.Context('gpu')"
        )
    if _served is workspace:
        return
    if _served is not None or torch.cuda.is_initialized():
        raise RuntimeError(_TOO_LATE)
    if torch.version.cuda is None:
        raise RuntimeError(f"PyTorch {torch.__version__} has no CUDA; install a build that has")
    gpu_info(workspace.context.device_id)  # raises if it is missing

    try:
        install = _cuda_shim.find().load().tenure_install_cuda_allocator
    except ShimError as error:
        warnings.warn(
            f"{error}\nTenure serves CUDA tensors without that shim, so PyTorch's memory "
            "statistics, cudnn.benchmark and, from PyTorch 2.15, NCCL will not work.",
            RuntimeWarning,
            stacklevel=2,
        )
        _install_without_shim(workspace)
    else:
        install.restype = ctypes.c_bool
        if not install(ctypes.c_void_p(cuda_functions(workspace, 0)["hooks"])):
            raise RuntimeError(_TOO_LATE)
    _served = workspace
    _refuse_graphs_early()


def _refuse_graphs_early() -> None:
    """The allocator refuses them too, but by then PyTorch has changed its stream and generators."""
    import torch

    def refuse(*arguments: object, **options: object) -> None:
        refuse_cuda_pool()

    entrances = {"graph": "__enter__", "CUDAGraph": "capture_begin", "MemPool": "__init__"}
    for name, method in entrances.items():
        if hasattr(torch.cuda, name):
            setattr(getattr(torch.cuda, name), method, refuse)


def _install_without_shim(workspace: Workspace) -> None:
    import torch
    from tenure import _torch_shim
    from tenure._shim_build import ShimError

    thrower = None  # without it, a full GPU raises a plain RuntimeError
    with contextlib.suppress(ShimError):
        thrower = ctypes.cast(_torch_shim.load().tenure_throw_out_of_memory, ctypes.c_void_p).value
    functions = cuda_functions(workspace, thrower or 0)
    # The public constructor cannot set these, and without them data would be corrupted.
    allocator = torch._C._cuda_customAllocator(functions["allocate"], functions["free"])
    allocator.set_record_stream_fn(functions["record_stream"])  # type: ignore[attr-defined]
    allocator.set_begin_allocate_to_pool(functions["begin_pool"])  # type: ignore[attr-defined]
    allocator.set_memory_fraction_fn(functions["set_fraction"])  # type: ignore[attr-defined]
    allocator.set_reset_fn(functions["empty_cache"])  # type: ignore[attr-defined]
    torch._C._cuda_changeCurrentAllocator(allocator)
