"""The shim that makes Tenure PyTorch's CPU allocator."""

import ctypes
import functools

from tenure._shim_build import C10, PACKAGE, SOURCES, Shim, ShimError

SHIM = Shim("shim", SOURCES, libraries=(C10, PACKAGE / "libtenure.so"))


@functools.cache
def load() -> ctypes.PyDLL:
    return SHIM.load()


def install() -> None:
    install_allocator = load().tenure_install_torch_allocator
    install_allocator.restype = ctypes.c_bool
    if not install_allocator():
        raise ShimError(
            "another library has replaced PyTorch's CPU allocator, and Tenure cannot take its "
            "place; use only one of them"
        )
