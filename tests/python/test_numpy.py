import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import tenure
from support import MIB, resident_bytes, run_code


def test_arrays_come_from_the_workspace_only_inside(ws):
    before = np.ones(MIB, np.uint8)
    with ws:
        inside = before + 1
        del before
    after = inside + 1
    assert ws.stats().live_bytes == MIB
    assert inside.ctypes.data % 64 == 0
    assert get_handler_name(after) == get_handler_name() == "default_allocator"
    del inside
    assert ws.stats().live_bytes == 0


@pytest.mark.parametrize("size", [100, 5000, 3 * MIB, 40 * MIB])
def test_zeros_are_zero_in_used_memory(ws, size):
    with ws:
        np.full(size, 255, np.uint8)
        assert not np.zeros(size, np.uint8).any()


def test_huge_untouched_zeros_cost_nothing(ws):
    before = resident_bytes()
    for _ in range(2):
        with ws:
            zeros = np.zeros(2048 * MIB, np.uint8)
            assert zeros[-1] == 0
    assert resident_bytes() - before < 32 * MIB


def test_resizing_keeps_the_elements_inside_and_outside(ws):
    with ws:
        values = np.arange(1000)
        values.resize(100_000, refcheck=False)
        assert ws.stats().live_bytes >= values.nbytes
        parsed = np.fromstring("1 " * 20_000, sep=" ")
    assert parsed.sum() == 20_000
    del parsed
    values.resize(500, refcheck=False)
    assert values.tolist() == list(range(500))
    assert ws.stats().live_bytes == 0


def test_the_limit_raises_memory_error():
    with tenure.Workspace(limit_bytes=MIB):
        for make in (np.empty, np.zeros):
            with pytest.raises(MemoryError):
                make(MIB)
        assert np.ones(1000).sum() == 1000


def test_threads_and_tasks_are_served(ws):
    @ws
    async def in_task():
        await asyncio.sleep(0)
        return np.ones(MIB, np.uint8)

    async def overlap():
        return await asyncio.gather(in_task(), in_task())

    with ThreadPoolExecutor(1) as thread:
        kept = [thread.submit(ws(np.ones), MIB, np.uint8).result(), *asyncio.run(overlap())]
    assert ws.stats().live_bytes // MIB == len(kept)


def test_numpy_may_be_imported_inside_the_block():
    done = run_code("""
        import tenure
        with tenure.Workspace() as ws:
            import numpy
            kept = numpy.ones(1 << 20, "uint8")
        print(ws.stats().live_bytes >> 20, type(numpy.__loader__).__name__)
    """)
    assert done.stdout == "1 SourceFileLoader\n"
