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


def job_of(line):
    """How many processes it had, and their peak in MiB."""
    (found,) = re.findall(r"; (\d+) processes peaked at ([\d.]+) MiB together", line)
    return int(found[0]), float(found[1])


WORKERS = """
    import multiprocessing, os, time

    def work(together):
        if COPIES:
            table[::4096] = bytes(len(table) // 4096)
        own = bytearray(b"x") * (100 << 20)
        while len(os.listdir("/proc/self/task")) > 1:  # the thread that samples
            time.sleep(0.05)
        together.wait()
        os.kill(os.getpid(), 9)

    if __name__ == "__main__":
        table = bytearray(b"x") * (150 << 20)
        context = multiprocessing.get_context(WAY)
        together = context.Barrier(3)
        workers = [context.Process(target=work, args=[together]) for _ in range(3)]
        [worker.start() for worker in workers]
        [worker.join() for worker in workers]
"""


@pytest.mark.parametrize(
    ("way", "copies", "expected"),
    [("fork", False, 450), ("spawn", False, 450), ("fork", True, 900)],
)
def test_it_covers_killed_workers_and_counts_shared_pages_once(way, copies, expected, tmp_path):
    script = tmp_path / "job.py"
    script.write_text(f"WAY, COPIES = {way!r}, {copies}\n" + textwrap.dedent(WORKERS))
    (line,) = tenure_run(sys.executable, script).stderr.splitlines()
    processes, peak = job_of(line)
    assert processes >= 4
    assert expected <= peak < expected + 60
    assert float(re.search(r"([\d.]+) MiB in all", line)[1]) >= 450


def test_children_that_follow_each_other_do_not_add_up():
    child = f"{sys.executable} -c 'b\"x\" * (100 << 20)'"
    assert 100 < job_of(tenure_run("sh", "-c", f"{child}; {child}; {child}; :").stderr)[1] < 130


def test_what_a_child_paged_counts_even_if_it_is_killed():
    child = "import os, time; kept = b'x' * (300 << 20); time.sleep(0.5); os.kill(os.getpid(), 9)"
    line = tenure_run("--memory=100MiB", "sh", "-c", f'{sys.executable} -c "{child}"; :').stderr
    assert float(re.search(r"and wrote ([\d.]+) MiB", line)[1]) > 150


def test_it_says_so_if_a_child_that_it_could_not_see_was_larger():
    child = f"env -u LD_PRELOAD {sys.executable} -c 'b\"x\" * (100 << 20)'"
    assert "(a larger child process is not counted)" in tenure_run("sh", "-c", f"{child}; :").stderr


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
    ("name", "value"),
    [("ARROW_DEFAULT_MEMORY_POOL", "system"), ("TF_ONEDNN_USE_SYSTEM_ALLOCATOR", "1")],
)
def test_other_libraries_are_pointed_at_malloc_unless_the_user_has_chosen(name, value):
    assert tenure_run("bash", "-c", f"echo ${name}").stdout == f"{value}\n"
    assert tenure_run("printenv", name, **{name: "mine"}).stdout == "mine\n"
