"""Has PyTorch behave under Tenure's saved-tensor hooks as it does under none.

Importing this installs it. What was saved without those hooks is left to PyTorch.
"""

import functools
from typing import Any

from torch.autograd.function import BackwardCFunction

import torch
from tenure import _core
from tenure._dynamo import never_compiled
from tenure._saved_tensors import Saved, pack, unpack_originals

_autograd: Any = torch._C._autograd
_SavedTensor = _autograd.SavedTensor
_stock = dict(vars(_SavedTensor))
stock_disable_hooks = _autograd._saved_tensors_hooks_disable


def _giving_originals(attribute: Any) -> property:
    return property(functools.partial(unpack_originals, attribute.__get__))


def _patch_saved_attributes() -> None:
    """These are `ctx.saved_tensors` of a custom Function, and `grad_fn._saved_x` of an operator."""
    for name in ("saved_tensors", "saved_variables"):
        if attribute := vars(torch._C._FunctionBase).get(name):
            setattr(BackwardCFunction, name, _giving_originals(attribute))
    for node_class in vars(torch._C._functions).values():
        attributes = dict(vars(node_class)) if isinstance(node_class, type) else {}
        for name, attribute in attributes.items():
            if f"_raw{name}" in attributes:  # only a tensor has a raw form
                _core.set_on_builtin_class(node_class, name, _giving_originals(attribute))


@never_compiled
def _unpack(self: object) -> Any:
    """Checkpointing gets its inputs back through this."""
    return unpack_originals(_stock["unpack"], self)


@never_compiled
def _ours(raw: object) -> Saved | None:
    """What our hooks have packed in PyTorch's SavedTensor, if this version of it can tell."""
    packed = _stock["data"].__get__(raw) if "data" in _stock else None
    return packed if isinstance(packed, Saved) else None


@never_compiled
def _register_hooks(self: object, /, *hooks: Any) -> None:
    saved = _ours(self)
    if saved and saved.users_unpack is None and len(hooks) == 2 and all(map(callable, hooks)):
        saved.hand_over(*hooks)
        return
    try:
        _stock["register_hooks"](self, *hooks)
    except RuntimeError as error:
        if "data" in _stock or "already been set" not in str(error):
            raise
        raise RuntimeError(
            f"{error} If it was saved under a `ram_budget`, they are Tenure's, and PyTorch "
            f"{torch.__version__} has no way to replace them; upgrade PyTorch, or save it inside "
            "torch.autograd.graph.saved_tensors_hooks"
        ) from None


@never_compiled
def _data(self: object) -> Any:
    if (saved := _ours(self)) is None:
        return _stock["data"].__get__(self)
    return saved.tensor() if saved.users_unpack is None else saved.users_data


@never_compiled
def _unpack_hook(self: object) -> Any:
    saved = _ours(self)
    return _stock["unpack_hook"].__get__(self) if saved is None else saved.users_unpack


@never_compiled
def _disable_hooks(error_message: str, fail_if_non_empty: bool = True) -> None:
    """torch.func.grad and its kin refuse to start under hooks. Ours can simply rest meanwhile."""
    top = _autograd._top_saved_tensors_default_hooks(True)
    is_ours = top is not None and top[0] is pack
    stock_disable_hooks(error_message, fail_if_non_empty and not is_ours)


_patch_saved_attributes()
_SavedTensor.register_hooks = _register_hooks
if "unpack" in _stock:
    _SavedTensor.unpack = _unpack
if "data" in _stock:
    _SavedTensor.data = property(_data)
    _SavedTensor.unpack_hook = property(_unpack_hook)
_autograd._saved_tensors_hooks_disable = functools.wraps(stock_disable_hooks)(_disable_hooks)
