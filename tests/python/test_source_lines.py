"""The line of the user's own code that a recorded block knows. These need only NumPy."""

import csv
import runpy
import sys
import threading
import types

import numpy as np
import pytest

import tenure
from support import data_of_page, python, run_code


def sources_of(ws, folder):
    """The line and the text of each block, by its number of elements."""
    ws.trace().save(folder / "trace.csv")
    with (folder / "trace.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {int(row["size"]) // 8: (row["source_line"], row["source_text"]) for row in rows}


@pytest.mark.parametrize("name", ["train.py", "größe 训练.py"])
def test_it_is_the_innermost_line_outside_libraries(name, tmp_path):
    (tmp_path / name).write_text(
        "import numpy, tenure\n"
        "def rows():\n"
        "    yield numpy.linspace(0, 1, 1001)  # größe\n"
        "[*rows()]\n"
        "numpy.tile(1.0, 1002)\n" + "pass; len('padding')\n" * 300 + "for _ in range(2):\n"
        "    numpy.ones(1003)\n"
        "    tenure.Array.empty([1004], tenure.DataType.FLOAT64)\n",
        encoding="utf-8",
    )
    with tenure.Workspace(record=True) as ws:
        runpy.run_path(str(tmp_path / name))
    assert sources_of(ws, tmp_path) == {
        1001: (f"{name}:3", "yield numpy.linspace(0, 1, 1001)  # größe"),
        1002: (f"{name}:5", "numpy.tile(1.0, 1002)"),
        1003: (f"{name}:307", "numpy.ones(1003)"),
        1004: (f"{name}:308", "tenure.Array.empty([1004], tenure.DataType.FLOAT64)"),
    }
    assert f"{name}:3" in ws.trace().source_lines


def test_each_thread_has_its_own_and_one_without_user_code_has_none(tmp_path):
    ws = tenure.Workspace(record=True)
    mine = threading.Thread(target=ws(lambda: np.ones(1001)))
    theirs = threading.Thread(target=ws(np.ones), args=[1002])
    for thread in (mine, theirs):
        thread.start()
        thread.join()
    sources = sources_of(ws, tmp_path)
    assert sources[1001][1].startswith("mine = ")
    assert sources[1002] == ("", "")


def test_a_script_that_is_edited_while_it_runs_keeps_its_text(tmp_path):
    script = tmp_path / "train.py"
    script.write_text("import numpy\nkept = numpy.ones(1001)\n")
    ws = tenure.Workspace(record=True)
    with ws:
        runpy.run_path(str(script))
    with ws:
        script.write_text("# a new plan\n" * 2)
    assert sources_of(ws, tmp_path)[1001] == ("train.py:2", "kept = numpy.ones(1001)")


def test_a_long_line_is_cut_and_a_formula_stays_text(tmp_path):
    (tmp_path / "=1+1.py").write_text(f"import numpy\n-numpy.ones(1001)  # {'é' * 500}\n", "utf-8")
    with tenure.Workspace(record=True) as ws:
        runpy.run_path(str(tmp_path / "=1+1.py"))
    assert sources_of(ws, tmp_path)[1001] == ("'=1+1.py:2", f"'-numpy.ones(1001)  # {'é' * 69}...")


def test_the_launcher_shows_it_in_a_program_without_cycles(tmp_path):
    (tmp_path / "load.py").write_text("import numpy\ntable = numpy.ones(1 << 20)\n")
    python("-m", "tenure", "--report", tmp_path / "page.html", tmp_path / "load.py")
    details = [finding["detail"] for finding in data_of_page(tmp_path / "page.html")["findings"]]
    assert "is made at load.py:2 `table = numpy.ones(1 << 20)`." in " ".join(details)


def test_daemon_threads_may_allocate_during_fork_and_exit():
    done = run_code("""
        import os, threading, warnings, numpy, tenure
        warnings.simplefilter("ignore")
        ws = tenure.Workspace(record=True)

        @ws
        def churn():
            while True:
                numpy.zeros(1 << 20)  # this is made without the GIL

        for _ in range(4):
            threading.Thread(target=churn, daemon=True).start()
        for _ in range(10):
            if os.fork() == 0:
                raise SystemExit
            assert os.wait()[1] == 0
        print(set(ws.trace().source_lines))
    """)
    assert done.stdout == "{'<string>:9'}\n"


def test_daemon_threads_may_start_cycles_during_exit():
    for _ in range(5):
        run_code("""
            import itertools, sys, threading, time, numpy, tenure
            ws = tenure.Workspace(record=True)
            sys.setswitchinterval(1e-5)

            def run_new_files():
                for number in itertools.count():
                    with ws:
                        exec(compile("numpy.ones(300)", f"{number}.py", "exec"))

            for _ in range(3):
                threading.Thread(target=run_new_files, daemon=True).start()
            time.sleep(0.1)
        """)


def test_an_ipython_that_cannot_name_cells_leaves_the_files_name(tmp_path, monkeypatch):
    shell = types.SimpleNamespace(compile=object())
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    (tmp_path / "cell.py").write_text("import numpy\nnumpy.ones(1001)\n")
    with tenure.Workspace(record=True) as ws:
        runpy.run_path(str(tmp_path / "cell.py"))
    assert ws.trace().source_lines == ["cell.py:2"]
