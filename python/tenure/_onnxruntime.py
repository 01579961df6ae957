"""Makes a workspace the CPU allocator of ONNX Runtime's sessions."""

from typing import Any

from tenure import _core
from tenure._versions import require_onnxruntime


def serve_onnxruntime(workspace: _core.Workspace, session_options: Any) -> None:
    """Has the sessions that are made with `session_options` take their memory from `workspace`.

    Call it before the session is made. It turns off ONNX Runtime's arena and its memory patterns.
    All sessions of a process must share one workspace, which then lasts until the process ends.
    """
    import onnxruntime

    if not isinstance(workspace, _core.Workspace):
        raise TypeError(
            f"`workspace` is of type {type(workspace).__name__}; pass a tenure.Workspace first, "
            "and then the session's options"
        )
    if not isinstance(session_options, onnxruntime.SessionOptions):
        raise TypeError(
            f"`session_options` is of type {type(session_options).__name__}; pass the "
            "onnxruntime.SessionOptions that you are about to make the session with"
        )
    if not _core.has_onnxruntime:
        raise RuntimeError(
            "this build of Tenure was made without ONNX Runtime's headers; install it again where "
            "they can be fetched, as docs/serving.md describes"
        )
    require_onnxruntime()
    _core.lend_to_onnxruntime(workspace)
    session_options.register_custom_ops_library(_core.__file__)
