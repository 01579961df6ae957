"""Keeps a tensor's data and layout in the shim, where the data can be paged to disk.

Nothing is copied. A keeper just does not hold the storage, and the shim stashes the block when the
last tensor on that storage goes.
"""

import ctypes
import functools
from collections.abc import Callable

import torch
from tenure import _torch_shim
from tenure._dynamo import never_compiled

_OUT_OF_MEMORY = 1  # a tenure_status
_NOT_KEPT, _IN_RAM, _PAGED = range(3)
_IMPL, _OBJECT = ctypes.c_void_p, ctypes.py_object
_shim = _torch_shim.load()
# Keeping holds the GIL, to be one call at a time. Restoring may wait for the disk, and lets it go.
_keep = ctypes.PYFUNCTYPE(ctypes.c_int, _IMPL, _IMPL)(("tenure_keep", _shim))
_keep_dropped = ctypes.PYFUNCTYPE(None, _IMPL, _IMPL, _OBJECT, _OBJECT)(
    ("tenure_keep_dropped", _shim)
)
_restore = ctypes.CFUNCTYPE(ctypes.c_int, _IMPL, _IMPL)(("tenure_restore", _shim))
_restore_error = ctypes.PYFUNCTYPE(ctypes.c_char_p)(("tenure_restore_error", _shim))


class Keeper:
    """Holds neither the tensor nor its place in the graph, but shares its version counter."""

    @never_compiled
    def __init__(self) -> None:
        self._in_shim = torch.UntypedStorage(0, device="cpu")
        self._alias: torch.Tensor | None = None  # for a tensor that the shim cannot keep

    @never_compiled
    def keep(self, tensor: torch.Tensor) -> bool:
        """Keeps the tensor as it is now, and returns whether it can be paged."""
        # A tracer follows tensors through operators alone, so it must see the alias being made.
        is_traced = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None
        how: int = _NOT_KEPT if is_traced else _keep(tensor._cdata, self._in_shim._cdata)
        self._alias = tensor.detach() if how == _NOT_KEPT else None
        return how == _PAGED

    @never_compiled
    def callback_to_keep(self, tensor: torch.Tensor) -> Callable[[object], object]:
        """For a weak reference to the tensor, to keep it as it is when it is dropped.

        It runs no Python code, in which Ctrl-C would be swallowed.
        """
        return functools.partial(_keep_dropped, tensor._cdata, self._in_shim._cdata, self._in_shim)

    @never_compiled
    def restore(self) -> torch.Tensor:
        if self._alias is not None:
            return self._alias
        tensor = _blank_tensor()
        if status := _restore(self._in_shim._cdata, tensor._cdata):
            error = torch.OutOfMemoryError if status == _OUT_OF_MEMORY else RuntimeError
            raise error(_restore_error().decode(errors="replace"))
        return tensor


@never_compiled
def _blank_tensor() -> torch.Tensor:
    with torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch():
        return torch.empty(0, device="cpu")
