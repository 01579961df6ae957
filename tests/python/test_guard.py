"""Misuse from Python, each in a process of its own."""

import signal

import pytest

from support import run_code

PRELUDE = """
    import ctypes, faulthandler, resource
    import numpy, tenure
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    tenure.Workspace("victim").step()
"""


@pytest.mark.parametrize(
    ("misuse", "diagnosis"),
    [
        (
            "numpy.lib.stride_tricks.as_strided(numpy.zeros(8), [9]).sum()",
            "out of bounds: an access at byte 64 ",
        ),
        ("import torch; ctypes.memset(torch.ones(16).data_ptr(), 0, 1)", "use after free: "),
    ],
)
def test_guard_mode_explains_a_stray_access_and_python_shows_where(misuse, diagnosis):
    done = run_code(f"{PRELUDE}\n    {misuse}", check=False, TENURE_DEBUG="GUARD")
    assert done.returncode == -signal.SIGSEGV
    assert f"tenure: {diagnosis}" in done.stderr
    assert "in workspace 'victim'" in done.stderr
    assert 'File "<string>", line 8' in done.stderr


@pytest.mark.parametrize(
    "make",
    [
        "data = numpy.ones(512); block = data.ctypes.data",
        "import torch; data = torch.ones(16); block = data.data_ptr()",
    ],
)
def test_a_double_free_is_diagnosed(make):
    misuse = "ctypes.CDLL(tenure._core.__file__).tenure_deallocate(ctypes.c_void_p(block))"
    done = run_code(f"{PRELUDE}\n    {make}; {misuse}; del data", check=False)
    assert done.returncode == -signal.SIGABRT
    assert "not a live block" in done.stderr
