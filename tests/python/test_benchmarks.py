"""The benchmarks' harness, on programs that report made-up figures, and one real driver."""

import importlib
import json
import mmap
import os
import random
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import MIB, python

BENCH = Path(__file__).parents[2] / "bench"


@pytest.fixture
def harness(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    random.seed(0)
    names = ["benchmark", "contenders", "kernel", "processes", "series", "tables"]
    return SimpleNamespace(**{name: importlib.import_module(f"harness.{name}") for name in names})


@pytest.fixture
def drive(harness, monkeypatch, tmp_path, capsys):
    """Runs a driver whose program is a shell's script. Gives its tables and its samples."""

    def drive(script, *options, rival=harness.contenders.DEFAULT):
        monkeypatch.setattr(sys, "argv", ["", "--json", f"{tmp_path}/json", *map(str, options)])
        ours = harness.contenders.Contender("ours", variables={"MS": "2"}, build_part="bin/probe")
        workloads = {"first": [rival, ours], "second": [rival, ours]}

        def measure(round_):
            return harness.processes.one_by_one(round_.contenders, ["sh", "-c", script])

        def report(results):
            harness.tables.print_figures("Caption", results, {"Time": "{ms}"})

        harness.benchmark.Benchmark("", workloads, ["ms"]).run(measure, report)
        return capsys.readouterr().out, json.loads((tmp_path / "json").read_text())["rounds"]

    return drive


ECHO_MS = """echo '{"ms": '${MS:-4}'}'"""


def test_a_figure_is_its_median_with_the_least_and_the_most(harness):
    series = harness.series.Series
    assert f"{series([9, 1, 2]):.0f ms}" == "2 ms (1 to 9)"
    assert f"{series([1234.2, 1234.4])} {series([0.01234])}" == "1234 0.0123"
    assert f"{series([-0.2, 0.1]):.0f}" == "0"
    assert f"{series([2, 30, 400]) / series([1, 10, 100]):.1fx}" == "3.0x (2.0 to 4.0)"
    assert harness.series.average([series([1]), series([4])]) == "2.000x (1.000 to 4.000)"


def test_every_sample_is_kept_and_is_from_a_fresh_process_in_a_shuffled_order(drive):
    tables, rounds = drive("""echo '{"ms": 1, "pid": '$$'}'""", "--rounds", 12)
    assert tables.startswith("Machine: ")
    assert {tuple(samples) for samples in rounds["first"]} == {
        ("default", "ours"),
        ("ours", "default"),
    }
    assert len({sample["pid"] for samples in rounds["first"] for sample in samples.values()}) == 24


def test_only_what_is_chosen_runs(drive):
    tables, rounds = drive(ECHO_MS, "--workloads", "second", "--contenders", "ours")
    assert rounds == {"second": 3 * [{"ours": {"ms": 2}}]}
    assert tables.endswith(
        "| Workload | Contender | Time |\n|---|---|---|\n| second | ours | 2.00 |\n"
    )


def test_a_variant_has_its_variables_and_is_compared_with_its_original(drive):
    script = """echo '{"ms": '$((${MS:-4} * ${FACTOR:-1}))'}'"""
    tables, rounds = drive(script, "--also", "slow:MS=3", "--also", "slow:FACTOR=2")
    assert rounds["first"][0] == {"default": {"ms": 4}, "ours": {"ms": 2}, "ours+slow": {"ms": 6}}
    assert "| first | ours+slow | 6.00 = 3.00x |" in tables
    assert tables.endswith("| ours+slow | 3.000x |\n")


def test_a_variant_runs_another_build_which_must_exist(drive, tmp_path):
    with pytest.raises(SystemExit, match="bin/probe; build it"):
        drive(ECHO_MS, "--also", f"other:{tmp_path}")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/probe").write_text("#!/bin/sh\necho 7\n")
    (tmp_path / "bin/probe").chmod(0o755)
    _, rounds = drive(f"MS=$(probe); {ECHO_MS}", "--also", f"other:{tmp_path}")
    assert rounds["first"][0] == {"default": {"ms": 4}, "ours": {"ms": 4}, "ours+other": {"ms": 7}}


def test_results_that_differ_are_refused(drive):
    with pytest.raises(SystemExit, match="the results of first differ"):
        drive("""echo '{"ms": 1, "result": '${MS:-4}'}'""")


def test_a_missing_allocator_is_refused(drive, harness):
    with pytest.raises(SystemExit, match=r"cannot preload libabsent\.so"):
        drive(ECHO_MS, rival=harness.contenders.preloading("absent", "libabsent.so"))


def test_a_program_that_fails_is_named_with_its_message(drive):
    with pytest.raises(SystemExit, match=r"ended with 3:\nbroken"):
        drive("echo broken >&2; exit 3")


def test_processes_take_turns_in_a_shuffled_order_and_then_end(harness, tmp_path):
    code = """
        import os, sys
        from harness.worker import take_turns

        def work(log, name):
            for _ in range(20):
                yield {}
                with open(log, "a") as file:
                    file.write(name)
            yield {"pid": os.getpid()}

        take_turns(work(*sys.argv[1:]))
    """
    (tmp_path / "worker.py").write_text(textwrap.dedent(code))
    contenders = [harness.contenders.Contender(name, arguments=[name]) for name in "ab"]
    samples = harness.processes.in_turns(contenders, [tmp_path / "worker.py", tmp_path / "log"])
    turns = textwrap.wrap((tmp_path / "log").read_text(), 2)
    assert (len(turns), set(turns)) == (20, {"ab", "ba"})
    assert not any(Path(f"/proc/{samples[name]['pid']}").exists() for name in "ab")


def test_the_kernel_keeps_a_peak_until_it_is_reset(harness):
    kernel = harness.kernel
    kernel.reset_peak()
    before = kernel.resident_mib()
    with mmap.mmap(-1, 64 * MIB) as block:
        block[::4096] = bytes(len(block) // 4096)
    assert kernel.peak_mib() == pytest.approx(before + 64, abs=16)
    kernel.reset_peak()
    assert kernel.peak_mib() == pytest.approx(before, abs=16)


def test_the_driver_for_pytorch_reports_each_contender(harness):
    options = ["--workloads", "big-relu", "--contenders", "default", "with-ws", "--rounds", "1"]
    tables = python(BENCH / "torch/compare.py", *options, OMP_NUM_THREADS=1).stdout
    assert "| Loop | Step, ms | Speed over default | Peak: default | Peak: with-ws |" in tables
    peaks = tables.partition("| big-relu |")[2].split("|")[2:4]
    assert [float(peak) for peak in peaks] == pytest.approx([124, 124], abs=16)
