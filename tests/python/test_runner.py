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
        ("hidden_models", 8),
        ("wrapped_later", 7),
        ("recursive", 3),
        ("quantized", 4),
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
    peak, held = map(float, re.findall(r"([\d.]+) MiB (?:live|held)", summary))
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


@pytest.mark.parametrize("module", ["package", "package.tool", "package.missing"])
def test_a_module_runs_as_under_python(tmp_path, monkeypatch, module):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "package").mkdir()
    (tmp_path / "package/__init__.py").write_text("import sys\nprint(sys.argv)\nvalue = 5")
    for name in ("__main__", "tool"):
        (tmp_path / f"package/{name}.py").write_text(
            "import atexit, numpy, pickle, sys\n"
            "from . import value\n"
            "class Checkpoint: pass\n"
            "kept = numpy.ones(1 << 20, 'uint8')\n"
            "print(__name__, __spec__.name, __file__, sys.argv, sys.path[0], value)\n"
            "atexit.register(lambda: print(pickle.dumps(Checkpoint())))\n"
            "sys.exit(7)\n"
        )
    arguments = ["-m", module, "--limit", "1", "--", "-m", "a b"]
    stock = python(*arguments, check=False)
    ours = python("-m", "tenure", "--limit", "1GiB", *arguments, check=False)
    *errors, summary = ours.stderr.splitlines()
    assert (ours.returncode, ours.stdout) == (stock.returncode, stock.stdout)
    assert errors == stock.stderr.splitlines()
    assert ("; 1.0 MiB live at the peak" in summary) == (stock.returncode == 7)


@pytest.mark.parametrize(
    ("code", "is_outside"),
    [
        ("kept = b'x' * (200 << 20), numpy.ones(50 << 20, 'uint8')", True),
        ("b'x' * (200 << 20)", True),
        ("kept = b'x' * (50 << 20), numpy.ones(200 << 20, 'uint8')", False),
        ("numpy.ones(200 << 20, 'uint8')", False),
        ("", False),
    ],
)
def test_the_summary_says_when_most_memory_was_elsewhere(tmp_path, code, is_outside):
    (tmp_path / "main.py").write_text(f"import numpy\n{code}")
    summary = python("-m", "tenure", tmp_path / "main.py").stderr
    remark = r"; most of the process's peak of 2\d\d\.\d MiB was outside the workspace"
    assert bool(re.search(remark, summary)) == ("outside" in summary) == is_outside


@pytest.mark.parametrize("program", [["main.py"], ["-m", "main"]])
def test_without_options_it_loads_nothing_to_parse_them(tmp_path, monkeypatch, program):
    monkeypatch.chdir(tmp_path)
    code = "import sys\nprint(sys.argv[1:], [m in sys.modules for m in ('argparse', 'pathlib')])"
    (tmp_path / "main.py").write_text(code)
    arguments = [*program, "--limit", "1"]
    assert python("-m", "tenure", *arguments).stdout == python(*arguments).stdout


def test_it_imports_no_framework_that_the_script_does_not(tmp_path, disk):
    (tmp_path / "main.py").write_text(
        "import sys\nprint('numpy' in sys.modules)\nimport numpy\nprint('torch' in sys.modules)"
    )
    options = ["--ram-budget", "1GiB", "--directory", disk, "--report", tmp_path / "page.html"]
    assert python("-m", "tenure", *options, tmp_path / "main.py").stdout == "False\nFalse\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name the script"),
        (["-m"], "name the module"),
        (["no.py"], "no.py"),
        (["--limit", "lots", "-m", "this"], "'lots' is not a size"),
        (["--memory", "2g", "no.py"], "`tenure run --memory SIZE -- python script.py`"),
        (["--keep-warm=3s", "-m", "this"], "`tenure run --keep-warm TIME"),
        (["--quiet", "-m", "this"], "`tenure run --quiet"),
        (["--reprot", "a.html", "no.py"], "no option --reprot; did you mean --report?"),
        (["--xyz", "-m", "this"], "no option --xyz; --help lists them"),
        (["run", "--memory", "2g", "a b"], "write `tenure run --memory 2g 'a b'`"),
        (["report", "trace.csv"], "write `tenure report trace.csv`"),
        (["sh", "train.sh"], "`tenure run -- sh train.sh`"),
    ],
)
def test_a_mistake_in_the_command_line_is_named(arguments, cause):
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
