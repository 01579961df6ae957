"""Memory snapshots as PyTorch's allocator and Python's pickle write them, opened by `tenure`."""

import gzip
import json
import pickle
from pathlib import Path

import pytest

import torch
from support import DRIVER, SCRIPTS, STAND_IN, python, run

FIXTURE = Path(__file__).parents[1] / "fixtures" / "snapshot.pickle.gz"


def report_on(path):
    return json.loads(run("tenure", "report", "--json", path).stdout)


@pytest.mark.skipif(
    not (STAND_IN and torch.version.cuda), reason="needs the stand-in, and PyTorch's build for GPUs"
)
@pytest.mark.parametrize("options", [{}, {"stacks": "python", "max_entries": 200}])
def test_the_figures_are_pytorchs_own_and_the_leak_has_its_line(options, tmp_path):
    script, path = SCRIPTS / "cuda_snapshots.py", tmp_path / "snapshot.pickle"
    statistics = json.loads(python(script, path, json.dumps(options), **DRIVER).stdout)
    report = report_on(path)
    assert report["floor_bytes"] == statistics["requested_bytes.all.peak"]
    assert report["reserved_bytes"] == statistics["reserved_bytes.all.peak"]
    assert report["live_bytes"] == statistics["requested_bytes.all.current"] - 300_001

    failure, growth = report["findings"][:2]
    assert (failure["topic"], growth["topic"]) == ("out_of_memory", "growth")
    leak = report["survivors"][0]
    line = int(leak["source_line"].removeprefix(f"{script.name}:"))
    assert "kept.append" in script.read_text().splitlines()[line - 1]
    assert leak["growth_bytes"] == 300_001


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_each_protocol_reads_alike_whatever_else_the_snapshot_holds(protocol, tmp_path):
    snapshot = pickle.loads(gzip.decompress(FIXTURE.read_bytes()))
    extras = [None, True, 0.5, -(1 << 2100), (), (1,), (1, 2, 3), (1, 2, 3, 4), "é" * 70_000]
    extras += {3: [b"a"], 4: [{1}, frozenset({2}), b"b" * 300], 5: [bytearray(3)]}.get(protocol, [])
    snapshot["extras"] = [*extras, snapshot]
    (tmp_path / "s").write_bytes(pickle.dumps(snapshot, protocol))
    assert report_on(tmp_path / "s") == report_on(FIXTURE)


@pytest.mark.parametrize("protocol", [2, 5])
def test_nothing_in_a_pickle_is_run(protocol, tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    (tmp_path / "s").write_bytes(pickle.dumps({"segments": [Toucher()]}, protocol))
    done = run("tenure", "report", tmp_path / "s", check=False)
    assert done.returncode == 2
    assert "import or run Python code" in done.stderr
    assert not (tmp_path / "touched").exists()


def test_a_plan_is_made_from_a_pipe_and_set_against_what_was_reserved(tmp_path):
    plan = tmp_path / "plan.csv"
    done = run("sh", "-c", 'cat "$0" | tenure plan /dev/stdin -o "$1"', FIXTURE, plan)
    assert "reading cuda:1, which ran out of memory; --device can choose cuda:0" in done.stderr
    report = report_on(plan)
    assert report["floor_bytes"] <= report["height_bytes"] < report["reserved_bytes"]
