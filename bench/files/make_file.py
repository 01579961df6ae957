"""Writes a large input for the commands: make_file.py profile|snapshot|problem PATH"""

import json
import random
import sys
from collections.abc import Callable
from pathlib import Path

from harness.worker import report

PROFILE_BYTES = 1 << 30
SNAPSHOT_STEPS = 1000
PROBLEM_BLOCKS = 1_000_000


def training_step(device: str) -> Callable[[], None]:
    import torch
    from torch import nn

    layers = (nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64), nn.GELU()) for _ in range(24))
    model = nn.Sequential(*layers).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    def step() -> None:
        optimizer.zero_grad()
        model(torch.zeros(32, 64, device=device)).sum().backward()
        optimizer.step()

    return step


def write_profile(path: Path) -> None:
    """The profiler would need minutes and many GiB for it, so a real profile is repeated."""
    import torch

    step = training_step("cpu")
    with torch.profiler.profile(profile_memory=True, record_shapes=True) as profiler:
        for _ in range(10):
            step()
    profiler.export_chrome_trace(str(path))
    events = json.loads(path.read_text())["traceEvents"]
    times = [event["ts"] for event in events]
    span = max(times) - min(times) + 1
    with path.open("w") as file:
        opening = '{"traceEvents": ['
        while file.tell() < PROFILE_BYTES:
            file.write(opening + json.dumps(events)[1:-1])
            opening = ","
            for event in events:
                event["ts"] += span
        file.write("]}")


def write_snapshot(path: Path) -> None:
    """It needs a GPU, or the stand-in."""
    import torch

    torch.cuda.memory._record_memory_history(stacks="python")
    step = training_step("cuda")
    for _ in range(SNAPSHOT_STEPS):
        step()
    torch.cuda.memory._dump_snapshot(str(path))


def write_problem(path: Path) -> None:
    """Random lifetimes keep memory nearly full throughout, which leaves a plan no slack."""
    draw = random.Random(0).randint
    with path.open("w") as file:
        file.write("id,lower,upper,size\n")
        for block in range(PROBLEM_BLOCKS):
            file.write(f"{block},{block},{block + draw(1, 1000)},{draw(1, 1 << 20)}\n")


if __name__ == "__main__":
    writers = {"profile": write_profile, "snapshot": write_snapshot, "problem": write_problem}
    path = Path(sys.argv[2])
    writers[sys.argv[1]](path)
    report({"file_mib": path.stat().st_size / 2**20})
