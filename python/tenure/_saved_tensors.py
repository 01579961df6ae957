"""Autograd's saved-tensor hooks, which let what waits for backward be paged to disk.

Without hooks, autograd holds the very tensor that was saved, unless that is an output of the node
which saves it. Of an output it holds an alias. These hooks give backward what that would give it,
but hold a tensor weakly if its data might be paged.
"""

import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

from torch.autograd.function import BackwardCFunction

import torch
from tenure._dynamo import never_compiled
from tenure._keeper import Keeper

_PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__
_next_node_number: Callable[[], int] = torch.autograd._get_sequence_nr  # type: ignore[attr-defined]


class _Original(weakref.ref[torch.Tensor]):
    """A weak reference with all that is needed to stand in for the tensor once it has been dropped.

    The nodes that save one tensor share one of these.
    """

    keeper: Keeper
    kind: type[torch.Tensor]
    stand_in: Callable[[], torch.Tensor | None] = type(None)

    @never_compiled
    def alive(self) -> torch.Tensor | None:
        """The tensor or else its stand-in, if either exists."""
        tensor = self()
        if tensor is None:
            tensor = self.stand_in()
        if tensor is not None:
            tensor._fix_weakref()  # type: ignore[attr-defined]  # only C++ may have held it
        return tensor

    @never_compiled
    def replace(self, alias: torch.Tensor, attributes: dict[str, Any] | None) -> torch.Tensor:
        """The tensor itself for an alias of it, or else an alias made to look like the tensor."""
        if (tensor := self.alive()) is None:
            tensor = self._of_own_kind(alias)
            self.stand_in = weakref.ref(tensor)
        if tensor is not self() and type(tensor) is self.kind and attributes is not None:
            tensor.__dict__ = attributes
        return tensor

    @never_compiled
    def _of_own_kind(self, alias: torch.Tensor) -> torch.Tensor:
        # A subclass with its own dispatch has chosen the class of its alias.
        if type(alias) is not self.kind and self.kind.__torch_dispatch__ is _PLAIN_DISPATCH:
            try:
                alias.__class__ = self.kind
            except TypeError:
                raise RuntimeError(
                    f"a saved {self.kind.__name__} was dropped under a `ram_budget`, and its "
                    "`__slots__` cannot be brought back; keep a reference to it until backward"
                ) from None
        return alias


@never_compiled
def _original_of(tensor: torch.Tensor) -> _Original:
    for reference in weakref.getweakrefs(tensor):
        if type(reference) is _Original:
            return reference
    keeper = Keeper()
    # `tensor.data = other` may come between the save and the drop, and backward then sees `other`.
    original = _Original(tensor, keeper.callback_to_keep(tensor))
    original.keeper, original.kind = keeper, type(tensor)
    return original


@never_compiled
def _is_weight(tensor: torch.Tensor) -> bool:
    return tensor.grad_fn is None and (tensor.requires_grad or type(tensor) is not torch.Tensor)


class Saved:
    """What the hooks make of one saved tensor.

    The hooks are not told whether it is an output. If it has a node, it is kept in both ways, and
    the choice is made when it is known who unpacks it. That `owner` is a node or one of
    checkpointing's SavedTensors, or None when an operator's backward unpacks it.
    """

    # What stays in RAM and is no output is simply held. An output would keep its own node alive.
    _held: torch.Tensor | None = None
    _as_input: _Original | None = None
    _as_output: Keeper | None = None
    _attributes: dict[str, Any] | None = None
    # These tell its node without holding it: the `id` of a custom Function's, and otherwise the
    # class and the number, which each thread counts for itself.
    _function: int | None = None
    _operator: tuple[type, int] | None = None
    _seemed_output = False
    # What `register_hooks` has put in place of the tensor.
    users_data: Any = None
    users_unpack: Callable[[Any], torch.Tensor] | None = None

    @never_compiled
    def __init__(self, tensor: torch.Tensor) -> None:
        node = tensor.grad_fn
        self._version, self._was_leaf = tensor._version, node is None
        self._required_grad = tensor.requires_grad
        is_from_function = isinstance(node, BackwardCFunction)
        # No operator saves a view of a weight as its output.
        base = tensor._base
        if _is_weight(tensor) or (base is not None and _is_weight(base) and not is_from_function):
            self._hold(tensor)
            return
        original = _original_of(tensor)
        can_be_paged = original.keeper.keep(tensor)
        if node is None and not can_be_paged:
            self._hold(tensor)
            return
        self._as_input = original

        if node is not None:
            self._as_output = Keeper()
            self._as_output.keep(tensor)
            number = node._sequence_nr()
            self._function = id(node) if is_from_function else None
            self._operator = None if is_from_function else (type(node), number)
            # An operator makes its node before it saves anything, and seldom another one.
            self._seemed_output = number == _next_node_number() - 1
        # A new output has no attributes, and those that it gets later may refer to its own node.
        if not self._seemed_output or vars(tensor):
            self._attributes = vars(tensor)

    @never_compiled
    def _hold(self, tensor: torch.Tensor) -> None:
        self._held = tensor
        # torch.utils.swap_tensors must refuse a saved tensor. It would not notice the line above.
        self._against_swapping = weakref.ref(tensor)

    @never_compiled
    def _is_output_of(self, owner: Any) -> bool:
        if isinstance(owner, BackwardCFunction):
            return self._function == id(owner)
        if self._operator is None or isinstance(owner, torch._C._autograd.SavedTensor):
            return False
        if owner is None and (owner := torch._C._current_autograd_node()) is None:
            return self._seemed_output  # the node was called by hand, or is being compiled
        # An operator that changes a view in place is wrapped, and the view then gets a newer node.
        if type(owner).__name__ == "CopySlices":
            return bool(self._operator[1] > owner._sequence_nr())
        return self._operator == (type(owner), owner._sequence_nr())

    @never_compiled
    def _input_of(self, owner: object) -> _Original | None:
        """None if the tensor is an output of its owner."""
        return None if self._is_output_of(owner) else self._as_input

    @never_compiled
    def tensor(self, owner: object = None) -> torch.Tensor:
        """Brings the data back to RAM."""
        if self._held is not None:
            return self._held
        with torch._C.DisableTorchFunction():
            if (original := self._input_of(owner)) is None:
                assert self._as_output is not None
                return self._as_output.restore()
            if (tensor := original.alive()) is None:
                return original.keeper.restore()
            if tensor.is_leaf and not self._was_leaf:
                raise RuntimeError(
                    "Trying to use a saved tensor that has been detached in-place, with "
                    ".detach_(); use .detach() instead"
                )
            return tensor

    @never_compiled
    def check_unchanged(self, tensor: torch.Tensor) -> None:
        """Hooks turn off autograd's own check."""
        with torch._C.DisableTorchFunction():
            if tensor._version == self._version:
                return
            raise RuntimeError(
                "one of the variables needed for gradient computation has been modified by an "
                f"inplace operation: a tensor of {None if tensor.is_nested else tensor.shape} is "
                f"at version {tensor._version}; expected version {self._version} instead. Change "
                "a clone() of it; torch.autograd.set_detect_anomaly(True) shows what saved it."
            )

    @never_compiled
    def check_requires_grad(self, tensor: torch.Tensor) -> None:
        """With hooks, autograd records backward as if a leaf were still as it was saved."""
        with torch._C.DisableTorchFunction():
            if self._was_leaf and tensor.requires_grad != self._required_grad:
                raise RuntimeError(
                    "`requires_grad` of a saved tensor has changed since the forward pass, which a "
                    "backward with `create_graph` cannot follow under a `ram_budget`; change it "
                    "before the forward pass or after this backward"
                )

    @never_compiled
    def replace(self, alias: torch.Tensor, owner: object) -> torch.Tensor:
        """What autograd gives without hooks, in place of the alias that it gives with them."""
        if self._held is not None:
            return self._held
        original = self._input_of(owner)
        with torch._C.DisableTorchFunction():
            return alias if original is None else original.replace(alias, self._attributes)

    @never_compiled
    def hand_over(
        self, users_pack: Callable[[torch.Tensor], Any], users_unpack: Callable[[Any], torch.Tensor]
    ) -> None:
        """Lets go of the tensor, and leaves it to the user's hooks."""
        with torch.no_grad():
            alias = self.tensor().detach()
            version = alias._version
            self.users_data, self.users_unpack = users_pack(alias), users_unpack
        self._held = self._as_input = self._as_output = self._attributes = None
        if alias._version != version:
            raise RuntimeError(
                "A saved tensor pack hook is modifying its input in place; change a clone() of it"
            )


@never_compiled
def pack(tensor: torch.Tensor) -> Saved:
    with torch._C.DisableTorchFunction():
        return Saved(tensor)


# Selective checkpointing refuses to run under hooks that it takes for the user's. These marks have
# it pass over ours, as it passes over its own.
vars(pack).update(_checkpoint_internal=True, _user_hooks=None)


class _Thread(threading.local):
    # During `unpack_originals`, its `owner` and what has been unpacked for it.
    request: tuple[object, list[Saved]] | None = None


_thread = _Thread()


@never_compiled
def unpack(saved: Saved) -> torch.Tensor:
    owner = None
    if (request := _thread.request) is not None:
        # Someone else's hook may unpack other tensors on the way, so only a direct call counts.
        caller = sys._getframe().f_back
        if caller is not None and caller.f_code is unpack_originals.__code__:
            owner, unpacked = request
            unpacked.append(saved)
    if saved.users_unpack is not None:
        return saved.users_unpack(saved.users_data)
    tensor = saved.tensor(owner)
    saved.check_unchanged(tensor)
    if owner is None and torch.is_grad_enabled():
        saved.check_requires_grad(tensor)
    return tensor


@never_compiled
def unpack_originals(stock_unpack: Callable[[Any], Any], owner: object) -> Any:
    """Calls a function of PyTorch's that unpacks a tensor or a tuple of them for Python code.

    Under hooks, autograd makes a new alias of whatever the hook returns. This puts the tensors that
    were saved back in their place.
    """
    unpacked: list[Saved] = []
    outer = _thread.request
    try:
        _thread.request = (owner, unpacked)
        result = stock_unpack(owner)
    finally:
        _thread.request = outer
    if not unpacked:  # there were no hooks, or those of someone else
        return result
    if isinstance(result, torch.Tensor):
        return unpacked[0].replace(result, owner)
    tensors = []
    for alias in result:  # a comprehension would be a frame of its own before Python 3.12
        tensors.append(None if alias is None else unpacked.pop(0).replace(alias, owner))
    return tuple(tensors)
