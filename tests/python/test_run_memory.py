"""`tenure run --memory` as a command: its options, its messages, and its container."""

import re
import shutil
import subprocess
import sys
import textwrap

import pytest

from support import MIB, run, tenure_run

PEAK = "int(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1]) // 1024"
BIG_SUM = f"""
    import re, numpy
    parts = [numpy.full(5_000_000, float(index)) for index in range(10)]
    print(int(sum(part.sum() for part in parts)), {PEAK})
"""


def code(text):
    return [sys.executable, "-c", textwrap.dedent(text)]


def sum_and_peak(output):
    total, peak = map(int, output.split())
    assert total == 45 * 5_000_000
    return peak


def advised_cap(done):
    assert done.returncode == 125, done.stderr
    return re.search(r"use --memory (\d+MiB) or more\n$", done.stderr)[1]


def test_the_summary_says_what_paging_cost(disk):
    done = tenure_run("--memory", "120MiB", "--directory", disk, *code(BIG_SUM))
    assert sum_and_peak(done.stdout) <= 120 * 1.03
    size = r"[\d.]+ [KMGT]iB"
    assert re.search(
        rf"it read {size} and waited [\d.]+ s for the disk, and wrote {size}, "
        rf"which at this rate is {size} a day\n$",
        done.stderr,
    )
    assert not list(disk.iterdir())


def test_a_program_that_fits_is_told_so_and_leaves_the_folder_alone(disk):
    before = disk.stat().st_mtime_ns
    done = tenure_run("--memory", "1GiB", "--directory", disk, *code(BIG_SUM))
    assert sum_and_peak(done.stdout) > 380
    assert done.stderr.endswith("; it fitted its cap, and paged nothing\n")
    assert disk.stat().st_mtime_ns == before


def test_children_have_the_same_cap_also_under_an_inner_tenure_run(disk):
    inner = ["sh", "-c", 'cd /; tenure run --quiet "$@"; true', "-", *code(BIG_SUM)]
    outer = ["tenure", "run", "--memory=120MiB", "--directory", disk.name, *inner]
    done = subprocess.run(outer, cwd=disk.parent, capture_output=True, text=True, check=True)
    assert sum_and_peak(done.stdout) <= 120 * 1.03


def test_the_variables_alone_set_a_cap():
    library = tenure_run("--quiet", "--memory", "1GiB", "printenv", "LD_PRELOAD").stdout.strip()
    done = run(*code(BIG_SUM), LD_PRELOAD=library, TENURE_MEMORY="120 MiB")
    assert sum_and_peak(done.stdout) <= 120 * 1.03


def test_without_a_cap_no_signal_and_no_io_call_passes_through_tenure():
    library = tenure_run("--quiet", "printenv", "LD_PRELOAD").stdout.strip()
    names = set(run("nm", "-D", "--defined-only", "--just-symbols", library).stdout.split())
    assert "malloc" in names
    assert not names & {"read", "write", "mmap", "sigaction", "close"}
    caught = ["grep", "SigCgt", "/proc/self/status"]
    assert tenure_run("--quiet", *caught).stdout == run(*caught).stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--memory", "lots"], "'lots' is not a size; write it like"),
        (["--memory", "1400"], "a cap of 1.4 KiB is too low to page in; give 32MiB or more, with"),
        (["--directory", "/var/tmp"], "--directory is where --memory pages to"),
        (["--memory", "1GiB", "--directory", "/no/such"], "in '/no/such' (No such file"),
        (["--memory", "1GiB", "--directory", "/bin/sh"], "(Not a directory); set --directory"),
        (["--memory", "1GiB", "--directory", "/proc"], "set --directory or TMPDIR"),
        (["--memory", "1GiB", "--directory", "/dev/shm"], "which is on tmpfs and so in RAM"),
        (["--memory", "1GiB", "--directory", ""], "name a folder"),
    ],
)
def test_a_mistake_is_named_before_the_command_starts(options, cause):
    done = tenure_run("--quiet", *options, "echo", "started", check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


@pytest.mark.parametrize("ending", ["time.sleep(200)", "", "os._exit(0)"])
def test_a_cap_below_what_cannot_be_paged_ends_with_one_that_works(ending):
    program = """
        import os, time
        objects = [str(number) for number in range(3_000_000)]
        blocks = [bytearray(b"x") * 50_000_000 for _ in range(4)]
    """
    done = tenure_run("--memory", "80MiB", *code(f"{program}    {ending}"), check=False)
    assert "cannot be paged, which is too much for a cap of 80 MiB" in done.stderr
    cap = advised_cap(done)
    assert int(cap.removesuffix("MiB")) <= 500
    tenure_run("--memory", cap, *code(program))


def test_a_program_that_thrashes_ends_with_a_cap_that_works():
    program = code("""
        import numpy
        table = numpy.ones(40_000_000)
        print(table[numpy.random.default_rng(0).integers(len(table), size=5_000_000)].sum())
    """)
    done = tenure_run("--memory", "120MiB", *program, check=False)
    assert "does little but wait for the disk" in done.stderr
    assert tenure_run("--memory", advised_cap(done), *program).stdout == "5000000.0\n"


def test_a_file_that_is_mapped_shared_does_not_crowd_the_process_out(disk):
    program = f"""
        import numpy
        table = numpy.memmap({str(disk / "table")!r}, mode="w+", shape=(300, {MIB}))
        for row in table:
            row[:] = 1
        print(sum(int(row.sum()) for row in table))
    """
    assert tenure_run("--memory", "100MiB", *code(program)).stdout == f"{300 * MIB}\n"


def test_the_cap_outlives_the_main_thread_and_does_not_keep_the_process_alive():
    program = """
        import ctypes, threading, time

        def work():
            time.sleep(0.2)
            blocks = [bytearray(b"x") * 50_000_000 for _ in range(4)]
            print(blocks[0].count(b"x"), open("/proc/thread-self/status").read(), flush=True)

        threading.Thread(target=work).start()
        ctypes.CDLL(None).pthread_exit(0)
    """
    output = tenure_run("--memory", "100MiB", *code(program)).stdout
    assert output.startswith("50000000 ")
    assert int(re.search(r"VmHWM:\s*(\d+)", output)[1]) <= 103 * 1024


def test_memory_that_grows_without_a_call_is_seen_after_a_fork():
    program = """
        import mmap, os, time
        block = bytearray(b"x") * 120_000_000
        own = mmap.mmap(-1, 120_000_000, mmap.MAP_PRIVATE)
        if os.fork() == 0:
            os._exit(0)
        for at in range(0, len(own), 4096):
            own[at] = 1
        time.sleep(1)
    """
    assert "a day" in tenure_run("--memory", "200MiB", *code(program)).stderr


@pytest.fixture
def in_container(tmp_path):
    """Runs a shell's command where the cgroups, and shared memory, are folders of the test's."""
    alone = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or run(*alone, "true", check=False).returncode != 0:
        pytest.skip("needs `unshare` and the right to make a mount namespace")

    def run_under(limit, script, *arguments):
        (tmp_path / "memory").mkdir()
        (tmp_path / "memory.max").write_text(f"{limit or 'max'}\n")
        (tmp_path / "memory/memory.limit_in_bytes").write_text(f"{limit or 2**63 - 4096}\n")
        mounts = f"mount --bind {tmp_path} /sys/fs/cgroup && mount -t tmpfs none /dev/shm"
        return run(*alone, "sh", "-c", f"{mounts} && {{ {script}; }}", "-", *arguments)

    return run_under


def test_auto_says_so_when_there_is_no_limit_and_runs_the_command(in_container):
    done = in_container(
        None, 'tenure run --quiet --memory auto sh -c \'"$@"; true\' - "$@"', *code(BIG_SUM)
    )
    assert sum_and_peak(done.stdout) > 380
    assert done.stderr.count("--memory auto found no memory limit") == 1


def test_auto_keeps_separate_commands_under_the_limit_together(in_container):
    worker = """
        import numpy
        parts = [numpy.zeros(2_500_000) for _ in range(15)]
        for _ in range(6):
            for part in parts:
                part += 1
        assert all(part.min() == part.max() == 6 for part in parts)
    """
    # They are stopped for each look, so that the sum is that of one moment. They map the same
    # libraries, whose pages a cgroup is charged for only once.
    watcher = """
        import os, signal, subprocess, sys, time
        command = ["tenure", "run", "--quiet", "--memory", "auto", *sys.argv[1:]]
        workers = [subprocess.Popen(command) for _ in range(3)]
        most = 0
        while running := [worker for worker in workers if worker.poll() is None]:
            for worker in running:
                os.kill(worker.pid, signal.SIGSTOP)
            statm = [open(f"/proc/{worker.pid}/statm").read().split() for worker in running]
            for worker in running:
                os.kill(worker.pid, signal.SIGCONT)
            resident, of_files = ([int(fields[index]) for fields in statm] for index in (1, 2))
            pages = sum(resident) - sum(of_files) + max(of_files)
            most = max(most, pages * os.sysconf("SC_PAGE_SIZE"))
            time.sleep(0.01)
        print(most, *(worker.returncode for worker in workers))
    """
    done = in_container(400 * MIB, '"$@"', *code(watcher), *code(worker))
    most, *exit_codes = map(int, done.stdout.split())
    assert exit_codes == [0, 0, 0], done.stderr
    assert 300 * MIB < most <= 400 * MIB
