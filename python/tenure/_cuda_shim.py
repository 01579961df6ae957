"""The shim that gives PyTorch a whole CUDA allocator, with statistics."""

import importlib.util
import os
from pathlib import Path

import torch
from tenure._shim_build import C10, SOURCES, Shim, ShimError
from tenure._versions import is_at_least


def find() -> Shim:
    """Raises ShimError if this PyTorch can have none."""
    if not is_at_least("torch", (2, 5)):
        raise ShimError(
            f"PyTorch {torch.__version__} hides the class that Tenure's CUDA allocator extends; "
            "upgrade to 2.5 or later."
        )
    major = str(torch.version.cuda).split(".")[0]
    header_folders = (
        *_in_package("nvidia", f"cu{major}/include"),
        *_in_package("nvidia", "cuda_runtime/include"),  # before CUDA 13
        Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda") / "include",
        *_in_package("triton", "backends/nvidia/include"),  # for crt/, which NVIDIA's wheels lack
    )
    return Shim(
        "shim-cuda",
        SOURCES / "cuda",
        libraries=(C10, C10.with_name("libc10_cuda.so"), C10.with_name("libtorch_cuda.so")),
        header_folders=header_folders,
        remedy="If a header of CUDA's is missing, install triton or name a toolkit in CUDA_HOME. "
        "Otherwise install a C++20 compiler or name one in CXX.",
    )


def _in_package(package: str, folder: str) -> list[Path]:
    spec = importlib.util.find_spec(package)
    return [Path(root) / folder for root in (spec and spec.submodule_search_locations) or ()]
