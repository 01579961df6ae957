"""A memory runtime for deep-learning loops.

    workspace = tenure.Workspace()
    for batch in loader:
        with workspace:  # this thread's CPU tensors and NumPy arrays come from warm memory
            step(batch)

Importing this package imports neither PyTorch nor NumPy.
"""

from tenure import prometheus
from tenure._core import (
    Array,
    ArrayType,
    Context,
    DataType,
    GpuInfo,
    LayerWorkspaceMgr,
    LocationPolicy,
    PagingStats,
    PlanStats,
    ScopeError,
    ShapeInfo,
    ShapeInfoProvider,
    Trace,
    Workspace,
    WorkspaceStats,
    __version__,
    empty_cache,
    gpu_count,
    gpu_info,
)
from tenure._cuda import serve_cuda
from tenure._onnxruntime import serve_onnxruntime
from tenure._plan import Block, Plan, plan_offsets

__all__ = [
    "Array",
    "ArrayType",
    "Block",
    "Context",
    "DataType",
    "GpuInfo",
    "LayerWorkspaceMgr",
    "LocationPolicy",
    "PagingStats",
    "Plan",
    "PlanStats",
    "ScopeError",
    "ShapeInfo",
    "ShapeInfoProvider",
    "Trace",
    "Workspace",
    "WorkspaceStats",
    "__version__",
    "empty_cache",
    "gpu_count",
    "gpu_info",
    "plan_offsets",
    "prometheus",
    "serve_cuda",
    "serve_onnxruntime",
]


def load_ipython_extension(shell: object) -> None:
    """IPython calls this for `%load_ext tenure`."""
    from tenure import _notebook

    _notebook.load(shell)


def unload_ipython_extension(shell: object) -> None:
    """IPython calls this for `%unload_ext tenure`."""
    from tenure import _notebook

    _notebook.unload(shell)


# A pickle names its class's module, and only this one is promised to stay.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
