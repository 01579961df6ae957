"""Recording PyTorch loops, and what is said about them."""

import functools
import gzip
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from torch.utils.checkpoint import checkpoint

import tenure
import torch
from support import MIB, array_of, data_of_page, python, report_of, run_code
from torch import nn

WIDE_BYTES = 64 * 512 * 4


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.widen = nn.Linear(16, 512)
        self.squash = nn.Tanh()
        self.head = nn.Linear(512, 10)

    def forward(self, inputs: torch.Tensor) -> Any:
        return self.head(self.squash(self.widen(inputs)))


def record(step: Callable[[], object], **options: Any) -> tenure.Trace:
    ws = tenure.Workspace(record=True, **options)
    for _ in range(8):
        with ws:
            step()
    return ws.trace()


def origins(trace: tenure.Trace, size: int) -> set[tuple[str, str]]:
    rows = zip(trace.blocks, trace.labels, trace.array_types, strict=True)
    return {(label, array_type) for block, label, array_type in rows if block.size == size}


def training_step(keep: Callable[[torch.Tensor], object]) -> Callable[[], None]:
    net, criterion = Net(), nn.CrossEntropyLoss()
    optimizer = torch.optim.Adam(net.parameters())

    def step() -> None:
        optimizer.zero_grad()
        loss = criterion(net(torch.randn(64, 16)), torch.zeros(64, dtype=torch.long))
        loss.backward()
        optimizer.step()
        keep(loss)

    return step


@pytest.mark.parametrize("budget", [None, "64MiB"])
def test_blocks_have_their_module_and_pass(budget: str | None) -> None:
    trace = record(training_step(lambda _: None), ram_budget=budget)
    assert origins(trace, WIDE_BYTES) == {
        ("widen (Linear)", "forward"),
        ("squash (Tanh)", "saved for backward"),
        ("head (Linear)", "backward"),
        ("squash (Tanh)", "backward"),
    }
    assert origins(trace, 16 * 512 * 4) == {("widen (Linear)", "backward"), ("Adam", "optimizer")}
    assert set(trace.cycles) == set(range(8))


@pytest.mark.parametrize("reentrant", [False, True])
def test_recomputed_blocks_keep_their_module(reentrant: bool) -> None:
    net, inputs = Net(), torch.randn(64, 16, requires_grad=True)
    trace = record(lambda: checkpoint(net, inputs, use_reentrant=reentrant).sum().backward())
    assert origins(trace, WIDE_BYTES) >= {
        ("squash (Tanh)", "forward"),
        ("squash (Tanh)", "saved for backward"),
        ("squash (Tanh)", "backward"),
    }


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_or_compiled_model_is_labelled_as_a_whole() -> None:
    models = {"Net": torch.compile(Net(), backend="eager")}
    if hasattr(torch.jit, "script"):  # PyTorch 2.16 has no TorchScript
        models["RecursiveScriptModule"] = torch.jit.script(nn.Tanh())
    for label, model in models.items():
        trace = record(functools.partial(model, torch.ones(64, 16)))
        assert set(trace.labels) == {label}


def test_an_undetached_loss_is_reported_as_growing_with_its_graph(tmp_path: Path) -> None:
    net, losses = Net(), []
    report = report_of(record(lambda: losses.append(net(torch.randn(64, 16)).sum())), tmp_path)
    assert report["findings"][0]["topic"] == "growth"
    assert "made by squash (Tanh)" in report["findings"][0]["detail"]
    assert report["survivors"][0]["growth_bytes"] == WIDE_BYTES
    assert "code after Net" in {share["label"] for share in report["survivors"]}


def test_an_undetached_loss_is_found_even_after_backward(tmp_path: Path) -> None:
    losses: list[object] = []
    leaking = report_of(record(training_step(losses.append)), tmp_path)
    assert leaking["findings"][0]["topic"] == "growth"
    assert "made by CrossEntropyLoss" in leaking["findings"][0]["detail"]

    mended = report_of(record(training_step(lambda loss: losses.append(loss.item()))), tmp_path)
    assert "steady" in [finding["topic"] for finding in mended["findings"]]


def test_a_label_does_not_outlast_its_cycle() -> None:
    net = Net()
    optimizer = torch.optim.SGD(net.parameters())

    def evaluate() -> None:
        net(torch.ones(7, 16))

    def fail() -> None:
        torch.ones(7, 16)
        with pytest.raises(ZeroDivisionError):
            optimizer.step(lambda: 1 / 0)

    for step in (evaluate, fail):
        assert {label for label, _ in origins(record(step), 7 * 16 * 4)} == {""}


def test_a_module_named_like_a_formula_stays_text(tmp_path: Path) -> None:
    model = nn.Sequential()
    model.add_module("=1+1", nn.Tanh())
    record(lambda: model(torch.ones(8))).save(tmp_path / "trace.csv")
    assert ",forward,'=1+1 (Tanh)," in (tmp_path / "trace.csv").read_text()


def test_a_report_needs_a_recording_and_a_folder(ws: tenure.Workspace, tmp_path: Path) -> None:
    with pytest.raises(tenure.ScopeError, match="`record`"):
        ws.report(tmp_path / "page.html")
    with tenure.Workspace(record=True) as recording:
        array_of(MIB)
    with pytest.raises(FileNotFoundError, match="cannot write"):
        recording.report(tmp_path / "none" / "page.html")
    recording.report(tmp_path / "page.html")
    assert "The peak is 1.0 MiB" in (tmp_path / "page.html").read_text()


def test_a_trace_or_a_page_that_is_named_gz_is_gzip(tmp_path: Path) -> None:
    with tenure.Workspace(record=True) as recording:
        array_of(MIB)
    recording.trace().save(tmp_path / "trace.csv.gz")
    recording.report(tmp_path / "page.html.gz")
    assert gzip.decompress((tmp_path / "trace.csv.gz").read_bytes()).startswith(b"id,lower,")
    assert gzip.decompress((tmp_path / "page.html.gz").read_bytes()).endswith(b"</html>\n")


def test_pytorch_is_left_alone_unless_a_workspace_records() -> None:
    done = run_code("""
        import tenure, torch
        call = torch.nn.Module.__call__
        for record in (False, True):
            with tenure.Workspace(record=record):
                print(torch.nn.Module.__call__ is call)
    """)
    assert done.stdout.split() == ["True", "False"]


def test_labels_do_not_change_what_is_compiled() -> None:
    code = """
        import os, tenure, torch
        from torch import nn

        def backend(graph, _inputs):
            print(graph.code)
            return graph

        ws = tenure.Workspace(record=os.environ["RECORD"] == "True")
        torch.manual_seed(0)
        net = nn.Sequential(nn.Linear(4, 4), nn.Sequential(nn.Tanh(), nn.Linear(4, 1)))
        optimizer = torch.optim.Adam(net.parameters())

        def step(inputs):
            loss = net(inputs).sum()
            loss.backward()
            optimizer.step()
            return loss

        with ws:
            torch.compile(net, backend=backend, fullgraph=True)(torch.ones(4)).backward()
            net[1][0].register_forward_hook(lambda *_: print("a graph break"))
            torch.compile(nn.Sequential(net), backend=backend)(torch.ones(4)).backward()
            print(torch._dynamo.utils.counters["frames"])
            for _ in range(2):
                print(torch.compile(step, backend=backend)(torch.ones(4)).item())
            with torch._dynamo.compiled_autograd._enable(torch.compile(backend=backend)):
                net(torch.ones(4)).backward()
        counters = torch._dynamo.utils.counters
        print(counters["stats"], sum(counters["graph_break"].values()))
    """
    plain, labelled = (run_code(code, RECORD=record).stdout for record in (False, True))
    assert "def forward" in plain
    assert labelled == plain


def test_the_runner_leaves_a_page_even_if_the_script_fails(tmp_path: Path) -> None:
    script, page = tmp_path / "leak.py", tmp_path / "page.html"
    script.write_text(
        "import torch\n"
        "model = torch.nn.Sequential(torch.nn.Linear(8, 256), torch.nn.Tanh())\n"
        "losses = [model(torch.ones(64, 8)).sum() for _ in range(8)]\n"
        "1 / 0\n"
    )
    done = python("-m", "tenure", "--report", page, script, check=False)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1] == f"tenure: the report is in {page}"
    assert re.search(r"leak.py:3 .*made by 1 \(Tanh\)", data_of_page(page)["findings"][0]["detail"])


@pytest.mark.parametrize(
    ("name", "cause"),
    [("none/a.html", "no folder"), (".", "a folder"), ("a.py", "the script"), ("a.xz", "for xz")],
)
def test_the_runner_refuses_a_bad_page_at_once(tmp_path: Path, name: str, cause: str) -> None:
    (tmp_path / "a.py").write_text("print('ran')")
    done = python("-m", "tenure", "--report", tmp_path / name, tmp_path / "a.py", check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_statistics_print_as_an_account_and_show_as_a_table() -> None:
    with tenure.Workspace("<b>") as ws:
        array_of(8 * MIB)
        kept = array_of(MIB)
    text = str(ws.stats())
    assert text.startswith("Workspace '<b>' after 1 cycle\n")
    assert re.search(r"live +1.0 MiB.*\n +floor +8.0 MiB.*\n +resident +8.0 MiB", text)
    for row in ("on disk", "wasted", "heap", "mapped files", "shared"):
        assert f"\n  {row} " in text
    table = ws.stats()._repr_html_()
    assert "<th>floor</th><td>8.0 MiB</td>" in table
    assert "&lt;b>" in table
    del kept


VARYING_SHAPES = """
    import pathlib, tenure, torch
    layer, ws, kept = {layer}, tenure.Workspace(record=True), []
    for length in range(200, 400):
        with ws, torch.no_grad():
            torch.empty(1 << 22)  # a peak that does not vary, as an optimizer's does not
            layer(torch.ones(2, 256, length))
            kept.append(b"x" * {kept_bytes})
    print(ws.stats())
    ws.report({page!r})
"""


def heap_findings(page: Path) -> list[Any]:
    return [finding for finding in data_of_page(page)["findings"] if finding["topic"] == "heap"]


def test_onednn_is_named_when_its_caches_grow_and_the_advice_works(tmp_path: Path) -> None:
    page = tmp_path / "page.html"
    code = VARYING_SHAPES.format(layer="torch.nn.Conv1d(256, 256, 3)", kept_bytes=0, page=str(page))
    settings = re.findall(r"\w+_CAPACITY", run_code(code).stdout)
    assert settings == ["ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"]
    [finding] = heap_findings(page)
    assert "while shapes vary" in finding["headline"]
    assert re.findall(r"\w+_CAPACITY", finding["detail"]) == settings
    assert "has grown" not in run_code(code, **dict.fromkeys(settings, 8)).stdout


def test_a_model_without_convolutions_is_not_sent_to_onednn(tmp_path: Path) -> None:
    page = tmp_path / "page.html"
    code = VARYING_SHAPES.format(layer="torch.nn.GELU()", kept_bytes=MIB // 4, page=str(page))
    account = run_code(code).stdout
    [finding] = heap_findings(page)
    for text in (account, finding["headline"] + finding["detail"]):
        assert "while shapes vary" in text
        assert "oneDNN" not in text
