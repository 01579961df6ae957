import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import tenure
from support import MIB, resident_bytes, run_code

HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")
HAS_HUGE_PAGES_ON_REQUEST = HUGE_PAGES.exists() and "[madvise]" in HUGE_PAGES.read_text()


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


@pytest.mark.parametrize("size", [MIB + 5, 3 * MIB + 5])
def test_zeros_are_zero_where_only_some_pages_were_written(ws, size):
    with ws:
        for offset in (0, 4095, 4096, 9000, 0):
            zeros = np.zeros(size, np.uint8)
            assert not zeros.any()
            zeros[offset::12288] = zeros[-1] = 1
            del zeros


@pytest.mark.parametrize(("count", "size"), [(1, 2048 * MIB), (48, 16 * MIB), (512, MIB)])
def test_untouched_zeros_come_from_the_workspace_and_cost_nothing(ws, count, size):
    before = resident_bytes()
    for _ in range(2):
        with ws:
            zeros = [np.zeros(size, np.uint8) for _ in range(count)]
            assert ws.stats().live_bytes == count * size
            assert resident_bytes() - before < 32 * MIB
            del zeros


@pytest.mark.skipif(not HAS_HUGE_PAGES_ON_REQUEST, reason="needs huge pages on `madvise`")
@pytest.mark.parametrize("setting", [0, 1])
def test_a_new_array_asks_for_huge_pages_where_numpy_would(setting):
    code = """
        import contextlib, re, numpy, tenure
        def has_asked(array):
            address = array.ctypes.data + array.nbytes // 2
            pattern = r"(?ms)^(\\w+)-(\\w+) .*?^VmFlags:(.*?)$"
            for low, high, flags in re.findall(pattern, open("/proc/self/smaps").read()):
                if int(low, 16) <= address < int(high, 16):
                    return "hg" in flags.split()
        for block in (contextlib.nullcontext, tenure.Workspace):
            for make, mib in [(numpy.empty, 3), (numpy.empty, 40), (numpy.zeros, 40)]:
                with block():
                    print(has_asked(make(mib << 20, "uint8")))
    """
    answers = run_code(code, NUMPY_MADVISE_HUGEPAGE=setting).stdout.split()
    assert answers[3:] == answers[:3]
    assert answers[:2] == ["False", str(bool(setting))]


def test_a_resized_array_keeps_its_elements_and_its_workspace(ws):
    with ws:
        values = np.arange(1000)
        values.resize(100_000, refcheck=False)
        assert ws.stats().live_bytes == values.nbytes
        parsed = np.fromstring("1 " * 20_000, sep=" ")
    assert parsed.sum() == 20_000
    del parsed
    values.resize(500, refcheck=False)
    assert values.tolist() == list(range(500))
    assert ws.stats().live_bytes == values.nbytes
    values.resize(0, refcheck=False)
    del values
    assert ws.stats().live_bytes == 0


def test_a_growing_array_needs_no_room_for_a_copy_and_survives_a_refusal():
    with tenure.Workspace(limit_bytes=64 * MIB):
        values = np.full(40 * MIB, 7, np.uint8)
        values.resize(60 * MIB, refcheck=False)
        with pytest.warns(RuntimeWarning, match="limit_bytes"), pytest.raises(MemoryError):
            values.resize(65 * MIB, refcheck=False)
    assert (values[: 40 * MIB] == 7).all()
    assert (values.size, values[40 * MIB :].any()) == (60 * MIB, False)


def test_an_array_that_began_small_is_counted_once_it_has_grown():
    with tenure.Workspace(limit_bytes=MIB) as ws:
        values = np.arange(10)
        with pytest.warns(RuntimeWarning, match="limit_bytes"), pytest.raises(MemoryError):
            values.resize(MIB, refcheck=False)
        values.resize(1000, refcheck=False)
    assert ws.stats().live_bytes == values.nbytes
    assert values.tolist() == [*range(10), *[0] * 990]


def test_a_forked_child_can_resize_an_array_that_it_shares(tmp_path):
    done = run_code(f"""
        import os, numpy, tenure
        with tenure.Workspace(location=tenure.LocationPolicy.MMAP, directory="{tmp_path}"):
            values = numpy.ones(1 << 16, "uint8")
        if os.fork() == 0:
            values.resize(1 << 20, refcheck=False)
            values += 1
        else:
            os.wait()
        print(values.sum(), flush=True)
    """)
    assert done.stdout.split() == [str((1 << 20) + (1 << 16)), str(1 << 16)]


def test_the_limit_raises_memory_error():
    with tenure.Workspace(limit_bytes=MIB):
        for make in (np.empty, np.zeros):
            with pytest.warns(RuntimeWarning, match="limit_bytes"), pytest.raises(MemoryError):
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
