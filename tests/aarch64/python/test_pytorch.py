"""PyPI's PyTorch for AArch64 under `tenure run`, as `install-and-test` sets it up."""

import functools
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TENSORS_MIB = 800
CAP_MIB = 600
CAP = (f"--memory={CAP_MIB}MiB", "--directory=/var/tmp")


@functools.cache
def run_tensors(*launcher):
    """Returns what tensors.py prints, with its standard error as "summary"."""
    program = [sys.executable, Path(__file__).with_name("tensors.py"), str(TENSORS_MIB)]
    done = subprocess.run([*launcher, *program], capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stderr
    seen = {**json.loads(done.stdout), "summary": done.stderr}
    print(*launcher, f"held {seen['held']:.0f} MiB and kept {seen['kept']:.0f}", done.stderr)
    return seen


def served_mib(seen):
    found = re.search(r"large requests?, ([\d.]+) ([KMG])iB in all", seen["summary"])
    return float(found[1]) * {"K": 1 / 1024, "M": 1, "G": 1024}[found[2]]


@pytest.fixture(scope="module")
def control(tmp_path_factory):
    """A copy of the command whose libraries export PyTorch's two functions under other names."""
    command, copy = Path(shutil.which("tenure")), tmp_path_factory.mktemp("control")
    for library in shutil.copytree(
        command.parents[1] / "lib/tenure", copy / "lib/tenure"
    ).iterdir():
        renamed = library.read_bytes().replace(b"_ZN3c10", b"_ZN3d10")
        library.write_bytes(renamed)
    (copy / "bin").mkdir()
    return shutil.copy(command, copy / "bin")


@pytest.mark.parametrize("options", [(), CAP], ids=["plain", "capped"])
def test_results_and_errors_are_those_without_tenure(options):
    expected = run_tensors()["results"]
    assert "DefaultCPUAllocator: not enough memory" in expected["error"]  # mimalloc's wording
    assert (expected["zero_fill"], expected["junk_fill"]) == ([0], [0x7FEDBEEF])
    assert run_tensors("tenure", "run", *options, "--")["results"] == expected


def test_tensors_are_served(control):
    assert served_mib(run_tensors("tenure", "run", "--")) > TENSORS_MIB
    assert served_mib(run_tensors(control, "run", "--")) < TENSORS_MIB / 2


def test_their_memory_goes_back(control):
    assert run_tensors("tenure", "run", "--")["kept"] <= 24
    assert run_tensors(control, "run", "--")["kept"] > 24


def test_a_cap_pages_them(control):
    assert run_tensors("tenure", "run", *CAP, "--")["held"] < CAP_MIB
    assert run_tensors(control, "run", *CAP, "--")["held"] > TENSORS_MIB
