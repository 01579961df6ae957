"""The manual's Python snippets and commands run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy
import pytest

import tenure
import torch
from support import DRIVER, run_code

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")])

FILES = {
    "train.py": "import torch\nnet = torch.nn.Linear(4, 4)\nfor _ in range(20): net(torch.ones(4))",
    "overrun.py": "import ctypes, tenure, torch\ntenure.Workspace().step()\n"
    "x = torch.ones(1024)\nctypes.c_char.from_address(x.data_ptr() + 4096).value",
}


def snippets(language, serving=""):
    """Those that serve a framework for good need a process of their own."""
    pattern = f"```{language}\n([^`]*)```"
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, code in enumerate(re.findall(pattern, page.read_text()))
        if "".join(re.findall(r"serve_(\w+)", code)) == serving
    ]


def trainer_names(folder):
    import transformers

    config = transformers.GPT2Config(vocab_size=5, n_layer=1, n_embd=16, n_head=2)
    return {
        "transformers": transformers,
        "Trainer": transformers.Trainer,
        "model": transformers.GPT2LMHeadModel(config),
        "arguments": transformers.TrainingArguments(str(folder), max_steps=2, use_cpu=True),
        "examples": [{"input_ids": [1, 2], "labels": [1, 2]}],
    }


@pytest.mark.parametrize("code", snippets("python"))
def test_a_python_snippet_runs(code, ws, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = torch.nn.Linear(4, 4)
    names = {"tenure": tenure, "torch": torch, "numpy": numpy, "ws": ws}
    names |= {"loader": torch.ones(3, 4), "step": lambda batch: model(batch).sum().backward()}
    if "Trainer" in code:
        names |= trainer_names(tmp_path)
    exec(code, names)
    assert "with ws" not in code or names["ws"].stats().peak_live_bytes > 0


@pytest.mark.skipif(torch.version.cuda is None, reason="needs PyTorch's build for GPUs")
@pytest.mark.parametrize("code", snippets("python", serving="cuda"))
def test_a_gpu_snippet_runs(code):
    names = "import tenure, torch\nlocal_rank, loader, step = 0, torch.ones(3), torch.Tensor.cuda"
    run_code(f"{names}\n{code}\nassert ws.stats().peak_live_bytes > 0", **DRIVER)


@pytest.mark.parametrize("code", snippets("python", serving="onnxruntime"))
def test_an_onnxruntime_snippet_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "tests/fixtures/gram.onnx", "model.onnx")
    names = "import numpy, tenure\ninputs = {'x': numpy.ones((100, 4), 'f')}"
    run_code(f"{names}\n{code}\nassert ws.stats().peak_live_bytes > 40_000")


def shell(command, folder):
    for name, text in FILES.items():
        (folder / name).write_text(text)
    return subprocess.run(
        f"ulimit -c 0; {command}",
        shell=True,
        cwd=folder,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


@pytest.mark.parametrize("transcript", snippets("console"))
def test_a_transcript_is_what_the_commands_print(transcript, tmp_path):
    """Decimals are measurements, and a line of dots stands for any lines."""
    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", transcript, re.M):
        if command.startswith("cat "):
            (tmp_path / command[4:]).write_text(shown)
        pattern = re.sub(r"\d+\\\.\d+", r"[0-9.]+", re.escape(shown))
        pattern = pattern.replace(re.escape("...\n"), "(?s:.*)")
        printed = shell(command, tmp_path).stdout
        assert re.fullmatch(pattern, printed), printed


def test_the_runners_commands_run(tmp_path):
    text = "\n".join(page.read_text() for page in PAGES)
    commands = set(re.findall(r"python -m tenure --[^`\n]*\.py", text))
    assert commands
    for command in commands:
        done = shell(command, tmp_path)
        assert (done.returncode, "20 cycles" in done.stdout) == (0, True), done.stdout


def anchors_of(page):
    """As GitHub makes them. A comment in a snippet is no heading."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@each_page
def test_each_relative_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]*)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []


@each_page
def test_each_make_target_exists(page):
    rules = "\n".join(path.read_text() for path in [ROOT / "Makefile", *ROOT.glob("*/*.mk")])
    for target in re.findall(r"(?:`|^)make ([a-z][\w/-]*)", page.read_text(), re.M):
        assert f"\n{target}:" in rules, target


def test_each_page_that_the_source_names_exists():
    named = {
        page
        for folder in ["cli", "include", "preload", "python", "src"]
        for path in (ROOT / folder).rglob("*")
        if path.suffix in {".cpp", ".hpp", ".h", ".py"}
        for page in re.findall(r"docs/[\w-]+\.md", path.read_text())
    }
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []
