"""Each function is one test of serve_onnxruntime, which needs a process of its own."""

import gc
import mmap
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import onnxruntime
import pytest

import tenure

MIB = 1 << 20
# For x of n rows and 4 columns, it gives the sum of each row of the n by n matrix x x^T.
MODEL = Path(__file__).parents[2] / "fixtures/gram.onnx"


def make_session(workspace, model=MODEL, **settings):
    options = onnxruntime.SessionOptions()
    for name, value in settings.items():
        setattr(options, name, value)
    if workspace:
        tenure.serve_onnxruntime(workspace, options)
    return onnxruntime.InferenceSession(model, options)


def rows(count):
    return numpy.random.default_rng(count).random((count, 4), numpy.float32)


def run(session, count):
    return session.run(None, {"x": rows(count)})[0]


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def sessions_share_one_floor_and_give_the_same_results():
    ws = tenure.Workspace()
    first, second, stock = make_session(ws), make_session(ws), make_session(None)
    for count in (2048, 1, 0, 2048):
        for session in (first, second):
            numpy.testing.assert_array_equal(run(session, count), run(stock, count), strict=True)
    run(stock, 4096)
    assert 16 * MIB <= ws.stats().peak_live_bytes < 17 * MIB
    assert ws.stats().resident_bytes < 24 * MIB


def an_outliers_memory_goes_back():
    session = make_session(tenure.Workspace())
    run(session, 64)
    loaded = resident_bytes()
    run(session, 8192)
    deadline = time.monotonic() + 60
    while resident_bytes() > loaded + 16 * MIB:
        assert time.monotonic() < deadline
        time.sleep(0.1)


def concurrent_runs_keep_their_results():
    ws = tenure.Workspace()
    session, stock = make_session(ws), make_session(None)
    loaded = ws.stats().live_bytes
    counts = [*range(1, 1000, 7)]
    with ThreadPoolExecutor(8) as threads:
        outputs = list(threads.map(lambda count: run(session, count), counts))
    assert all(map(numpy.array_equal, outputs, (run(stock, count) for count in counts)))
    del outputs
    assert ws.stats().live_bytes == loaded


def an_output_outlives_its_session_and_the_workspace():
    session = make_session(tenure.Workspace())
    array = run(session, 500)
    x = onnxruntime.OrtValue.ortvalue_from_numpy(rows(500))
    [value] = session.run_with_ort_values(None, {"x": x})
    expected = array.copy()
    run(session, 499)
    del session
    gc.collect()
    assert numpy.array_equal(array, expected)
    assert numpy.array_equal(value.numpy(), expected)


def bound_outputs_come_from_the_workspace_or_from_the_caller():
    ws = tenure.Workspace()
    session = make_session(ws)
    expected, loaded = run(make_session(None), 1000), ws.stats().live_bytes
    binding = session.io_binding()
    binding.bind_cpu_input("x", rows(1000))
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert numpy.array_equal(binding.get_outputs()[0].numpy(), expected)
    assert ws.stats().live_bytes >= loaded + expected.nbytes

    own = numpy.zeros(1000, numpy.float32)
    binding.bind_output("y", "cpu", 0, numpy.float32, own.shape, own.ctypes.data)
    session.run_with_iobinding(binding)
    assert numpy.array_equal(own, expected)
    assert ws.stats().live_bytes == loaded


def the_limit_fails_one_run():
    ws = tenure.Workspace("small", limit_bytes="8MiB")
    for mode in onnxruntime.ExecutionMode.__members__.values():
        session = make_session(ws, execution_mode=mode)
        loaded = ws.stats().live_bytes
        with pytest.raises(Exception, match=r"workspace 'small': cannot allocate .*`limit_bytes`"):
            run(session, 2048)
        assert ws.stats().live_bytes == loaded
        assert numpy.array_equal(run(session, 1024), run(make_session(None), 1024))


def a_block_marks_a_run_as_a_cycle():
    ws = tenure.Workspace(record=True)
    session = make_session(ws)
    for count in (1024, 512):
        with ws:
            run(session, count)
    assert MIB <= ws.stats().last_cycle_bytes < 2 * MIB
    assert max(block.size for block in ws.trace().blocks) >= 4 * MIB


def a_second_workspace_is_refused_and_changes_nothing():
    session = make_session(tenure.Workspace("first"))
    options = onnxruntime.SessionOptions()
    with pytest.raises(ValueError, match=r"'second' cannot serve .* 'first'; pass that one"):
        tenure.serve_onnxruntime(tenure.Workspace("second"), options)
    assert options.enable_cpu_mem_arena
    with pytest.raises(TypeError, match=r"of type InferenceSession; pass the .*SessionOptions"):
        tenure.serve_onnxruntime(tenure.Workspace(), session)
    with pytest.raises(TypeError, match=r"of type SessionOptions; pass a tenure\.Workspace first"):
        tenure.serve_onnxruntime(options, tenure.Workspace())
    assert run(session, 3).shape == (3,)


def exit_is_clean_with_sessions_and_outputs_alive():
    session = make_session(tenure.Workspace())
    # Cycles, and another module's attributes, go last of all.
    kept = [session, run(session, 1000), session.io_binding()]
    kept.append(kept)
    threading.kept = kept
    threading.Thread(target=lambda: (time.sleep(0.1), kept.append(run(session, 2000)))).start()


TESTS = [
    sessions_share_one_floor_and_give_the_same_results,
    an_outliers_memory_goes_back,
    concurrent_runs_keep_their_results,
    an_output_outlives_its_session_and_the_workspace,
    bound_outputs_come_from_the_workspace_or_from_the_caller,
    the_limit_fails_one_run,
    a_block_marks_a_run_as_a_cycle,
    a_second_workspace_is_refused_and_changes_nothing,
    exit_is_clean_with_sessions_and_outputs_alive,
]

if __name__ == "__main__":
    onnxruntime.disable_telemetry_events()
    globals()[sys.argv[1]]()
    print(onnxruntime.__version__)
