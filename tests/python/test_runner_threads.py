"""`python -m tenure` on other threads than the main one."""

import re
import textwrap

import pytest

from support import python

PRELUDE = """
import threading
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(1)
def on_a_thread(function, *args, **kwargs):
    return pool.submit(function, *args, **kwargs).result()
"""
TANHS = """
def step(tanh):
    x = y = torch.ones(1 << 19, requires_grad=True)
    for _ in range(30):
        y = tanh(y)
    y.sum().backward()
    print(x.grad[0].item())
"""


@pytest.fixture
def script(disk):
    def write(*parts):
        path = disk / "script.py"
        path.write_text(PRELUDE + "".join(map(textwrap.dedent, parts)))
        return path

    return write


def test_every_thread_is_served_even_if_another_has_done_the_import(script):
    code = """
        numpy, torch, tenure = (on_a_thread(__import__, n) for n in ("numpy", "torch", "tenure"))
        def make(mib):
            return (
                numpy.ones(mib << 20, "uint8"),
                torch.ones(mib << 21, dtype=torch.uint8),
                tenure.Array.zeros([mib << 22], tenure.DataType.UINT8),
            )
        kept = make(1), on_a_thread(make, 8)
    """
    assert "; 63.0 MiB live at the peak" in python("-m", "tenure", script(code)).stderr


def test_a_scripts_own_block_comes_first_and_the_launchers_workspace_after_it(script):
    code = """
        import numpy, tenure
        def make():
            with tenure.Workspace() as own:
                inside = numpy.ones(1 << 20, "uint8")
            after = numpy.ones(2 << 20, "uint8")
            print(own.stats().live_bytes >> 20)
        on_a_thread(make)
    """
    done = python("-m", "tenure", script(code))
    assert done.stdout == "1\n"
    assert "; 2.0 MiB live at the peak" in done.stderr


@pytest.mark.parametrize("opening", ["own.__enter__()", "own.step()"])
def test_a_cycle_that_is_found_leaves_the_scripts_own_workspace_in_charge(script, opening):
    code = f"""
        import tenure, torch
        model, own, kept = torch.nn.Linear(2, 2), tenure.Workspace(), []
        {opening}
        for _ in range(3):
            model(torch.ones(2))
            kept.append(torch.ones(1 << 20, dtype=torch.uint8))
        print(own.stats().live_bytes >> 20)
    """
    done = python("-m", "tenure", script(code))
    assert done.stdout == "3\n"
    assert "cycles; 0.0 MiB live at the peak" in done.stderr


def test_cycles_are_still_found_after_ctrl_c_in_a_module(script):
    code = """
        import contextlib, signal, torch
        first = torch.nn.Identity()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for delay in range(100, 1100):
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay * 1e-6)
                while True:
                    first(0)
        model = torch.nn.Linear(2, 2)
        for _ in range(5):
            model(torch.ones(2))
    """
    assert "tenure: 5 cycles" in python("-m", "tenure", script(code)).stderr


@pytest.mark.parametrize(
    ("flag", "cap"), [("--limit", "limit_bytes"), ("--ram-budget", "ram_budget")]
)
def test_a_cap_holds_on_every_thread(script, disk, flag, cap):
    code = """
        import numpy
        print(on_a_thread(numpy.ones, 8 << 20, "uint8").size >> 20)
        on_a_thread(numpy.ones, 32 << 20, "uint8")
    """
    done = python("-m", "tenure", flag, "24MiB", script(code), check=False, TMPDIR=disk)
    assert (done.returncode, done.stdout) == (1, "8\n")
    assert cap in done.stderr
    assert "MemoryError" in done.stderr


@pytest.mark.parametrize(
    "code",
    [
        "import torch\non_a_thread(step, torch.tanh)",
        "on_a_thread(int)\nimport torch\non_a_thread(step, torch.nn.Tanh())",
    ],
    ids=["new thread", "thread that is older than the import"],
)
def test_what_another_thread_saves_is_paged(script, disk, code):
    path = script(TANHS, code)
    done = python("-m", "tenure", "--ram-budget", "24MiB", "--directory", disk, path)
    assert done.stdout == python(path).stdout != ""
    assert "MiB written to disk" in done.stderr


def test_a_loop_on_another_thread_has_cycles_and_labels(script, disk):
    code = """
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(256, 256))
        def loop():
            for _ in range(7):
                model(torch.ones(256, 256))
        on_a_thread(loop)
    """
    done = python("-m", "tenure", "--report", disk / "page.html", script(code))
    # The set-up is a cycle, and the last one ends with its thread, which may be after the summary.
    assert re.match(r"tenure: [78] cycles; ", done.stderr)
    assert "0 (Linear)" in (disk / "page.html").read_text()
