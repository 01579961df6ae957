"""Keeps Tenure's own frames away from torch.compile."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from tenure._import_hook import after_import

_Function = TypeVar("_Function", bound=Callable[..., Any])


def never_compiled(function: _Function) -> _Function:
    """torch.compile may trace through the function, but never starts a graph at its frame.

    At a graph break it would otherwise take the function for the user's code.
    """
    after_import("torch._dynamo", lambda: torch._dynamo.eval_frame.skip_code(function.__code__))
    return function
