"""What the releases wrote while they ran real loops opens whole. Each has a folder of samples."""

import csv
import json
import pickle
from pathlib import Path

import pytest

import tenure
from support import promised_values, run

FIXTURES = Path(__file__).parents[1] / "fixtures"
each_recording = pytest.mark.parametrize("name", ["ec07f2f/budget.csv", "78d766f/leak.csv"])


def cells(path):
    with path.open(newline="", encoding="utf-8") as file:
        rows = enumerate(csv.DictReader(file))
        return {(number, *cell) for number, row in rows for cell in row.items()}


@each_recording
def test_a_recording_keeps_every_cell(name, tmp_path):
    run("tenure", "plan", FIXTURES / name, "-o", tmp_path / "again.csv")
    stored = cells(FIXTURES / name)
    assert len(stored) > 2000
    assert stored - cells(tmp_path / "again.csv") == set()


@each_recording
def test_a_recording_gives_the_json_that_its_release_gave(name):
    stored = json.loads((FIXTURES / name).with_suffix(".json").read_bytes())
    printed = json.loads(run("tenure", "report", "--json", FIXTURES / name).stdout)
    assert promised_values(stored) - promised_values(printed) == set()


def test_pickled_values_load():
    assert pickle.loads((FIXTURES / "ec07f2f/values.pickle").read_bytes()) == [
        tenure.Context("gpu", 1),
        tenure.DataType.BFLOAT16,
        tenure.ArrayType.FF_CACHE,
        tenure.LocationPolicy.MMAP,
        tenure.Block(0, 9, 8, 4, 16, [(1, 2, 0, 4)]),
        tenure.Plan([0, 8], 16, 12, 10),
    ]
