"""The manylinux wheel, as `use-manylinux` installs it: without PyTorch, a compiler or a home."""

import importlib.metadata
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy
import pytest

import tenure

MIB = 1 << 20
MODEL = Path(__file__).parents[1] / "fixtures/gram.onnx"
SUM_AND_PEAK = """
import numpy
parts = [numpy.full(5_000_000, float(index)) for index in range(10)]
total = int(sum(part.sum() for part in parts))
print(total, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def sum_arrays_under_tenure_run(*options):
    """Returns the peak in bytes, and the line at exit."""
    command = ["tenure", "run", *options, "--", sys.executable, "-c", SUM_AND_PEAK]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    total, peak_kib = map(int, done.stdout.split())
    assert total == 45 * 5_000_000
    return 1024 * peak_kib, done.stderr


def test_the_wheel_is_manylinux_and_no_compiler_is_at_hand():
    assert "-manylinux_2_28_" in importlib.metadata.distribution("tenure").read_text("WHEEL")
    assert not any(map(shutil.which, ["cc", "c++", "gcc", "g++", "clang++"]))


def test_no_binary_names_the_folder_of_its_build():
    """The loader would search there for libraries."""
    contents = {file.name: file.read_binary() for file in importlib.metadata.files("tenure")}
    binaries = {name: content for name, content in contents.items() if content[:4] == b"\x7fELF"}
    assert {"tenure", "libtenure.so", "libtenure_capped.so"} < binaries.keys()
    assert not [name for name, content in binaries.items() if b"/toolchain/lib" in content]


def test_the_notices_of_the_code_that_it_holds_go_with_it():
    files = importlib.metadata.files("tenure")
    notices = {file.stem: file.read_text() for file in files if file.parent.name == "licenses"}
    others = "fmt cli11 nlohmann_json fast-cpp-csv-parser nanobind robin-map numpy onnxruntime-cpp"
    assert notices.keys() == {"LICENSE", "zstd", "rapidjson", *others.split()}
    assert all("Copyright" in text and "AS IS" in text for text in notices.values())


def test_tenure_run_serves_a_program():
    peak, summary = sum_arrays_under_tenure_run()
    assert peak > 380 * MIB
    assert float(re.search(r"served \d+ large requests, ([\d.]+) MiB", summary)[1]) > 380


def test_a_cap_holds_by_paging():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as disk:  # /tmp is often in RAM
        peak, summary = sum_arrays_under_tenure_run("--memory=120MiB", f"--directory={disk}")
    assert peak < 180 * MIB  # how near the cap depends on the machine's load
    assert float(re.search(r"wrote ([\d.]+) MiB", summary)[1]) > 250


def test_numpy_takes_its_arrays_from_a_workspace():
    with tenure.Workspace(limit_bytes="1MiB") as ws:
        kept = numpy.arange(1000.0)
        with pytest.raises(MemoryError), pytest.warns(RuntimeWarning, match="limit"):
            numpy.ones(MIB)
    assert (ws.stats().live_bytes, kept.sum()) == (8000, 499_500)


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="ONNX Runtime has no wheel for this Python")
def test_onnxruntime_takes_its_tensors_from_a_workspace():
    import onnxruntime

    ws, options = tenure.Workspace(), onnxruntime.SessionOptions()
    tenure.serve_onnxruntime(ws, options)
    rows = numpy.ones((2048, 4), numpy.float32)
    (sums,) = onnxruntime.InferenceSession(MODEL, options).run(None, {"x": rows})
    assert set(sums.flat) == {4 * 2048}
    assert 16 * MIB <= ws.stats().peak_live_bytes < 17 * MIB


def test_the_librarys_exceptions_keep_their_types(tmp_path):
    with pytest.raises(ValueError, match="tpu"):
        tenure.Context("tpu")
    with pytest.raises(FileNotFoundError, match="missing"):
        tenure.Workspace(location=tenure.LocationPolicy.MMAP, directory=tmp_path / "missing")
    with tenure.Workspace(limit_bytes=1000), pytest.raises(MemoryError, match="limit"):
        tenure.Array.empty([2000], tenure.DataType.UINT8)
