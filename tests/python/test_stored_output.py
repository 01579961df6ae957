"""The commands still give, and accept, what the first release stored in `tests/fixtures/`."""

import json
from pathlib import Path

import pytest

from support import promised_values, run

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize(("command", "trace"), [("plan", "trace.csv"), ("report", "recording.csv")])
def test_json_keeps_its_keys_and_their_values(command, trace):
    stored = json.loads((FIXTURES / f"{command}.json").read_bytes())
    printed = json.loads(run("tenure", command, "--json", FIXTURES / trace).stdout)
    assert promised_values(stored) - promised_values(printed) == set()


def test_a_stored_plan_is_valid():
    assert "5 blocks in 7680 bytes" in run("tenure", "check", FIXTURES / "plan.csv").stdout


def test_a_stored_journal_gives_the_json_that_it_gave():
    stored = json.loads((FIXTURES / "killed.json").read_bytes())
    printed = json.loads(run("tenure", "report", "--json", FIXTURES / "killed.journal").stdout)
    assert promised_values(stored) - promised_values(printed) == set()
