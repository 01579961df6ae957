"""The release writes files, and this tree opens them."""

import csv
import json
import pickle

import pytest

import tenure
from support import promised_values

RECORD_A_LEAKING_LOOP = """
import sys, tenure, torch
budget = {"ram_budget": sys.argv[1], "directory": "/var/tmp"} if sys.argv[1] else {}
ws = tenure.Workspace(record=True, **budget)
layers = [layer for _ in range(8) for layer in (torch.nn.Linear(64, 64), torch.nn.Tanh())]
net = torch.nn.Sequential(*layers)
optimizer, kept = torch.optim.Adam(net.parameters()), []
for _ in range(10):
    with ws:
        output = net(torch.ones(16384, 64))
        output.sum().backward()
        optimizer.step()
        kept.append(output[:1024].detach().clone())
ws.trace().save("recording.csv")
"""


def cells(path):
    with path.open(newline="", encoding="utf-8") as file:
        rows = enumerate(csv.DictReader(file))
        return {(number, *cell) for number, row in rows for cell in row.items()}


def lost_values(then, now, *command):
    old, new = (json.loads(run("tenure", *command, "--json")) for run in (then, now))
    return promised_values(old) - promised_values(new)


@pytest.mark.parametrize("kind", ["Trace", "Contexts", "MappedFile"])
def test_what_the_library_wrote_opens(kind, then, now, work):
    assert "1 test." in then(work / "writer/stored_files", f"--gtest_filter=Write.{kind}")
    assert "1 test." in now(work / "programs/stored_files", f"--gtest_filter=Open.{kind}")


@pytest.mark.parametrize("budget", ["", "28MiB"])
def test_a_recording_keeps_its_cells_and_its_account(budget, then, now, tmp_path):
    then("python", "-c", RECORD_A_LEAKING_LOOP, budget)
    now("tenure", "plan", "recording.csv", "-o", "again.csv")
    stored = cells(tmp_path / "recording.csv")
    assert len(stored) > 1000
    assert stored - cells(tmp_path / "again.csv") == set()
    assert lost_values(then, now, "report", "recording.csv") == set()


def test_plans_stay_valid_and_keep_their_cells_and_accounts(then, now, work, tmp_path):
    traces = [*work.glob("source/bench/traces/*.csv"), work / "source/tests/fixtures/trace.csv"]
    assert len(traces) > 1
    for trace in traces:
        then("tenure", "plan", trace, "--timeout", "1s", "-o", "plan.csv")
        assert now("tenure", "check", "plan.csv") == then("tenure", "check", "plan.csv")
        now("tenure", "plan", "plan.csv", "-o", "again.csv")
        assert cells(tmp_path / "plan.csv") - cells(tmp_path / "again.csv") == set()
        assert lost_values(then, now, "plan", "plan.csv") == set(), trace.name
        assert lost_values(then, now, "report", "plan.csv") == set(), trace.name


def test_pickles_load(then):
    values = """[
        tenure.Context("gpu", 1), tenure.DataType.BFLOAT16, tenure.ArrayType.FF_CACHE,
        tenure.LocationPolicy.MMAP, tenure.Block(0, 9, 8, 4, 16, [(1, 2, 0, 4)]),
        tenure.Plan([0, 8], 16, 12, 10)]"""
    stored = then("python", "-c", f"import pickle, tenure; print(pickle.dumps({values}).hex())")
    assert pickle.loads(bytes.fromhex(stored)) == eval(values, {"tenure": tenure})
