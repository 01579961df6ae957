"""A framework that is too old is refused with the version that is needed."""

import numpy as np
import pytest

import torch
from support import python, run_code
from tenure import _versions

ENTER = "with tenure.Workspace(): pass"


@pytest.fixture
def old_frameworks(tmp_path):
    """Modules that have nothing but a version, so that any use before the check fails."""
    (tmp_path / "torch.py").write_text("__version__ = '2.2.2+cpu'")
    (tmp_path / "numpy.py").write_text("__version__ = '1.21.6'")
    return tmp_path


@pytest.mark.parametrize(
    ("code", "need"),
    [
        (f"import torch\n{ENTER}", "Tenure needs PyTorch 2.3 or later, and this is 2.2.2+cpu; "),
        ("import torch\ntenure.Workspace(record=True)", "Tenure needs PyTorch 2.3 or later"),
        ("tenure.serve_cuda(tenure.Workspace())", "Tenure needs PyTorch 2.3 or later"),
        (f"import numpy\n{ENTER}", "Tenure needs NumPy 1.22 or later, and this is 1.21.6; "),
        ("from tenure import build_shim\nbuild_shim._main()", "Tenure needs PyTorch 2.3 or later"),
    ],
    ids=["block", "record", "serve_cuda", "numpy", "build_shim"],
)
def test_each_way_in_checks_first(old_frameworks, monkeypatch, code, need):
    monkeypatch.chdir(old_frameworks)
    assert need in run_code(f"import tenure\n{code}", check=False).stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("flags", "need"),
    [
        ([], "Tenure needs PyTorch 2.3"),
        (["--ram-budget", "1GiB"], "`ram_budget` needs PyTorch 2.8"),
    ],
)
def test_the_runner_checks_first(old_frameworks, disk, flags, need):
    script = old_frameworks / "train.py"
    script.write_text("import torch")
    done = python("-m", "tenure", *flags, script, check=False, TMPDIR=disk)
    assert f"{need} or later" in done.stderr.splitlines()[-2]


def test_a_budget_needs_more_and_a_refused_block_stays_closed(disk):
    done = run_code(f"""
        import tenure, torch
        with tenure.Workspace():
            torch.__version__ = "2.7.1"
        ws = tenure.Workspace(ram_budget="24MiB", directory="{disk}")
        try:
            ws.__enter__()
        except RuntimeError as error:
            kept = torch.ones(1000)
            print(error, ws.stats().live_bytes)
    """)
    assert done.stdout == (
        "`ram_budget` needs PyTorch 2.8 or later, and this is 2.7.1; upgrade it, or run without a "
        "budget 0\n"
    )


def test_versions_are_compared_as_numbers(monkeypatch):
    for torch_version, numpy_version in [("2.10.0a0+git1", "1.100.0"), ("2.8.0", "2.0.0rc1")]:
        monkeypatch.setattr(torch, "__version__", torch_version)
        monkeypatch.setattr(np, "__version__", numpy_version)
        _versions.require_torch_for_budget()
        _versions.require_numpy()
    monkeypatch.setattr(torch, "__version__", "1.13.1")
    with pytest.raises(RuntimeError, match=r"this is 1\.13\.1"):
        _versions.require_torch()
