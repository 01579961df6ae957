"""Finds the cycles of a PyTorch program that does not mark them."""

import threading
import weakref
from collections.abc import Callable

import torch
from tenure import _module_calls
from tenure._core import Workspace
from tenure._dynamo import never_compiled


class _Thread(threading.local):
    model_depth = 0  # that of the model's call, until a call that is not inside it; otherwise 0


@never_compiled
def _has_weights(module: torch.nn.Module) -> bool:
    """Quantized layers pack theirs, and have no parameters."""
    for part in module.modules():
        if next(part.parameters(recurse=False), None) is not None:
            return True
        if hasattr(part, "_packed_params"):
            return True
    return False


def step_on_model_calls(workspace: Workspace) -> None:
    """Steps at each call, outside backward, of the first module with weights that is called.

    Other modules may be around it: a wrapper that hides it from PyTorch, or one that is put on
    later. Once it has been deleted, the next takes its place. Each thread that calls it has cycles
    of its own. No other thread enters the workspace, so none of them prolongs a cycle.
    """
    backward_id = torch._C._current_graph_task_id
    find_model: Callable[[], torch.nn.Module | None] = type(None)
    is_setting_up = True
    thread = _Thread()

    @never_compiled
    def enter_module(module: torch.nn.Module) -> None:
        nonlocal find_model, is_setting_up
        depth = _module_calls.this_thread.depth
        if 0 < thread.model_depth < depth:
            return
        thread.model_depth = 0
        if (model := find_model()) is None:
            if not _has_weights(module):
                return
            model, find_model = module, weakref.ref(module)
        # torch.compile's wrapper has the model as its child, and never calls it as a module.
        if module is not model and (depth > 1 or model not in module._modules.values()):
            return
        thread.model_depth = depth
        if backward_id() == -1:
            if is_setting_up:  # all that came before counts as a cycle of its own
                is_setting_up = False
                workspace.step()
            workspace.step()

    # The step comes first, so that what the other watchers do belongs to the new cycle.
    _module_calls.watchers.insert(0, enter_module)
