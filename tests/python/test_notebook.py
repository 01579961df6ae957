"""`%load_ext tenure`, in a real Jupyter kernel."""

import ast
import os
import re

import pytest
from jupyter_client import KernelManager

from browser import Browser
from support import MIB, data_of_page, python


class Notebook:
    def __init__(self, client):
        self.client = client

    def run(self, cell, error=None):
        """What the cell has displayed and printed."""
        messages = []
        reply = self.client.execute_interactive(cell, timeout=240, output_hook=messages.append)
        assert reply["content"].get("ename") == error, reply["content"]
        outputs = [message["content"] for message in messages]
        assert error or not [output for output in outputs if output.get("name") == "stderr"]
        return [output.get("data", output) for output in outputs if {"data", "text"} & set(output)]

    def evaluate(self, expression):
        """It is no cell, and so no cycle."""
        reply = self.client.execute_interactive(
            "", silent=True, user_expressions={"it": expression}, timeout=240
        )
        return ast.literal_eval(reply["content"]["user_expressions"]["it"]["data"]["text/plain"])

    def stat(self, name):
        return self.evaluate(f"__import__('tenure')._core.process_workspace().stats().{name}")

    def resident_bytes(self):
        pages = self.evaluate("int(open('/proc/self/statm').read().split()[1])")
        return pages * os.sysconf("SC_PAGESIZE")


@pytest.fixture
def notebook(request, tmp_path, monkeypatch):
    if getattr(request, "param", None) == "without a compiler":
        monkeypatch.setenv("CXX", "/no/such/compiler")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for variable in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    kernel = KernelManager(transport="ipc", ip=str(tmp_path / "socket"))
    kernel.start_kernel(cwd=tmp_path)
    client = kernel.blocking_client()
    client.start_channels()
    try:
        client.wait_for_ready(timeout=240)
        opened = Notebook(client)
        opened.run("%load_ext tenure\nimport numpy\nfirst = numpy.ones(1000)")
        yield opened
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


def test_each_cell_is_one_cycle_however_it_runs_and_ends(notebook):
    assert (notebook.stat("cycles"), notebook.stat("live_bytes") >= 8000) == (1, True)
    notebook.run("import asyncio, concurrent.futures, os, signal, time")
    big = "numpy.ones(1 << 20).sum()"
    cells = {
        big: None,
        f"await asyncio.sleep(0)\n{big}": None,
        f"%%capture\n{big}": None,
        f"%%time\n{big}": None,
        f"concurrent.futures.ThreadPoolExecutor().submit(lambda: {big}).result()": None,
        f"{big} + None": "TypeError",
        f"{big}; os.kill(os.getpid(), signal.SIGINT); time.sleep(200)": "KeyboardInterrupt",
    }
    for cycles, (cell, error) in enumerate(cells.items(), start=3):
        notebook.run(cell, error)
        notebook.run(" ")
        assert notebook.stat("cycles") == cycles, cell
        assert 8 * MIB <= notebook.stat("last_cycle_bytes") < 9 * MIB, cell


def test_what_a_cell_frees_goes_back_and_the_rest_stays_valid(notebook):
    before = notebook.resident_bytes()
    # glibc would keep all of this, because what survives is spread over its heap.
    notebook.run("arrays = [numpy.full(10_000, n) for n in range(2500)]")
    assert notebook.resident_bytes() > before + 150 * MIB
    notebook.run("arrays = arrays[::50]")
    assert notebook.resident_bytes() < before + 30 * MIB
    assert notebook.evaluate("[int(a.max()) for a in arrays]") == [*range(0, 2500, 50)]


def test_the_magics_show_the_account_and_a_page_that_works(notebook, tmp_path):
    notebook.run("import torch\nout = torch.nn.Linear(1024, 1024)(torch.ones(1024, 1024))")
    [account] = notebook.run("%tenure  # a comment")
    assert re.search(r"workspace 'notebook'.*\n *live +12\.0 MiB", account["text/plain"], re.I)
    assert "<th>live</th><td>12.0 MiB</td>" in account["text/html"]
    assert "has grown" not in account["text/plain"]
    [mistake] = notebook.run("%tenure reprot", "UsageError")
    assert "use `%tenure` or `%tenure report`" in mistake["text"]

    [report] = notebook.run("%tenure report")
    listener = "<script>onmessage = event => { window.shown = event.data }</script>"
    # The sandbox hides the frame from its parent, so a line is added that says what it shows.
    reporter = "&lt;script>parent.postMessage(document.body.innerText, '*')&lt;/script>"
    frame = report["text/html"].replace('"></iframe>', f'{reporter}"></iframe>')
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{listener}{frame}")
    browser = Browser(tmp_path / "chromium")
    try:
        browser.open(tmp_path / "notebook.html")
        wait = "new Promise(done => setInterval(() => window.shown && done(shown), 10))"
        assert "Linear" in browser.evaluate(wait)
        assert not browser.errors
    finally:
        browser.close()


def test_kept_objects_are_growth_of_the_heap_and_imports_are_not(notebook):
    for cell in ("1", "2", "import torch", "3"):
        notebook.run(cell)
    assert "has grown" not in notebook.run("%tenure")[0]["text/plain"]
    notebook.run("kept = [str(number) for number in range(1_000_000)]")
    assert "has grown" in notebook.run("%tenure")[0]["text/plain"]


def test_a_block_has_its_cell_and_named_results_are_no_leak(notebook, tmp_path):
    notebook.run("def load():\n    return numpy.ones(100_000)")
    for name in "abcdefgh":
        notebook.run(f"{name} = load()")
    notebook.evaluate("__import__('tenure')._core.process_workspace().report('page.html')")
    report = data_of_page(tmp_path / "page.html")
    largest = report["survivors"][0]
    assert (largest["source_line"], largest["source_text"]) == (
        "In[2]:2",
        "return numpy.ones(100_000)",
    )
    assert "growth" not in [finding["topic"] for finding in report["findings"]]


@pytest.mark.parametrize("notebook", ["without a compiler"], indirect=True)
def test_if_it_cannot_serve_pytorch_it_says_so_and_steps_aside(notebook):
    notebook.run("import warnings\nwith warnings.catch_warnings(record=True) as seen: import torch")
    said = notebook.evaluate("str([warning.message for warning in seen])")
    assert re.search(r"stopped serving this notebook.*Install a C\+\+20 compiler", said)
    assert notebook.run("int(torch.ones(3).sum())") == [{"text/plain": "3"}]
    notebook.run("%load_ext tenure", "ShimError")


def test_unloading_stops_it_and_loading_again_goes_on(notebook):
    notebook.run("import tenure; ws = tenure._core.process_workspace()")
    live = notebook.stat("live_bytes")
    notebook.run("%unload_ext tenure")
    notebook.run("outside = numpy.ones(1 << 20)")
    notebook.run("%tenure", "UsageError")
    assert notebook.evaluate("ws.stats().live_bytes, float(first.sum())") == (live, 1000)

    notebook.run("%load_ext tenure")
    notebook.run("%reload_ext tenure")
    cycles = notebook.stat("cycles")
    notebook.run("with tenure.Workspace() as own: a = numpy.ones(500)\nb = numpy.ones(2000)")
    assert notebook.evaluate("own.stats().live_bytes") == 4000
    assert (notebook.stat("cycles"), notebook.stat("live_bytes")) == (cycles + 1, live + 16000)


def test_under_the_launcher_its_workspace_and_its_limit_stay(tmp_path):
    cell = "import numpy; numpy.ones(1 << 24)"
    command = ["-m", "tenure", "--limit", "64MiB", "-m", "IPython", "--ext=tenure", "-c", cell]
    done = python(*command, check=False, IPYTHONDIR=tmp_path)
    assert "a limit of 67108864 bytes" in done.stderr
