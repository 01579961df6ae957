"""Worker processes under `tenure run`, and Tenure's other ways in, inside it."""

import json
import signal
import sys

import pytest

from support import SCRIPTS, python, tenure_run


@pytest.mark.parametrize("way", ["loky", "data_loader", "dask_cluster", "gunicorn", "torchrun"])
def test_every_worker_is_served_and_the_results_are_the_same(way, tmp_path):
    plain = json.loads(python(SCRIPTS / "workers.py", way, HOME=tmp_path).stdout)
    done = tenure_run(sys.executable, SCRIPTS / "workers.py", way, HOME=tmp_path)
    ours = json.loads(done.stdout)
    assert ours["results"] == plain["results"]
    assert set(plain["served"]) == {False}
    assert set(ours["served"]) == {True}
    assert len(ours["served"]) >= (2 if way == "loky" else 3)  # one of loky's may take every task
    assert done.stderr.count("tenure: ") == 1


def test_a_workspace_inside_gets_its_own_blocks_and_leaves_the_others():
    code = """if True:
        import numpy, tenure, torch
        outside = [numpy.ones(1 << 20), torch.ones(1 << 20)]
        with tenure.Workspace() as ws:
            inside = [array * 2 for array in outside]
            outside[0].resize(1 << 21, refcheck=False)
            del outside
        print(ws.stats().live_bytes >> 20, [int(array.sum()) >> 20 for array in inside])
    """
    assert tenure_run(sys.executable, "-c", code).stdout == "12 [2, 2]\n"


def test_the_python_launcher_works_inside(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import numpy, os\nkept = numpy.ones(1 << 20)\nif os.fork(): os.wait()")
    inner, outer = tenure_run(sys.executable, "-m", "tenure", script).stderr.splitlines()
    assert "8.0 MiB live at the peak" in inner
    assert outer.startswith("tenure: served ")


def test_guard_mode_explains_a_stray_access_to_a_workspace_inside():
    code = """if True:
        import numpy, resource, tenure
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        tenure.Workspace("victim").step()
        numpy.lib.stride_tricks.as_strided(numpy.zeros(8), [9]).sum()
    """
    done = tenure_run(sys.executable, "-c", code, check=False, TENURE_DEBUG="GUARD")
    assert done.returncode == -signal.SIGSEGV
    assert "at byte 64 of a block of 64 bytes in workspace 'victim'" in done.stderr
