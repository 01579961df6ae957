"""Finds the cycles of a PyTorch program that does not mark them."""

import weakref
from collections.abc import Callable

import torch

from tenure import _module_calls
from tenure._core import Workspace
from tenure._dynamo import never_compiled


def step_on_model_calls(workspace: Workspace) -> None:
    """Steps at each outermost call, outside backward, of the first module with parameters.

    Once that module has been deleted, the next takes its place. Each thread that calls it has
    cycles of its own. No other thread enters the workspace, so none of them prolongs a cycle.
    """
    backward_id = torch._C._current_graph_task_id
    model: Callable[[], torch.nn.Module | None] = type(None)
    is_setting_up = True

    @never_compiled
    def enter_module(module: torch.nn.Module) -> None:
        nonlocal model, is_setting_up
        if _module_calls.this_thread.depth > 1:
            return
        if model() is None and next(module.parameters(), None) is not None:
            model = weakref.ref(module)
        if model() is module and backward_id() == -1:
            if is_setting_up:  # all that came before counts as a cycle of its own
                is_setting_up = False
                workspace.step()
            workspace.step()

    # The step comes first, so that what the other watchers do belongs to the new cycle.
    _module_calls.watchers.insert(0, enter_module)
