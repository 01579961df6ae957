import asyncio
import errno
import math
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenure
from support import MIB, array_of


def test_each_block_is_a_cycle_and_arrays_outlive_it(ws):
    for _ in range(3):
        with ws as entered:
            kept = array_of(1000)
    assert entered is ws
    assert kept.is_attached
    assert not array_of(1).is_attached
    stats = ws.stats()
    assert (stats.cycles, stats.live_bytes, stats.peak_live_bytes) == (3, 1000, 2000)
    assert "cycles=3, live=1000 B" in repr(stats)
    del kept
    ws.trim()
    assert ws.stats().resident_bytes == 0


def test_a_nested_block_does_not_end_the_cycle(ws):
    with ws:
        with ws:
            pass
        assert ws.stats().cycles == 0
    assert ws.stats().cycles == 1


def test_the_newest_open_block_serves_even_after_an_older_one_steps(ws):
    inner = tenure.Workspace("inner")
    with ws:
        with inner:
            ws.step()
            kept = [array_of(100)]
        kept.append(array_of(10))
    assert (ws.stats().live_bytes, inner.stats().live_bytes) == (10, 100)
    assert (ws.stats().cycles, inner.stats().cycles) == (2, 1)


def test_step_opens_the_workspace_until_leave(ws):
    for _ in range(4):
        ws.step()
        assert array_of(1).is_attached
    assert ws.stats().cycles == 3
    ws.leave()
    ws.leave()
    assert ws.stats().cycles == 4
    assert not array_of(1).is_attached


def test_a_thread_that_ends_leaves(ws):
    with ThreadPoolExecutor(1) as thread:
        thread.submit(ws.step).result()
    # Python's join returns just before the thread's last destructors run.
    for _ in range(1000):
        if ws.stats().cycles == 0:
            time.sleep(0.01)
    assert ws.stats().cycles == 1


def test_a_block_serves_its_own_thread_only(ws):
    with ws, ThreadPoolExecutor(1) as thread:
        assert not thread.submit(array_of, 1).result().is_attached
        with pytest.raises(tenure.ScopeError, match="thread that began it"):
            thread.submit(ws.__exit__, None, None, None).result()


def test_decorates_functions_and_coroutines_but_not_generators(ws):
    @ws
    def make(size):
        """Its own words."""
        return array_of(size)

    @ws
    async def make_later():
        await asyncio.sleep(0)
        return array_of(1)

    def generate():
        yield

    assert make(size=5).is_attached
    assert make.__doc__ == "Its own words."
    assert asyncio.run(make_later()).is_attached
    assert ws.stats().cycles == 2
    with pytest.raises(TypeError, match="use `with`"):
        ws(generate)


def test_memory_shrinks_while_overlapping_blocks_never_all_close(ws):
    async def request(size, done):
        with ws:
            array = array_of(size)
            await done.wait()
            assert array.is_attached

    async def serve():
        held, previous = [], None
        for size in [200 * MIB] + [MIB] * 40:
            done = asyncio.Event()
            task = asyncio.create_task(request(size, done))
            await asyncio.sleep(0)
            if previous:
                previous[1].set()
                await previous[0]
            previous = task, done
            held.append(ws.stats().resident_bytes)
        done.set()
        await task
        return held

    held = asyncio.run(serve())
    assert held[0] >= 200 * MIB
    assert held[-1] <= 8 * MIB
    assert ws.stats().cycles == 41
    assert not array_of(1).is_attached


@pytest.mark.parametrize(
    ("limit", "size"),
    [(999, 999), (1e3, 1000), ("1.5 KiB", 1536), ("2mb", 2_000_000), ("2m", 2 << 20)],
)
def test_the_limit_is_exact(limit, size):
    with tenure.Workspace("capped", limit_bytes=limit):
        with pytest.raises(MemoryError, match=r"'capped'.*limit_bytes"):
            array_of(size + 1)
        assert array_of(size).is_attached


@pytest.mark.parametrize(
    "limit", [0, -1, float("inf"), "", "lots", "1,5GiB", "4X", "0.1", "9999999TiB"]
)
def test_a_bad_size_is_named(limit):
    with pytest.raises(ValueError, match=r"`limit_bytes`: .*(1.5GiB|leave it out)"):
        tenure.Workspace(limit_bytes=limit)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_inherits_no_idle_pages(ws):
    with ws:
        kept = array_of(MIB)
        array_of(100 * MIB)
    if (child := os.fork()) == 0:
        os._exit(ws.stats().resident_bytes // MIB)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
    assert ws.stats().live_bytes == kept.size_bytes


def make_workspace(way, **keywords):
    if way == "Workspace":
        return tenure.Workspace(**keywords)
    builder, kind = tenure.LayerWorkspaceMgr.builder(), tenure.ArrayType.INPUT
    if way == "with_":
        return builder.with_(kind, "one", **keywords).build().workspace(kind)
    return builder.default_workspace("all", **keywords).build().workspace(kind)


@pytest.mark.parametrize("way", ["Workspace", "with_", "default_workspace"])
def test_keep_warm_decides_when_idle_pages_go(way):
    for_good, learnt, never = (make_workspace(way, keep_warm=warm) for warm in (math.inf, None, 0))
    for workspace in (for_good, learnt, never):
        with workspace:
            np.ones(32 * MIB, np.uint8)
    assert never.stats().resident_bytes == 0
    end = time.monotonic() + 60
    while learnt.stats().resident_bytes != 0 and time.monotonic() < end:
        time.sleep(0.05)
    assert learnt.stats().resident_bytes == 0
    assert for_good.stats().resident_bytes >= 32 * MIB


@pytest.mark.parametrize("seconds", [-1, math.nan])
def test_a_bad_keep_warm_is_named(seconds):
    with pytest.raises(ValueError, match="`keep_warm` is negative or not a number"):
        tenure.Workspace(keep_warm=seconds)


def test_lives_in_a_file_when_asked(tmp_path):
    with tenure.Workspace(location=tenure.LocationPolicy.MMAP, directory=tmp_path):
        assert array_of(MIB).is_attached
    with pytest.raises(OSError, match="missing") as raised:
        tenure.Workspace(location=tenure.LocationPolicy.MMAP, directory=tmp_path / "missing")
    assert raised.value.errno == errno.ENOENT
    with pytest.raises(ValueError, match="location"):
        tenure.Workspace(directory=tmp_path)
