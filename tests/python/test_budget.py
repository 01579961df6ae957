"""How much a `ram_budget` has to be, and what the error advises."""

import re

import pytest

import tenure
import torch
from support import MIB


def test_the_advice_never_passes_what_the_run_needs_without_a_budget(disk):
    def step():
        return [torch.ones(size * MIB, dtype=torch.uint8) for size in (60, 40)]

    with (
        tenure.Workspace(ram_budget="64MiB", directory=disk),
        pytest.raises(torch.OutOfMemoryError) as raised,
    ):
        step()
    advice = [int(mib) for mib in re.findall(r"to (\d+)MiB", str(raised.value))]
    assert max(advice) <= 105
    with tenure.Workspace(ram_budget=min(advice) * MIB, directory=disk):
        step()


def test_small_outputs_that_are_kept_pin_only_their_own_pages(disk):
    """An unrolled RNN saves 2 MiB at each step, which can be paged, and keeps 64 KiB."""
    up, down = torch.nn.Linear(64, 1024), torch.nn.Linear(1024, 64)
    with tenure.Workspace(ram_budget="32MiB", directory=disk) as ws:
        state, outputs = torch.randn(256, 64), []
        for _ in range(50):
            state = down(torch.nn.functional.gelu(up(state))).tanh()
            outputs.append(state)
        torch.stack(outputs).sum().backward()
    assert ws.stats().peak_live_bytes > 100 * MIB
