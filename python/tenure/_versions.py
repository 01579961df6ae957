"""The oldest versions of PyTorch and NumPy that work, as docs/python.md lists them."""

import importlib
import re

_NAMES = {"torch": "PyTorch", "numpy": "NumPy"}


def require_torch() -> None:
    _require("Tenure", "torch", (2, 3))


def require_torch_for_budget() -> None:
    _require("`ram_budget`", "torch", (2, 8), ", or run without a budget")


def require_numpy() -> None:
    _require("Tenure", "numpy", (1, 22))


def _require(user: str, module: str, oldest: tuple[int, int], other_remedy: str = "") -> None:
    installed = str(importlib.import_module(module).__version__)
    if tuple(map(int, re.findall(r"\d+", installed)[:2])) < oldest:
        raise RuntimeError(
            f"{user} needs {_NAMES[module]} {oldest[0]}.{oldest[1]} or later, and this is "
            f"{installed}; upgrade it{other_remedy}"
        )
