"""How the PyTorch shim is built, found and loaded, each time in a fresh process."""

import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tenure
import torch
from support import SCRIPTS, python, run_code

SERVE = """
    import torch, tenure
    with tenure.Workspace() as ws:
        kept = torch.ones(1000)
    print(ws.stats().live_bytes)
"""
NO_COMPILER = {"CXX": "/no/such/compiler"}


@pytest.fixture
def bare_machine(tmp_path):
    """A copy of the package without a shim, and a cache folder that cannot be made."""
    without_shims = shutil.ignore_patterns("shim-*")
    shutil.copytree(Path(tenure.__file__).parent, tmp_path / "site/tenure", ignore=without_shims)
    (tmp_path / "file").touch()
    return {"PYTHONPATH": tmp_path / "site", "XDG_CACHE_HOME": tmp_path / "file/cache"}


def test_pytorch_may_be_imported_inside_the_block():
    done = run_code("""
        import tenure
        with tenure.Workspace() as ws:
            import torch
            kept = torch.ones(1 << 20)
        print(ws.stats().live_bytes >> 20)
    """)
    assert done.stdout == "4\n"


def test_the_interpreter_exits_with_blocks_open_and_tensors_alive():
    done = python(SCRIPTS / "exit_in_mid_step.py", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (3, "1000.0\n", "")


def test_ranks_that_start_at_once_share_one_shim(bare_machine, tmp_path):
    machine = bare_machine | {"XDG_CACHE_HOME": tmp_path / "cache"}
    with ThreadPoolExecutor(3) as ranks:
        outputs = list(ranks.map(lambda _: run_code(SERVE, **machine).stdout, range(3)))
    assert outputs == ["4000\n"] * 3
    assert len(list((tmp_path / "cache/tenure").iterdir())) == 1
    assert run_code(SERVE, **machine, **NO_COMPILER).stdout == "4000\n"


def test_a_compiler_is_enough_without_a_home(bare_machine):
    assert run_code(SERVE, **bare_machine).stdout == "4000\n"


def test_without_a_compiler_the_error_names_the_command_that_cures_it(bare_machine):
    failed = run_code(SERVE, check=False, **bare_machine, **NO_COMPILER)
    assert "python -m tenure.build_shim" in failed.stderr
    python("-m", "tenure.build_shim", **bare_machine)
    assert run_code(SERVE, **bare_machine, **NO_COMPILER).stdout == "4000\n"


TRAIN = """
import numpy, torch
model, array = torch.nn.Linear(2, 2), numpy.ones(1 << 20, "uint8")
for _ in range(3):
    model(torch.ones(1 << 20, 2)).sum().backward()
print(model.bias.grad[0].item())
"""
NOT_SERVED = "Tenure does not serve PyTorch's CPU tensors"


@pytest.mark.parametrize("compiler", ["/no/such/compiler", "false", "true"])
def test_the_launcher_runs_a_script_without_its_shim(bare_machine, disk, compiler):
    """The last of these compilers succeeds, and leaves no file."""
    (disk / "train.py").write_text(TRAIN)
    options = ["--ram-budget", "1g", "--directory", disk, "--report", disk / "page.html"]
    done = python("-m", "tenure", *options, disk / "train.py", **bare_machine, CXX=compiler)
    assert done.stdout == f"{3.0 * 2**20}\n"
    assert done.stderr.count(NOT_SERVED) == done.stderr.count("needs a small shim") == 1
    assert "tenure: 3 cycles; 1.0 MiB live at the peak" in done.stderr


def test_an_import_inside_a_block_succeeds_without_the_shim(bare_machine):
    code = """
        import tenure, warnings
        warnings.simplefilter("error", RuntimeWarning)
        for _ in range(2):
            with tenure.Workspace() as ws:
                import torch
                kept = torch.ones(1000)
            print(kept.sum().item(), ws.stats().live_bytes)
    """
    done = run_code(code, **bare_machine, **NO_COMPILER)
    assert done.stdout == "1000.0 0\n" * 2
    assert done.stderr.count(NOT_SERVED) == 1
    assert "python -m tenure.build_shim" in done.stderr


def test_a_notebook_under_the_launcher_gets_one_note_too(bare_machine, tmp_path):
    command = ["-m", "tenure", "-m", "IPython", "--ext=tenure", "-c", "import torch; print('on')"]
    done = python(*command, **bare_machine, **NO_COMPILER, IPYTHONDIR=tmp_path)
    assert done.stdout.endswith("on\n")
    assert done.stderr.count("needs a small shim") == 1


def test_the_shim_goes_into_a_wheel(bare_machine, tmp_path):
    wheel, record = tmp_path / "tenure.whl", f"tenure-{tenure.__version__}.dist-info/RECORD"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr(record, f"{record},,\n")
    python("-m", "tenure.build_shim", "--wheel", wheel)
    with zipfile.ZipFile(wheel) as archive:
        shims = set(archive.namelist()) - {record}
        assert len(shims) == (1 if torch.version.cuda is None else 2)
        assert all(f"{shim},sha256=" in archive.read(record).decode() for shim in shims)
        archive.extractall(tmp_path / "site")
    assert run_code(SERVE, **bare_machine, **NO_COMPILER).stdout == "4000\n"
