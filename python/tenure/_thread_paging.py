"""Has every thread of `python -m tenure --ram-budget` page what it saves for backward.

Paging needs PyTorch's saved-tensor hooks, which each thread has to turn on for itself.
"""

import functools
import threading
from typing import Any

from tenure import _core
from tenure._import_hook import after_import
from tenure._versions import require_torch_for_budget


class _Thread(threading.local):
    has_called_a_module = False


def page_on_every_thread() -> None:
    thread_class: Any = threading.Thread
    stock_bootstrap = thread_class._bootstrap_inner  # subclasses replace `run`

    @functools.wraps(stock_bootstrap)
    def bootstrap(self: threading.Thread) -> None:
        try:
            _core.start_paging()
        finally:  # `start` would wait for ever for a thread that did not get here
            try:
                stock_bootstrap(self)
            finally:
                # PyTorch would drop them after `join` has returned, when Python may be exiting.
                _core.stop_paging()

    thread_class._bootstrap_inner = bootstrap
    after_import("torch", _page_from_first_module_call)


def _page_from_first_module_call() -> None:
    """This is for threads that are older than the import of PyTorch, or that native code made."""
    require_torch_for_budget()
    from tenure import _module_calls
    from tenure._dynamo import never_compiled

    thread = _Thread()

    @never_compiled
    def enter_module(_module: object) -> None:
        if not thread.has_called_a_module:
            thread.has_called_a_module = True
            _core.start_paging()

    _module_calls.watchers.append(enter_module)
