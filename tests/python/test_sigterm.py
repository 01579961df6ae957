"""SIGTERM under `python -m tenure`. No script imports PyTorch, so each starts at once."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap

import pytest

from support import python

PRELUDE = """
import ctypes, multiprocessing, os, signal, sys, threading, time, tenure
kept = tenure.Array.zeros([1 << 20], tenure.DataType.INT8)
def ready():
    print("ready", flush=True)
"""
SUMMARY = "tenure: no cycle found; 1.0 MiB live at the peak, 1.0 MiB held at the end"
KILLED = -signal.SIGTERM
AS_FIRST_PROCESS = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child"]


@pytest.fixture
def run(tmp_path):
    """Runs a script, and sends SIGTERM if it says "ready". Checks that there is one summary and a
    page, and returns the exit status and what else the script printed."""

    def run_script(code, launcher=()):
        script, page = tmp_path / "script.py", tmp_path / "page.html"
        script.write_text(PRELUDE + textwrap.dedent(code))
        command = [*launcher, sys.executable, "-u", "-m", "tenure", "--report", page, script]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
        with subprocess.Popen(command, **pipes) as process, contextlib.ExitStack() as at_end:
            at_end.callback(process.kill)
            if (first_line := process.stdout.readline()) == b"ready\n":
                first_line = b""
                process.terminate()
            output, errors = process.communicate(timeout=60)
        assert errors.decode().splitlines()[-2:] == [SUMMARY, f"tenure: the report is in {page}"]
        assert errors.count(b"live at the peak") == 1
        assert "The peak is 1.0 MiB" in page.read_text()
        return process.returncode, (first_line + output).decode().split()

    return run_script


@pytest.mark.parametrize(
    "activity",
    [
        "while True: tenure.Array.empty([0], tenure.DataType.INT8)",
        "threading.Event().wait()",
        "signal.pause()",
        "while True: ctypes.PyDLL(None).sleep(1000)",
        "sum(range(1 << 60))",
    ],
    ids=["busy", "blocked", "paused", "asleep with the GIL", "in native code with the GIL"],
)
def test_the_page_is_written_and_the_signal_ends_the_process(run, activity):
    assert run(f"ready()\n{activity}") == (KILLED, [])


def test_the_scripts_own_handler_is_in_charge(run):
    code = """
        signal.signal(signal.SIGTERM, lambda *_: print("handled") or sys.exit(3))
        ready()
        while True:
            time.sleep(0.01)
    """
    assert run(code) == (3, ["handled"])


def test_a_library_finds_the_default_action_and_may_put_it_back_and_raise_it(run):
    """Lightning looks at the handler that it finds, and uvicorn ends in this way."""
    code = """
        found = signal.signal(signal.SIGTERM, print)
        print(found is signal.SIG_DFL)
        signal.signal(signal.SIGTERM, found)
        signal.raise_signal(signal.SIGTERM)
        time.sleep(1000)
    """
    assert run(code) == (KILLED, ["True"])


def test_a_signal_that_was_ignored_stays_ignored(run):
    ignoring = ["sh", "-c", 'trap "" TERM; exec "$@"', "sh"]
    code = "signal.raise_signal(signal.SIGTERM)\nprint(signal.getsignal(signal.SIGTERM).name)"
    assert run(code, ignoring) == (0, ["SIG_IGN"])


def test_a_script_can_block_the_signal_and_wait_for_it(run):
    code = """
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        ready()
        print(signal.sigwait({signal.SIGTERM}).name)
    """
    assert run(code) == (0, ["SIGTERM"])


def test_a_forked_child_just_ends(run):
    code = """
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[1000])
        child.start()
        child.terminate()
        child.join()
        print(child.exitcode)
    """
    assert run(code) == (0, [str(KILLED)])


def test_no_thread_of_ours_is_there_at_a_fork_and_the_signal_is_caught_after_it(run):
    """From Python 3.12 on, a further thread would cause a warning."""
    code = """
        threads = []
        os.register_at_fork(after_in_parent=lambda: threads.extend(os.listdir("/proc/self/task")))
        if os.fork() == 0:
            os._exit(0)
        os.wait()
        print(len(threads))
        signal.raise_signal(signal.SIGTERM)
        time.sleep(1000)
    """
    assert run(code) == (KILLED, ["1"])


def test_neither_is_the_thread_that_releases_idle_pages(tmp_path):
    (script := tmp_path / "script.py").write_text(
        PRELUDE
        + textwrap.dedent("""
            import numpy
            def threads():
                return len(os.listdir("/proc/self/task"))
            before = threads()
            numpy.ones(8 << 20)
            print(threads() - before, flush=True)
            os.register_at_fork(after_in_parent=lambda: print(threads()))
            if os.fork() == 0:
                os._exit(0)
        """)
    )
    assert python("-m", "tenure", script, OPENBLAS_NUM_THREADS="1").stdout.split() == ["1", "1"]


def test_a_launcher_that_runs_again_in_one_process_can_still_fork_and_be_stopped(tmp_path):
    (script := tmp_path / "script.py").write_text(
        PRELUDE + "os.fork() or os._exit(0)\nsignal.raise_signal(signal.SIGTERM)\ntime.sleep(1000)"
    )
    done = python("-m", "tenure", "-m", "tenure", script, check=False)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (KILLED, SUMMARY)


def test_the_first_process_of_a_container_ends_too(run):
    if os.system(" ".join([*AS_FIRST_PROCESS, "true"])) != 0:
        pytest.skip("needs `unshare` and the right to make a PID namespace")
    code = "print(os.getpid())\nos.kill(os.getpid(), signal.SIGTERM)\ntime.sleep(1000)"
    assert run(code, AS_FIRST_PROCESS) == (128 + signal.SIGTERM, ["1"])


def test_the_thread_that_awaits_it_does_not_outlive_the_scripts_own(tmp_path):
    (tmp_path / "last.py").write_text("import ctypes\nctypes.CDLL(None).pthread_exit(0)\n")
    done = subprocess.run([sys.executable, "-m", "tenure", tmp_path / "last.py"], timeout=30)
    assert done.returncode == 0
