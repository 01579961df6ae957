"""Runs other projects' tests, and a build of this one, plainly and under `tenure run`.

The two runs of each must have the same outcome: foreign_suites.py [NAME ...]
A name that ends in -capped runs under a cap that makes it page.
"""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

SOURCE = Path(__file__).resolve().parents[2]

# Those that allocate a lot, or that fork, signal, load libraries and end threads.
CPYTHON = """array bigmem bytes bz2 capi codecs concurrent_futures ctypes decimal deque dict
    faulthandler fork1 gc gzip hashlib io json list long lzma memoryio memoryview mmap os pickle
    posix pyexpat re resource set signal sqlite3 struct subprocess sys tarfile thread threading
    threading_local tracemalloc unicode wait4 xml_etree_c zipfile zlib"""
NUMPY = "_core lib linalg fft random ma"
PANDAS = "groupby reshape io.parser libs window test_algos test_sorting"

OPENVINO = """
import numpy as np, openvino, openvino.opset13 as ops
image = ops.parameter([1, 16, -1, -1], np.float32)
kernel = ops.constant(np.random.default_rng(0).random((16, 16, 3, 3), np.float32))
edges = ops.relu(ops.convolution(image, kernel, [1, 1], [1, 1], [1, 1], [1, 1]))
model = openvino.Core().compile_model(openvino.Model([edges], [image]), "CPU")
for side in (100, 800, 300):
    print(side, model(np.ones((1, 16, side, side), np.float32))[0].sum())
"""


def run(command, folder, check=True):
    done = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=check
    )
    # Ninja leaves all the large requests to its children.
    summary = r"tenure: served (\d+ large|no large.*child processes)"
    if command[0] == "tenure" and not re.search(summary, done.stderr):
        raise SystemExit(f"{command} was not served:\n{done.stderr[-3000:]}")
    if "--memory" in command:
        paging = re.findall(r"it read .* and wrote \d.*", done.stderr)
        if not paging:
            raise SystemExit(f"{command} paged nothing:\n{done.stderr[-3000:]}")
        print(f"  {paging[-1]}")
    return done


def outcomes_of(command, folder):
    """Runs tests that leave report.xml in the folder."""
    done = run(command, folder, check=False)
    if not (folder / "report.xml").exists():
        raise SystemExit(f"{command} left no report:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    outcomes = {}
    for case in ElementTree.parse(folder / "report.xml").iter("testcase"):
        marks = [child.tag for child in case if child.tag in ("failure", "error", "skipped")]
        outcomes[case.get("classname"), case.get("name")] = marks[0] if marks else "passed"
    return outcomes


def cpython(launcher, folder):
    """Debian's, which has the tests. A file of them that crashes is missing from the report."""
    tests = [f"test_{name}" for name in CPYTHON.split()]
    options = ["-j1", "--timeout=900", f"--junit-xml={folder / 'report.xml'}"]
    return outcomes_of([*launcher, "/usr/bin/python3", "-m", "test", *options, *tests], folder)


def pytest_of(packages, marks):
    def suite(launcher, folder):
        options = [
            "-q",
            "-p",
            "no:cacheprovider",
            "--junit-xml=report.xml",
            "-m",
            marks,
            "--pyargs",
        ]
        return outcomes_of([*launcher, sys.executable, "-m", "pytest", *options, *packages], folder)

    return suite


def openvino(launcher, folder):
    """It opens a library with RTLD_DEEPBIND."""
    done = run([*launcher, sys.executable, "-c", OPENVINO], folder)
    return dict.fromkeys(done.stdout.splitlines(), "computed")


def build(launcher, folder):
    """Without a compiler cache. Each object file must come out the same."""
    run([*launcher, "cmake", "-G", "Ninja", "-S", SOURCE, "-B", "."], folder)
    run([*launcher, "ninja", "-j4"], folder)
    return {
        (str(path.relative_to(folder)), hashlib.sha256(path.read_bytes()).hexdigest()): "built"
        for path in folder.rglob("*.o")
    }


SUITES = {
    "cpython": cpython,
    "numpy": pytest_of([f"numpy.{part}" for part in NUMPY.split()], "not slow"),
    "pandas": pytest_of(
        [f"pandas.tests.{part}" for part in PANDAS.split()], "not slow and not network and not db"
    ),
    "openvino": openvino,
    "build": build,
}
CAPS = {"cpython-capped": "100MiB", "numpy-capped": "300MiB", "pandas-capped": "300MiB"}
#: These count the open descriptors, and a cap keeps a few.
SEE_THE_CAP = ("test_close_fds_when_max_fd_is_lowered", "test_pass_fds_redirected")


def is_the_same(name):
    def run_in_new_folder(launcher):
        with tempfile.TemporaryDirectory() as folder:
            return SUITES[name.removesuffix("-capped")](launcher, Path(folder))

    cap = ["--memory", CAPS[name]] if name in CAPS else []
    with ThreadPoolExecutor(2) as threads:
        plain, served = threads.map(run_in_new_folder, [[], ["tenure", "run", *cap, "--"]])
    differing = [key for key in plain | served if plain.get(key) != served.get(key)]
    counts = ", ".join(f"{count} {outcome}" for outcome, count in Counter(served.values()).items())
    print(f"{name}: {counts}; {len(differing)} differ from the plain run", flush=True)
    for key in differing:
        print(f"  {key}: {plain.get(key)} plainly, and {served.get(key)} under tenure run")
    excused = SEE_THE_CAP if cap else ()
    return bool(plain) and all(key[-1].endswith(excused) for key in differing)


if __name__ == "__main__":
    os.environ["PYTHONHASHSEED"] = "0"  # some tests' names list the members of a set
    verdicts = [is_the_same(name) for name in sys.argv[1:] or [*SUITES, *CAPS]]
    sys.exit(0 if all(verdicts) else 1)
