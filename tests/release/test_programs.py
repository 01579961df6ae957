"""The release's C++ snippets, compiled examples and launches work. `run` builds the programs."""

import os
import random
import re
import shlex
import struct
import subprocess
from pathlib import Path

import pytest

RELEASE = Path(os.environ["RELEASE"])
PROGRAMS = Path(os.environ["RELEASE_PROGRAMS"])
MANUAL = "\n".join(page.read_text() for page in sorted(RELEASE.rglob("*.md")))


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_cpp_snippet_runs():
    count = MANUAL.count("```cpp\n")
    assert count > 0
    assert f"[  PASSED  ] {count} tests." in output_of(PROGRAMS / "manual_tests")


@pytest.mark.parametrize(
    "options", sorted(set(re.findall(r"tenure run (--\w[^`\n]*?) -- ", MANUAL)))
)
def test_tenure_run_takes_the_options(options):
    words = ["/var/tmp" if word.startswith("/") else word for word in shlex.split(options)]
    assert "libtenure" in output_of("tenure", "run", *words, "--", "printenv", "LD_PRELOAD")


@pytest.mark.parametrize("name", ["pmr_example", "c_example"])
def test_an_adapters_loop_takes_no_more_pages_once_warm(name):
    first, *later = re.findall(r"(\d+) pages committed", output_of(PROGRAMS / name))
    assert int(first) > 0
    assert len(later) == 2
    assert later[0] == later[1]


def test_onnxruntime_gives_each_runs_peak():
    printed = output_of(PROGRAMS / "onnxruntime_example", RELEASE / "tests/fixtures/gram.onnx")
    assert "1024: 4.0 MiB at the peak" in printed


def test_both_networks_train_alike_in_each_kind_of_memory(tmp_path):
    count, side = 32, 12
    pixels = random.Random(0).randbytes(count * side * side)
    labels = bytes(number % 10 for number in range(count))
    for part in ("train", "t10k"):
        images = struct.pack(">4I", 0x803, count, side, side) + pixels
        (tmp_path / f"{part}-images-idx3-ubyte").write_bytes(images)
        (tmp_path / f"{part}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2I", 0x801, count) + labels
        )
    page = tmp_path / "page.html"
    printed = output_of(
        PROGRAMS / "train", "--data", tmp_path, "--batch-size", "8", "--report", page
    )
    assert printed.count("bit-identical") == 2
    assert "FF_CACHE" in page.read_text()
