"""Tells a recording workspace which module, and which pass, PyTorch is running.

Importing this installs it. It does nothing while torch.compile or torch.export is tracing.
"""

import bisect
import functools
import sys
import threading
import weakref
from collections.abc import Iterable
from typing import Any

from torch.autograd.graph import GradientEdge, Node
from torch.compiler import is_compiling
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.utils.hooks import RemovableHandle

import torch
from tenure import _core, _module_calls
from tenure._dynamo import never_compiled

_REMEMBERED_LABELS = 100_000
_run_backward = torch.autograd._engine_run_backward  # type: ignore[attr-defined]
# By id, because torch.compile would take a WeakKeyDictionary's methods for the user's code.
_names: dict[int, tuple[str, object]] = {}


class _Thread(threading.local):
    @never_compiled
    def __init__(self) -> None:
        self.label = self.array_type = ""
        # Autograd numbers its nodes as it makes them: each label, and the first number it had.
        self.first_nodes = [-1]
        self.labels = [""]


_thread = _Thread()


@never_compiled
def _tag(label: str, array_type: str) -> None:
    _thread.label, _thread.array_type = label, array_type
    _core.set_tag(label, array_type)
    first_nodes, labels = _thread.first_nodes, _thread.labels
    if (next_node := torch.autograd._get_sequence_nr()) == first_nodes[-1]:  # type: ignore[attr-defined]
        labels[-1] = label
        return
    if len(labels) > 2 * _REMEMBERED_LABELS:
        del first_nodes[1:_REMEMBERED_LABELS], labels[1:_REMEMBERED_LABELS]
    first_nodes.append(next_node)
    labels.append(label)


@never_compiled
def _learn_names(model: torch.nn.Module) -> None:
    for path, module in model.named_modules():
        name = path.replace("_orig_mod", "").replace("..", ".").strip(".")  # torch.compile adds it
        # A scripted module's `_modules` is no dict, and has no `get`.
        kind = type(dict(module._modules.items()).get("_orig_mod", module)).__name__
        forget = weakref.ref(module, functools.partial(_names.pop, id(module)))
        _names[id(module)] = (f"{name} ({kind})" if name else kind, forget)


@never_compiled
def _enter_module(module: torch.nn.Module) -> _module_calls.Ending | None:
    if is_compiling() or not _core.is_recording():
        return None
    outer_label, outer_type = _thread.label, _thread.array_type
    if not outer_type and id(module) not in _names:
        _learn_names(module)
    label, _ = _names.get(id(module), (outer_label, None))
    _tag(label, "forward")
    return functools.partial(_tag, outer_label if outer_type else f"code after {label}", outer_type)


@never_compiled
def _start_node(label: str, _gradients: object) -> None:
    _tag(label, "backward")


@never_compiled
def _label_graph(outputs: Iterable[torch.Tensor | GradientEdge]) -> list[RemovableHandle]:
    """Has each node, when it runs, bring back the label under which it was made."""
    hooks = []
    waiting: list[Node | None] = []
    for output in outputs:  # a comprehension would be a frame of its own before Python 3.12
        waiting.append(output.node if isinstance(output, GradientEdge) else output.grad_fn)
    seen = set()
    while waiting:
        node = waiting.pop()
        if node is None or node in seen or not node.next_functions:  # a leaf's outlives the graph
            continue
        seen.add(node)
        label = _thread.labels[bisect.bisect_right(_thread.first_nodes, node._sequence_nr()) - 1]
        hooks.append(node.register_prehook(functools.partial(_start_node, label)))
        for earlier, _ in node.next_functions:
            waiting.append(earlier)
    return hooks


@never_compiled
def _backward(outputs: Any, /, *args: Any, **kwargs: Any) -> Any:
    if is_compiling() or not _core.is_recording():
        return _run_backward(outputs, *args, **kwargs)
    compiled_autograd = sys.modules.get("torch._dynamo.compiled_autograd")  # it would trace hooks
    is_traced = compiled_autograd and compiled_autograd.compiled_autograd_enabled
    hooks = [] if is_traced else _label_graph(outputs)
    outer_label, outer_type = _thread.label, _thread.array_type
    _tag("", "backward")
    try:
        return _run_backward(outputs, *args, **kwargs)
    finally:
        _tag(outer_label if outer_type else "", outer_type)
        for hook in hooks:
            hook.remove()


@never_compiled
def _before_step(optimizer: Optimizer, *_: object) -> None:
    if not is_compiling():
        _tag(type(optimizer).__name__, "optimizer")


@never_compiled
def _after_step(*_: object) -> None:
    if not is_compiling():
        _tag("", "")


@never_compiled
def start_cycle() -> None:
    """Drops what nothing else ends: the code after a model, and an optimizer's step that raised."""
    if _thread.array_type in ("", "optimizer"):
        _tag("", "")


_module_calls.watchers.append(_enter_module)
torch.autograd._engine_run_backward = _backward  # type: ignore[attr-defined, assignment]
register_optimizer_step_pre_hook(_before_step)
register_optimizer_step_post_hook(_after_step)
