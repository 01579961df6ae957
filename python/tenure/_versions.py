"""The oldest versions of the frameworks that work, as docs/python.md lists them."""

import importlib
import re

_NAMES = {"torch": "PyTorch", "numpy": "NumPy", "onnxruntime": "ONNX Runtime"}


def require_torch() -> None:
    _require("Tenure", "torch", (2, 3))


def require_torch_for_budget() -> None:
    _require("`ram_budget`", "torch", (2, 8), ", or run without a budget")


def require_numpy() -> None:
    _require("Tenure", "numpy", (1, 22))


def require_onnxruntime() -> None:
    """In older wheels, the C interface cannot reach the environment that Python uses."""
    remedy = ", or turn its arena off and use `tenure run`"
    _require("`serve_onnxruntime`", "onnxruntime", (1, 23), remedy)


def is_at_least(module: str, version: tuple[int, int]) -> bool:
    return tuple(map(int, re.findall(r"\d+", _installed(module))[:2])) >= version


def _installed(module: str) -> str:
    return str(importlib.import_module(module).__version__)


def _require(user: str, module: str, oldest: tuple[int, int], other_remedy: str = "") -> None:
    if not is_at_least(module, oldest):
        raise RuntimeError(
            f"{user} needs {_NAMES[module]} {oldest[0]}.{oldest[1]} or later, and this is "
            f"{_installed(module)}; upgrade it{other_remedy}"
        )
