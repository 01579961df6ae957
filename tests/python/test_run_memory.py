"""`tenure run --memory` as a command: its options, its messages, and its container."""

import os
import pty
import re
import shutil
import subprocess
import sys
import textwrap

import pytest

from support import MIB, run, tenure_run

#: How near a cap the peak stays depends on the load, and is for the benchmarks to measure.
SLACK = 1.5
PEAK = "int(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1]) // 1024"
BIG_SUM = f"""
    import re, time, numpy
    def paced(items):
        for item in items:
            time.sleep(0.05)
            yield item
    parts = [numpy.full(5_000_000, float(index)) for index in paced(range(10))]
    print(int(sum(part.sum() for part in paced(parts))), {PEAK})
"""


def code(text):
    return [sys.executable, "-c", textwrap.dedent(text)]


def sum_and_peak(output):
    total, peak = map(int, output.split())
    assert total == 45 * 5_000_000
    return peak


def advised_cap(said):
    (cap,) = re.findall(r"use --memory (\d+MiB) or more\n", said)
    return cap


def test_the_summary_says_what_paging_cost(disk):
    done = tenure_run("--memory", "120MiB", "--directory", disk, *code(BIG_SUM))
    assert sum_and_peak(done.stdout) <= 120 * SLACK
    size = r"[\d.]+ [KMGT]iB"
    assert re.search(
        rf"it read {size} and waited [\d.]+ s for the disk, and wrote {size}, "
        rf"which at this rate is {size} a day\n$",
        done.stderr,
    )
    assert not list(disk.iterdir())


def test_one_line_says_when_a_job_starts_to_page_unless_it_is_quiet(disk):
    twice = ["--memory", "120MiB", "--directory", disk, "sh", "-c", '"$@"; "$@"; :', "-"]
    said = tenure_run(*twice, *code(BIG_SUM)).stderr.splitlines()
    assert len(said) == 2
    assert said[0].endswith(f" is near its cap of 120 MiB, and pages to {disk}")
    assert tenure_run("--quiet", *twice, *code(BIG_SUM)).stderr == ""


def test_a_terminal_shows_the_rate_while_paging_lasts():
    program = """
        import numpy, time
        table = numpy.ones(30_000_000)
        start = time.monotonic()
        while time.monotonic() < start + 3:
            table += 1
    """
    shown = bytearray()

    def read(terminal):
        shown.extend(text := os.read(terminal, 4096))
        return text

    assert pty.spawn(["tenure", "run", "--memory", "120MiB", *code(program)], read) == 0
    margins = re.findall(rb"\x1b7\x1b\[\d+G *(.*?)\x1b8", shown)
    assert re.fullmatch(rb"tenure: paging \d+ MiB/s in, \d+ MiB/s out", margins[0])
    assert margins[-1] == b""


def test_the_disk_option_bounds_the_file_and_the_job_goes_on():
    program = """
        import os, numpy, time
        parts = [numpy.full(5_000_000, float(index + 1)) for index in range(10)]
        time.sleep(0.3)
        files = [f"/proc/self/fd/{number}" for number in os.listdir("/proc/self/fd")]
        nameless = [file for file in files if os.path.isfile(file) and os.stat(file).st_nlink == 0]
        print(sum(os.stat(file).st_blocks for file in nameless) * 512)
        print(int(sum(part.sum() for part in parts)))
    """
    done = tenure_run("--quiet", "--memory", "120MiB", "--disk", "50MiB", *code(program))
    stored, total = map(int, done.stdout.split())
    assert total == 55 * 5_000_000
    assert 40 * MIB < stored <= 51 * MIB
    assert re.search(r"above its cap .*raise --disk, or the quota there, or use", done.stderr)


def test_a_size_is_for_all_processes_together():
    program = """
        import multiprocessing, numpy

        def work(barrier):
            table = numpy.ones(10_000_000)
            barrier.wait()
            barrier.wait()
            assert table.sum() == len(table)

        def resident(process):
            rollup = open(f"/proc/{process.pid}/smaps_rollup").read()
            return int(rollup.split("Pss:")[1].split()[0]) // 1024

        context = multiprocessing.get_context("fork")
        barrier = context.Barrier(7)
        workers = [context.Process(target=work, args=[barrier]) for _ in range(6)]
        for worker in workers:
            worker.start()
        barrier.wait()
        print(sum(map(resident, workers)))
        barrier.wait()
        for worker in workers:
            worker.join()
            assert worker.exitcode == 0
    """
    assert int(tenure_run("--memory", "200MiB", *code(program)).stdout) <= 200 * SLACK


def test_pythons_objects_are_paged():
    program = f"""
        import re
        names = [str(number) for number in range(4_000_000)]
        print(sum(map(len, names)), {PEAK})
    """
    total, peak = map(int, tenure_run("--memory", "100MiB", *code(program)).stdout.split())
    assert total == 26_888_890
    assert peak <= 100 * SLACK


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
    assert sum_and_peak(done.stdout) <= 120 * SLACK


def test_the_variables_alone_set_a_cap():
    library = tenure_run("--quiet", "--memory", "1GiB", "printenv", "LD_PRELOAD").stdout.strip()
    done = run(*code(BIG_SUM), LD_PRELOAD=library, TENURE_MEMORY="120 MiB")
    assert sum_and_peak(done.stdout) <= 120 * SLACK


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
        (["--disk", "1GiB"], "--disk bounds what --memory pages"),
        (["--memory", "1GiB", "--disk", "20"], "a --disk of 20 B is too low"),
        (["--memory", "1GiB", "--disk", "much"], "'much' is not a size"),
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


def test_where_the_default_folder_cannot_be_paged_to_the_command_runs_with_one_note():
    done = tenure_run("--quiet", "--memory=1GiB", "sh", "-c", "/bin/echo a", TMPDIR="/dev/shm")
    assert done.stdout == "a\n"
    assert re.fullmatch(
        r"tenure: sh runs without a cap: .* on tmpfs .*--directory.*\n", done.stderr
    )


def test_bad_variables_do_not_end_a_process():
    library = tenure_run("--quiet", "--memory", "1GiB", "printenv", "LD_PRELOAD").stdout.strip()
    done = run("sh", "-c", "/bin/echo a; /bin/echo b", LD_PRELOAD=library, TENURE_MEMORY="lots")
    assert done.stdout == "a\nb\n"
    assert done.stderr.count("runs without a cap: 'lots' is not a size") == 1


@pytest.mark.parametrize("ending", ["time.sleep(4)", "", "os._exit(0)"])
def test_a_cap_below_what_cannot_be_paged_is_passed_with_one_note_of_a_cap_that_works(ending):
    program = """
        import mmap, os, time
        shared = mmap.mmap(-1, 150 << 20)
        shared[::4096] = b"x" * (len(shared) // 4096)
        time.sleep(0.3)
        blocks = [bytearray(b"x") * 50_000_000 for _ in range(4)]
        print(sum(block.count(b"x") for block in blocks), flush=True)
    """
    done = tenure_run("--memory", "80MiB", *code(f"{program}    {ending}"))
    assert done.stdout == "200000000\n"
    assert re.search(r"goes on above its cap of 80 MiB, because \d+ MiB cannot be", done.stderr)
    cap = advised_cap(done.stderr)
    assert int(cap.removesuffix("MiB")) <= 500
    assert tenure_run("--quiet", "--memory", cap, *code(program)).stderr == ""


def test_random_lookups_read_little_more_than_their_pages():
    program = """
        import numpy, resource
        table = numpy.ones(40_000_000)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
        print(table[numpy.arange(3000) * 7_654_321 % len(table)].sum())
        print((resource.getrusage(resource.RUSAGE_SELF).ru_inblock - before) * 512)
    """
    total, read = tenure_run("--memory", "160MiB", *code(program)).stdout.split()
    assert total == "3000.0"
    assert int(read) < 600 * MIB  # whole frames would be 3,000


def test_guard_mode_survives_signals_under_a_cap():
    program = """
        import os, signal
        kept = bytearray(1 << 20)
        signal.set_wakeup_fd(os.open(os.devnull, os.O_WRONLY | os.O_NONBLOCK))
        signals = []
        signal.signal(signal.SIGALRM, lambda *_: signals.append(1))
        signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
        while len(signals) < 2000:
            [bytes(600) for _ in range(100)]
        signal.setitimer(signal.ITIMER_REAL, 0)
        print("ended")
    """
    assert (
        tenure_run("--memory", "200MiB", *code(program), TENURE_DEBUG="GUARD").stdout == "ended\n"
    )


def test_mpi_is_told_not_to_read_other_ranks_unless_the_user_has_decided():
    look = ["printenv", "MPIR_CVAR_CH4_CMA_ENABLE"]
    assert tenure_run("--memory", "1GiB", *look).stdout == "0\n"
    assert tenure_run("--memory", "1GiB", *look, MPIR_CVAR_CH4_CMA_ENABLE=1).stdout == "1\n"
    assert tenure_run(*look, check=False).stdout == ""


@pytest.mark.parametrize("mode", ["r", "c"])
def test_shuffled_rows_of_a_mapped_file_are_not_paged(disk, mode):
    (disk / "rows").write_bytes(b"\1" * 150_000 * 2048)
    program = f"""
        import numpy
        rows = numpy.memmap({str(disk / "rows")!r}, mode={mode!r}, shape=(150_000, 2048))
        order = numpy.random.default_rng(0).permutation(len(rows))
        print(sum(int(rows[index].sum()) for index in order))
    """
    done = tenure_run("--memory", "100MiB", *code(program))
    assert done.stdout == f"{150_000 * 2048}\n"
    assert not re.search(r"and wrote (\d\d\d\.\d MiB|[\d.]+ [GT]iB)", done.stderr)
    assert mode == "c" or "fitted its cap but for the files that it mapped" in done.stderr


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
    assert int(re.search(r"VmHWM:\s*(\d+)", output)[1]) <= 100 * 1024 * SLACK


def test_exit_handlers_then_have_a_usual_stack_and_get_signals(tmp_path):
    (tmp_path / "last.c").write_text("""
        #include <pthread.h>
        #include <signal.h>
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        void at_end(void) {
          char deep[3 << 20];
          memset(deep, 1, sizeof deep);
          raise(SIGTERM * deep[0]);
        }
        int main(void) {
          memset(malloc(50 << 20), 1, 50 << 20);
          atexit(at_end);
          pthread_exit(0);
        }
    """)
    run("gcc", "-pthread", tmp_path / "last.c", "-o", tmp_path / "last")
    assert tenure_run("--memory", "1GiB", "--", tmp_path / "last", check=False).returncode == -15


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
    """Runs a shell's command where the cgroups are a folder of the test's."""
    alone = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or run(*alone, "true", check=False).returncode != 0:
        pytest.skip("needs `unshare` and the right to make a mount namespace")

    def run_under(limit, script, *arguments):
        (tmp_path / "memory").mkdir()
        (tmp_path / "memory.max").write_text(f"{limit or 'max'}\n")
        (tmp_path / "memory/memory.limit_in_bytes").write_text(f"{limit or 2**63 - 4096}\n")
        mounts = f"mount --bind {tmp_path} /sys/fs/cgroup"
        return run(*alone, "sh", "-c", f"{mounts} && {{ {script}; }}", "-", *arguments)

    return run_under


def test_auto_says_so_when_there_is_no_limit_and_runs_the_command(in_container):
    done = in_container(
        None, 'tenure run --quiet --memory auto sh -c \'"$@"; true\' - "$@"', *code(BIG_SUM)
    )
    assert sum_and_peak(done.stdout) > 380
    assert done.stderr.count("--memory auto found no memory limit") == 1


def test_auto_by_variable_says_so_too(in_container):
    library = tenure_run("--quiet", "--memory", "1GiB", "printenv", "LD_PRELOAD").stdout.strip()
    done = in_container(None, f"LD_PRELOAD={library} TENURE_MEMORY=auto sh -c '/bin/true; ls'")
    assert done.stderr.count("--memory auto found no memory limit") == 1


@pytest.mark.parametrize(("size", "is_lowered"), [("1GiB", True), ("200MiB", False)])
def test_a_size_that_the_container_has_no_room_for_acts_as_auto(in_container, size, is_lowered):
    done = in_container(200 * MIB, f'tenure run --memory {size} "$@"', *code(BIG_SUM))
    assert sum_and_peak(done.stdout) <= 200 * SLACK
    assert ("lowered to the container's limit, 200.0 MiB" in done.stderr) == is_lowered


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
    assert 200 * MIB < most <= 400 * MIB * SLACK
