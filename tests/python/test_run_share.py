"""`tenure run --share`, on workers that load one table."""

import json
import re
import sys
import textwrap

import pytest

from support import MIB, run, tenure_run

TABLE_MIB = 96
WORKERS = """
    import contextlib, json, multiprocessing, os, re, sys, time
    import numpy, tenure

    def memory(field):
        text = open("/proc/self/smaps_rollup").read()
        return int(re.search(field + r":\\s*(\\d+)", text)[1]) / 1024

    def mapped_mib():
        lines = [line for line in open("/proc/self/maps") if "tenure-share" in line]
        ends = [[int(end, 16) for end in line.split()[0].split("-")] for line in lines]
        return sum(last - first for first, last in ends) / 2**20

    def work(barrier, results):
        scope = tenure.Workspace() if "workspace" in sys.argv else contextlib.nullcontext()
        with scope:
            table = [numpy.random.default_rng(seed).random(2**20) for seed in range(12)]
        wanted = float(os.environ.get("WANTED_MIB", 96))
        deadline = time.monotonic() + 60
        while (mapped := mapped_mib()) < wanted and time.monotonic() < deadline:
            time.sleep(0.05)
        barrier.wait()
        total = sum(part.sum() for part in table)
        time.sleep(0.5)
        # A piece that was shared half filled can be private again, until it has settled.
        mapped = max(mapped, mapped_mib())
        results.put((total, mapped, memory("Pss_Anon") + memory("Pss_Shmem")))
        barrier.wait()

    if __name__ == "__main__":
        context = multiprocessing.get_context(sys.argv[1])
        barrier, results = context.Barrier(4), context.SimpleQueue()
        workers = [context.Process(target=work, args=(barrier, results)) for _ in range(4)]
        for worker in workers:
            worker.start()
        print(json.dumps([results.get() for _ in workers]))
        for worker in workers:
            worker.join()
"""


@pytest.fixture
def workers(tmp_path):
    (tmp_path / "workers.py").write_text(textwrap.dedent(WORKERS))
    return [sys.executable, tmp_path / "workers.py"]


def figures(done):
    """The least that a worker has shared, and the memory of all, in MiB."""
    totals, mapped, memory = zip(*json.loads(done.stdout), strict=True)
    assert totals == (pytest.approx(6 * MIB, rel=1e-3),) + (totals[0],) * 3
    return min(mapped), sum(memory)


@pytest.mark.parametrize("way", ["spawn", "fork", "forkserver", "spawn workspace"])
def test_workers_hold_a_table_once_and_the_summary_says_so(workers, way):
    done = tenure_run("--share", *workers, *way.split())
    mapped, memory = figures(done)
    assert mapped >= TABLE_MIB
    assert memory < 3 * TABLE_MIB
    (saved,) = re.findall(r"; sharing saved (?:[^,;]+, and )?([\d.]+) MiB", done.stderr)
    assert float(saved) == pytest.approx(3 * TABLE_MIB, rel=0.15)


@pytest.mark.parametrize("variables", [{}, {"TENURE_SHARE": "0"}, {"TENURE_SHARE": "False"}])
def test_it_is_opt_in(variables):
    done = tenure_run("printenv", "LD_PRELOAD", **variables)
    assert done.stdout.endswith("libtenure_preload.so\n")
    assert "shar" not in done.stderr


def test_the_variables_alone_share(workers):
    library = tenure_run("--quiet", "--share", "printenv", "LD_PRELOAD").stdout.strip()
    assert figures(run(*workers, "spawn", LD_PRELOAD=library, TENURE_SHARE="1"))[0] >= TABLE_MIB


def test_the_wrong_library_says_so():
    library = tenure_run("--quiet", "printenv", "LD_PRELOAD").stdout.strip()
    said = run("true", LD_PRELOAD=library, TENURE_SHARE="1").stderr
    assert "TENURE_SHARE is ignored, because libtenure_preload.so does not share" in said


def test_with_nothing_to_share_the_summary_says_that():
    assert tenure_run("--share", "true").stderr.endswith("; it shared nothing\n")


def test_under_a_cap_a_shared_page_counts_once(workers, disk):
    done = tenure_run("--share", "--memory", "400MiB", "--directory", disk, *workers, "spawn")
    mapped, memory = figures(done)
    assert mapped >= TABLE_MIB
    assert TABLE_MIB < memory < 3 * TABLE_MIB
    assert "goes on above" not in done.stderr


def test_under_a_cap_a_piece_that_one_process_maps_many_times_counts_once(disk):
    script = """if True:
        import time, numpy
        tables = [numpy.full(12_500_000, value + 1.0) for value in range(8)]
        for _ in range(100):
            total = sum(table.sum() for table in tables)
            if open("/proc/self/maps").read().count("tenure-share") > 200:
                break
            time.sleep(0.1)
        print(total)"""
    options = ["--share", "--memory", "200MiB", "--directory", disk]
    done = tenure_run(*options, sys.executable, "-c", script)
    assert done.stdout == "450000000.0\n"
    assert "sharing saved" in done.stderr
    assert "goes on above" not in done.stderr


def test_copies_leave_a_cap_room_to_page(workers, disk):
    options = ["--share", "--memory", "100MiB", "--directory", disk]
    done = tenure_run(*options, *workers, "fork", WANTED_MIB=0)
    assert max(mapped for _, mapped, _ in json.loads(done.stdout)) < 80
    figures(done)


def test_the_children_of_a_static_launcher_are_one_job(tmp_path):
    launcher = """#include <sys/wait.h>
        #include <unistd.h>
        int main(int count, char **words) {
            for (int n = 0; n < 2; ++n) if (fork() == 0) return execv(words[1], words + 1);
            while (wait(0) > 0) {}
        }"""
    (tmp_path / "launcher.c").write_text(launcher)
    run("gcc", "-static", tmp_path / "launcher.c", "-o", tmp_path / "launcher")
    worker = """
        import os, random, time
        table = random.Random(1).randbytes(2**24)
        def is_shared():
            return "tenure-share" in open("/proc/self/maps").read()
        deadline = time.monotonic() + 60
        while not is_shared() and time.monotonic() < deadline:
            time.sleep(0.05)
        os.write(1, b"%d" % is_shared())
        time.sleep(2)
    """
    command = [tmp_path / "launcher", sys.executable, "-c", textwrap.dedent(worker)]
    assert tenure_run("--share", *command).stdout == "11"
