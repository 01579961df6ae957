"""Has `python -m tenure` leave its summary and its page, whether the script exits or is stopped."""

import functools
import os
import signal
from typing import Any

from tenure import _core


def summarise_at_end(workspace: _core.Workspace, page: os.PathLike[str] | None) -> None:
    """SIGTERM is caught in native code, and only while it has its default action.

    A handler in Python would wait for the main thread to return from a long call, and libraries
    that look at the current handler would take it for the script's.
    """
    _core.summarise_at_end(workspace, page)
    os.fork = _core.without_sigterm_thread(os.fork)
    os.forkpty = _core.without_sigterm_thread(os.forkpty)
    set_handler = signal.signal

    # A library that has had a handler for a while puts back the SIG_DFL that it found.
    @functools.wraps(set_handler)
    def set_handler_and_catch(*args: Any, **kwargs: Any) -> Any:
        previous = set_handler(*args, **kwargs)
        _core.catch_sigterm()
        return previous

    signal.signal = set_handler_and_catch
