"""The shim that makes Tenure PyTorch's CPU allocator."""

import ctypes
import functools
import warnings
from typing import Any

from tenure._shim_build import C10, PACKAGE, SOURCES, Shim, ShimError

SHIM = Shim("shim", SOURCES, libraries=(C10, PACKAGE / "libtenure.so"))

_is_given_up = False
_has_warned = False


@functools.cache
def load() -> ctypes.PyDLL:
    return SHIM.load()


def install() -> bool:
    """Raises ShimError, but returns False once `install_during_import` has given up."""
    if _is_given_up:
        return False
    install_allocator = load().tenure_install_torch_allocator
    install_allocator.restype = ctypes.c_bool
    if not install_allocator():
        raise ShimError(
            "another library has replaced PyTorch's CPU allocator, and Tenure cannot take its "
            "place; use only one of them"
        )
    _serve_storages()
    return True


@functools.cache
def _serve_storages() -> None:
    """A storage that is made directly, as by `deepcopy`, would ignore the installed allocator."""
    import torch

    find_allocator = load().tenure_torch_allocator
    find_allocator.restype = ctypes.c_void_p
    storage: Any = torch.UntypedStorage
    stock, allocator = storage.__new__, find_allocator()

    def make(cls: type, *args: object, **options: Any) -> object:
        if options.keys() <= {"device"} and str(options.get("device")) in ("None", "cpu"):
            options = {"allocator": allocator}
        return stock(cls, *args, **options)

    storage.__new__ = staticmethod(make)


def install_during_import() -> None:
    """An error would make the import fail, and a process cannot import PyTorch a second time."""
    global _is_given_up
    try:
        install()
    except ShimError as error:
        _is_given_up = True
        warn_once(
            "Tenure does not serve PyTorch's CPU tensors in this process, so no limit, budget or "
            f"report covers them: {error}"
        )


def warn_once(message: str) -> None:
    """It goes around the filters of warnings, which could hide it or turn it into an error."""
    global _has_warned
    if not _has_warned:
        _has_warned = True
        warnings.showwarning(RuntimeWarning(message), RuntimeWarning, __file__, 0, line="")
