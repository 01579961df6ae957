"""python -m tenure"""

import re

import pytest

from support import SCRIPTS, python


@pytest.mark.parametrize(
    ("program", "cycles"),
    [
        ("generate", 12),
        ("gan", 7),
        ("accumulate", 12),
        ("train_then_evaluate", 9),
        ("sweep", 6),
        ("compiled", 6),
        ("spawned_workers", 3),
    ],
)
def test_finds_the_cycles_and_adds_only_a_summary(program, cycles):
    stock = python(SCRIPTS / "unchanged.py", program)
    ours = python("-m", "tenure", SCRIPTS / "unchanged.py", program)
    *warnings, summary = ours.stderr.splitlines()
    assert ours.stdout == stock.stdout != ""
    assert warnings == stock.stderr.splitlines()
    assert summary.startswith(f"tenure: {cycles} cycles; ")


def test_profilers_debuggers_and_export_see_what_they_see_without_it(tmp_path):
    """With --report, both the cycle finder and the labels watch each call of a module."""
    stock = python(SCRIPTS / "observed.py").stdout
    ours = python("-m", "tenure", "--report", tmp_path / "page.html", SCRIPTS / "observed.py")
    assert ours.stdout == stock
    assert stock.splitlines()[:3] == [
        "['nn.Module: Linear_0', 'nn.Module: Sequential_0', 'nn.Module: Tanh_0']",
        "3",
        "True",
    ]


def test_memory_stays_bounded_without_a_cycle(tmp_path):
    script = tmp_path / "loop.py"
    script.write_text(
        "import numpy, random\n"
        "for _ in range(3000): kept = numpy.empty(random.randrange(20 << 20), 'uint8')\n"
    )
    summary = python("-m", "tenure", script).stderr
    peak, held = map(float, re.findall(r"([\d.]+) MiB", summary))
    assert summary.startswith("tenure: no cycle found; ")
    assert 20 < peak <= 41
    assert held <= peak * 1.04 + 8


@pytest.mark.parametrize("ending", ["", "sys.exit(7)", "sys.exit('why')", "1 / 0"])
def test_the_script_runs_as_under_python(tmp_path, ending):
    (tmp_path / "sibling.py").write_text("value = 5")
    script = tmp_path / "main.py"
    script.write_text(
        f"import sys, sibling\nprint(__name__, __file__, sys.argv, sibling.value)\n{ending}"
    )
    arguments = [script, "--help", "--", "a b"]
    stock, ours = python(*arguments, check=False), python("-m", "tenure", *arguments, check=False)
    assert (ours.returncode, ours.stdout) == (stock.returncode, stock.stdout)
    assert ours.stderr.splitlines()[-2:-1] == stock.stderr.splitlines()[-1:]


@pytest.mark.parametrize(("arguments", "cause"), [([], "name the script"), (["no.py"], "no.py")])
def test_a_missing_script_is_named(arguments, cause):
    done = python("-m", "tenure", *arguments, check=False)
    assert done.returncode == 2
    assert cause in done.stderr


def test_the_script_stays_main_until_the_process_ends(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "late.py").write_text(
        "import atexit, pickle\n"
        "class Checkpoint: pass\n"
        "print(__file__, __spec__)\n"
        "atexit.register(lambda: print(len(pickle.dumps(Checkpoint()))))\n"
    )
    done = python("-m", "tenure", "late.py")
    assert done.stdout == python("late.py").stdout
    assert len(done.stdout.splitlines()) == 2
    assert "processes that the script spawns are not covered" in done.stderr
