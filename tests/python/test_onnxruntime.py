"""serve_onnxruntime, with the newest wheel of ONNX Runtime and with the oldest that it supports."""

import os
from pathlib import Path

import onnxruntime
import pytest

import tenure
from scripts.onnx_sessions import TESTS
from support import DRIVER, SCRIPTS, python, run_code

# tools/python-env puts it at the top of the environment that has the frameworks.
OLDEST = Path(onnxruntime.__file__).parents[4] / "oldest-onnxruntime"
RELEASES = {
    onnxruntime.__version__: {},
    "1.23.0": {"PYTHONPATH": f"{OLDEST}:{os.environ.get('PYTHONPATH', '')}"},
}


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("name", [test.__name__ for test in TESTS])
def test_sessions(name, release):
    done = python(SCRIPTS / "onnx_sessions.py", name, CXX="false", **RELEASES[release])
    assert done.stdout == f"{release}\n"


def test_guard_pages_find_no_overrun():
    python(SCRIPTS / "onnx_sessions.py", "concurrent_runs_keep_their_results", TENURE_DEBUG="GUARD")


def test_an_older_release_is_named(monkeypatch, ws):
    monkeypatch.setattr(onnxruntime, "__version__", "1.22.1")
    with pytest.raises(RuntimeError, match=r"needs ONNX Runtime 1\.23 or later, .* 1\.22\.1; "):
        tenure.serve_onnxruntime(ws, onnxruntime.SessionOptions())


def test_a_workspace_on_a_gpu_is_refused():
    code = """
        import onnxruntime, tenure
        ws = tenure.Workspace(context=tenure.Context("gpu"))
        tenure.serve_onnxruntime(ws, onnxruntime.SessionOptions())
    """
    assert "make it with a `cpu` context" in run_code(code, check=False, **DRIVER).stderr
