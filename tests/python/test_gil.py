"""Calls that may wait let other Python threads run, and the others do not pay for that."""

import sys
import threading
import time

import numpy as np
import pytest

import tenure
from support import DRIVER, MIB, SCRIPTS, array_of, run_code
from tenure import Array, ArrayType, DataType

SOURCE = Array.zeros([4096], DataType.UINT8)
REQUESTS = {
    "Array.empty": lambda: array_of(4096),
    "Array.zeros": lambda: Array.zeros([4096], DataType.UINT8),
    "Array.dup": SOURCE.dup,
    "__dlpack__": lambda: SOURCE.__dlpack__(copy=True),
}


def lets_go_of_the_gil(call, patience=60):
    """Repeats the call while another thread waits for the GIL, which Python never asks back."""
    may_run, has_run = threading.Lock(), []
    may_run.acquire()
    thread = threading.Thread(target=lambda: has_run.append(may_run.acquire()))
    interval = sys.getswitchinterval()
    call()  # the first may import something
    sys.setswitchinterval(1000)
    try:
        thread.start()
        may_run.release()
        end = time.monotonic() + patience
        while not has_run and time.monotonic() < end:
            call()
        return bool(has_run)
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_lets_go_only_under_a_budget(name, ws, disk):
    with tenure.Workspace(ram_budget="24MiB", directory=disk):
        assert lets_go_of_the_gil(REQUESTS[name])
    with ws:
        assert not lets_go_of_the_gil(REQUESTS[name], patience=0.1)


def test_numpy_lets_go_only_while_it_pages(disk):
    """Otherwise `np.array(list)` would fail whenever another thread appends to the list."""
    # Another test imports this module beside the stand-in, whose libstdc++ is too old for conda's.
    import torch

    def lets_go_under_pressure():
        with tenure.Workspace(ram_budget="24MiB", directory=disk):
            _graph = (torch.ones(7 * MIB // 4, requires_grad=True) * 2).sin().sum()
            sizes = iter([MIB, 12 * MIB])
            return lets_go_of_the_gil(lambda: np.empty(next(sizes, MIB), np.uint8), patience=0.05)

    with tenure.Workspace(ram_budget="24MiB", directory=disk):
        assert not lets_go_of_the_gil(lambda: np.empty(MIB), patience=0.1)
    assert any(lets_go_under_pressure() for _ in range(200))


def test_a_managers_requests_let_go_under_a_budget(disk):
    builder = tenure.LayerWorkspaceMgr.builder()
    manager = builder.default_workspace("all", ram_budget="24MiB", directory=disk).build()
    with manager.enter(ArrayType.INPUT):
        assert lets_go_of_the_gil(lambda: manager.create(ArrayType.INPUT, DataType.UINT8, [4096]))
        assert lets_go_of_the_gil(lambda: manager.dup(ArrayType.INPUT, SOURCE))


def test_trimming_and_large_zeros_let_go_and_a_plain_step_does_not(ws):
    assert lets_go_of_the_gil(ws.trim)
    assert lets_go_of_the_gil(lambda: tenure.empty_cache(tenure.Context()))
    assert not lets_go_of_the_gil(ws.step, patience=0.1)
    assert lets_go_of_the_gil(lambda: np.zeros(4 * MIB, np.uint8))


@pytest.mark.skipif(not (DRIVER or tenure.gpu_count()), reason="needs a driver")
def test_requests_on_a_gpu_let_go(monkeypatch):
    code = """
        import tenure
        from test_gil import REQUESTS, SOURCE, lets_go_of_the_gil
        gpu = tenure.Context("gpu")
        assert lets_go_of_the_gil(lambda: SOURCE.to(gpu))
        with tenure.Workspace(context=gpu):
            assert lets_go_of_the_gil(REQUESTS["Array.empty"])
    """
    monkeypatch.chdir(SCRIPTS.parent)
    run_code(code, **DRIVER)


def test_daemon_threads_that_have_let_go_do_not_spoil_the_exit():
    run_code("""
        import threading, time, tenure
        ws = tenure.Workspace()
        def trim():
            while True:
                ws.trim()
        class SlowToGo:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)
        time.kept_until_exit = SlowToGo()
        for _ in range(4):
            threading.Thread(target=trim, daemon=True).start()
    """)
