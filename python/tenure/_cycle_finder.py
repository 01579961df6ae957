"""Finds the cycles of a PyTorch program that does not mark them."""

import threading
import weakref
from collections.abc import Callable

import torch

from tenure import _module_calls
from tenure._core import Workspace
from tenure._dynamo import never_compiled


class _Thread(threading.local):
    is_in_module = False


def step_on_model_calls(workspace: Workspace) -> None:
    """Steps at each outermost call, outside backward, of the first module with parameters.

    Once that module has been deleted, the next takes its place. Each thread that calls it has
    cycles of its own. No other thread enters the workspace, so none of them prolongs a cycle.
    """
    backward_id = torch._C._current_graph_task_id
    thread = _Thread()
    model: Callable[[], torch.nn.Module | None] = type(None)
    is_setting_up = True

    @never_compiled
    def leave_module() -> None:
        thread.is_in_module = False

    @never_compiled
    def enter_module(module: torch.nn.Module) -> _module_calls.Ending | None:
        nonlocal model, is_setting_up
        if thread.is_in_module:
            return None
        if model() is None and next(module.parameters(), None) is not None:
            model = weakref.ref(module)
        if model() is module and backward_id() == -1:
            if is_setting_up:  # all that came before counts as a cycle of its own
                is_setting_up = False
                workspace.step()
            workspace.step()
        thread.is_in_module = True
        return leave_module

    # The step comes first, so that what the other watchers do belongs to the new cycle.
    _module_calls.watchers.insert(0, enter_module)
