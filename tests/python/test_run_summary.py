"""The line that `tenure run` leaves at exit."""

import os
import re
import subprocess
import sys
import textwrap

import pytest

from support import tenure_run


def summary_of(code, *options, **environment):
    return tenure_run(*options, sys.executable, "-c", textwrap.dedent(code), **environment).stderr


def test_it_says_what_was_served_and_the_peak():
    line = summary_of("for _ in range(30): b'x' * (100 << 20)")
    figures = r"served (\d+) large requests, 2.9 GiB in all, from at most (\S+) MiB; the process"
    count, held, peak = re.fullmatch(rf"tenure: {figures} peaked at (\S+) MiB\n", line).groups()
    assert 30 <= int(count) < 100
    assert 100 <= float(held) < float(peak) < 140


def test_quiet_prints_nothing_also_inside_another_run():
    assert summary_of("b'x' * (9 << 20)", "--quiet") == ""
    assert summary_of("b'x' * (9 << 20)", "tenure", "run", "--quiet") == ""


def test_only_the_commands_own_process_prints():
    code = """
        import os, subprocess, sys
        subprocess.run([sys.executable, "-c", "b'x' * (90 << 20)"])
        os.system("true")
        if os.fork():
            os.wait()
    """
    assert re.fullmatch(r"tenure: served .* \(child processes not counted\)\n", summary_of(code))


@pytest.mark.parametrize("command", [["sh", "-c", "exit"], ["sleep", "0"]])
def test_a_program_that_skips_its_handlers_or_closes_its_streams_in_one_has_it(command):
    assert re.fullmatch(r"tenure: served no large request; .*\n", tenure_run(*command).stderr)


def test_it_never_goes_into_a_file_that_took_the_place_of_standard_error(tmp_path):
    data = tmp_path / "data"
    code = f"import os; os.close(2); os.write(os.open({str(data)!r}, os.O_CREAT | os.O_RDWR), b'x')"
    assert summary_of(code) == ""
    assert data.read_text() == "x"


def test_a_reader_that_has_gone_does_not_change_the_exit_code():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as broken:
        assert subprocess.run(["tenure", "run", "true"], stderr=broken).returncode == 0


@pytest.mark.parametrize("has_arena", [True, False])
def test_onnx_runtimes_arena_gets_a_hint(has_arena):
    code = f"""
        import numpy, onnx.parser, onnxruntime
        onnxruntime.disable_telemetry_events()
        model = onnx.parser.parse_model('''<ir_version: 8, opset_import: ["" : 17]>
            spread (float[N] x) => (float[1] y) {{
                e = Exp(x)  s = Sin(e)  t = Add(s, e)  y = ReduceMax(t) }}''')
        options = onnxruntime.SessionOptions()
        options.enable_cpu_mem_arena = {has_arena}
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        for _ in range(10):
            session.run(None, dict(x=numpy.ones(1 << 23, numpy.float32)))
    """
    assert ("enable_cpu_mem_arena" in summary_of(code)) == has_arena


@pytest.mark.parametrize(
    ("library", "work", "hint", "silenced_by"),
    [
        (
            "libtensorflow_framework.so.2",
            "ctypes.memset(aligned_alloc(64, 128 << 20), 1, 128 << 20)",
            "TF_ONEDNN_USE_SYSTEM_ALLOCATOR=1",
            None,
        ),
        (
            "libarrow.so.2200",
            "mmap.mmap(-1, 200 << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)",
            "ARROW_DEFAULT_MEMORY_POOL=system",
            {"ARROW_DEFAULT_MEMORY_POOL": "system"},
        ),
    ],
)
def test_a_hint_needs_both_the_library_and_its_way_with_memory(
    library, work, hint, silenced_by, tmp_path
):
    """An empty library of that name stands in for the framework."""
    subprocess.run(["cc", "-shared", "-xc", os.devnull, "-o", tmp_path / library], check=True)
    prelude = "import ctypes, mmap; aligned_alloc = ctypes.CDLL(None).aligned_alloc"
    prelude += "; aligned_alloc.restype = ctypes.c_void_p"
    load = f"ctypes.CDLL({str(tmp_path / library)!r})"
    assert hint in summary_of(f"{prelude}; {load}; {work}")
    assert hint not in summary_of(f"{prelude}; {work}")
    assert hint not in summary_of(f"{prelude}; {load}; b'x' * (200 << 20)")
    assert not silenced_by or hint not in summary_of(f"{prelude}; {load}; {work}", **silenced_by)
