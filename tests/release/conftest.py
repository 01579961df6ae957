"""`run` builds the release, and names the folder of its work in RELEASE_WORK."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def work():
    return Path(os.environ["RELEASE_WORK"])


def runner(folder, environment):
    def run(*command):
        words = [sys.executable if word == "python" else str(word) for word in command]
        done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def then(work, tmp_path):
    """Runs a command in the test's folder, with the release's `tenure` and package."""
    paths = {"PATH": f"{work}/then/bin:{os.environ['PATH']}", "PYTHONPATH": f"{work}/then/site"}
    return runner(tmp_path, os.environ | paths | {"XDG_CACHE_HOME": str(work / "cache")})


@pytest.fixture
def now(tmp_path):
    """The same with this tree's."""
    return runner(tmp_path, os.environ)
