"""The one wrapper of `Module.__call__`, through which Tenure learns that a module is running.

Importing this installs it. The modules are left alone: hooks on them would be traced by
torch.compile, be pickled with the model, and turn off fast paths, which changes results.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

from torch.compiler import is_dynamo_compiling

import torch
from tenure._dynamo import never_compiled

Ending = Callable[[], object]

# Each is called in turn before a module runs, and may return what to call when the module is done.
# All of these must be `never_compiled`.
watchers: list[Callable[[torch.nn.Module], Ending | None]] = []
_stock_call = torch.nn.Module.__call__


class _Thread(threading.local):
    # How many calls of modules are under way, including the one that the watchers are told of.
    depth = 0


this_thread = _Thread()


# PyTorch's profiler reads the local variable `self` of this frame, and crashes if there is none.
@never_compiled
def _call(self: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    if is_dynamo_compiling():
        return _stock_call(self, *args, **kwargs)
    endings, outer_depth = [], this_thread.depth
    try:
        this_thread.depth = outer_depth + 1
        for watcher in watchers:
            if (ending := watcher(self)) is not None:
                endings.append(ending)
        return _stock_call(self, *args, **kwargs)
    finally:
        this_thread.depth = outer_depth  # first, because Ctrl-C can interrupt any call
        while endings:
            endings.pop()()


torch.nn.Module.__call__ = functools.wraps(_stock_call)(_call)  # type: ignore[method-assign]
