"""Planted leaks get their cause, their line and their cure. Healthy loops get no alarm."""

import collections
import functools
import inspect
import itertools
import random
import types

import numpy as np
import pytest

import tenure
import torch
from support import data_of_page, python, report_of
from torch import nn

CYCLES = 20


def model():
    layers = [module for _ in range(4) for module in (nn.Linear(64, 64), nn.Tanh())]
    return nn.Sequential(*layers)


def findings_of(steps, folder, cycles=CYCLES, **options):
    """Each step is a generator that runs one cycle at a time, and is still alive at the end."""
    ws, running = tenure.Workspace(record=True, **options), [step() for step in steps]
    for _ in range(cycles):
        with ws:
            for step in running:
                next(step)
    return report_of(ws.trace(), folder)["findings"]


def alarms(findings):
    """The heap is left out, because this process shares it with other tests."""
    growth = [finding for finding in findings if finding["topic"] == "growth"]
    others = [finding for finding in findings if finding["topic"] not in ("growth", "heap")]
    return growth + [finding for finding in others if finding["tone"] == "warning"]


def blamed_line(function):
    lines, first = inspect.getsourcelines(function)
    [(number, text)] = [entry for entry in enumerate(lines, first) if "# here" in entry[1]]
    return f"test_leaks.py:{number} `{text.strip()}`"


def graph():
    net, kept = model(), []
    while True:
        hidden = net(torch.randn(256, 64))
        kept.append(hidden.mean())  # here
        yield


def summed_graph():
    net, total = model(), 0
    while True:
        loss = net(torch.randn(256, 64)).mean()
        total = total + loss  # here
        yield


def loss_after_backward():
    net, kept = model(), []
    while True:
        loss = net(torch.randn(256, 64)).mean()  # here
        loss.backward()
        kept.append(loss)
        yield


def view():
    net, kept = model(), []
    while True:
        hidden = net(torch.randn(random.randint(500, 600), 64))  # here
        kept.append(hidden[0].detach())
        yield


def view_without_gradients():
    net, kept = model(), []
    while True:
        with torch.no_grad():
            kept.append({"row": net(torch.randn(512, 64))[0].numpy()})  # here
        yield


def numpy_view():
    kept = {}
    while True:
        image = np.ones((256, 256))  # here
        kept[len(kept)] = (image[:8, :8], "corner")
        yield


def outputs():
    net, kept = model(), []
    while True:
        kept.append(net(torch.randn(128, 64)).detach())  # here
        yield


def records():
    kept = []
    while True:
        first, second = np.ones(1000), torch.ones(1000)  # here
        kept.append(types.SimpleNamespace(first=first, second=second))
        yield


def checkpoints():
    net, kept = model(), []
    while True:
        kept.append({name: value.clone() for name, value in net.state_dict().items()})  # here
        yield


def dictionary():
    cache = {}
    while True:
        cache[f"prompt {len(cache)}"] = (torch.ones(16, 64), torch.ones(16, 64))  # here
        yield


def memoised():
    table = functools.cache(lambda _: np.ones(1000))  # here
    for length in itertools.count():
        table(length)
        yield


def concatenation():
    keys = torch.empty(0, 64)
    while True:
        keys = torch.cat([keys, torch.ones(8, 64)])  # here
        yield


LEAKS = {
    graph: "graph",
    summed_graph: "graph",
    loss_after_backward: "graph",
    view: "view",
    view_without_gradients: "view",
    numpy_view: "view",
    outputs: "kept",
    records: "kept",
    checkpoints: "kept",
    dictionary: "cache",
    memoised: "cache",
    concatenation: "cache",
}
CURES = {"graph": "no_grad()", "view": ".clone()", "kept": "maxlen", "cache": "bound"}


def training():
    net = model()
    optimizer = torch.optim.Adam(net.parameters())
    losses = []
    while True:
        optimizer.zero_grad()
        loss = net(torch.randn(random.randint(32, 256), 64)).mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
        yield


def accumulation_of_gradients():
    net = model()
    while True:
        for _ in range(8):
            net(torch.randn(64, 64)).mean().backward()
            yield
        net.zero_grad()


def accumulation_of_losses():
    net = model()
    while True:
        losses = []
        for _ in range(7):
            losses.append(net(torch.randn(64, 64)).mean())
            yield
        torch.stack(losses).sum().backward()


def evaluation():
    net = model()
    while True:
        yield from range(2)
        predictions = []
        for _ in range(8):
            with torch.no_grad():
                predictions.append(net(torch.randn(64, 64)))
            yield
        del predictions


def generation():
    while True:
        keys, tokens = torch.empty(0, 512), torch.empty(64, 0)
        for _ in range(CYCLES - 1):
            keys = torch.cat([keys, torch.ones(64, 512)])
            tokens = torch.cat([tokens, torch.ones(64, 1)], 1)
            yield
        del keys
        yield


def queue_that_is_full():
    queue = []
    while True:
        queue = [*queue[-3:], torch.ones(random.randint(1000, 2000))]
        yield


def queue_that_is_filling():
    queue = type("ReplayBuffer", (collections.deque,), {})(maxlen=1000)
    while True:
        queue.append((np.ones(1000), torch.ones(100, 100)[0]))
        queue.append(({"seen": types.SimpleNamespace(image=torch.ones(1000))}, "reward"))
        yield


def bounded_cache():
    table = functools.lru_cache(1000)(lambda _: np.ones(1000))
    for length in itertools.count():
        table(length)
        yield


HEALTHY = [
    training,
    accumulation_of_gradients,
    accumulation_of_losses,
    evaluation,
    generation,
    queue_that_is_full,
    queue_that_is_filling,
    bounded_cache,
]


@pytest.fixture(autouse=True)
def seeded_on_one_thread():
    """Threads would only spin here, against those of the tests that run beside these."""
    random.seed(0)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("leak", LEAKS)
def test_a_leak_is_one_finding_with_its_line_and_its_cure(leak, tmp_path):
    [finding] = alarms(findings_of([leak], tmp_path))
    assert (finding["tone"], finding["cause"]) == ("warning", LEAKS[leak])
    assert blamed_line(leak) in finding["detail"]
    advice = finding["detail"].rpartition("`")[2]
    assert CURES[LEAKS[leak]] in advice
    assert (".detach()" in advice) == (LEAKS[leak] == "graph")


@pytest.mark.parametrize("budget", [None, "256MiB"])
def test_a_mixture_among_healthy_code_is_told_apart_largest_first(budget, tmp_path, disk):
    leaks = [graph, view, outputs, dictionary]
    options = {"ram_budget": budget, "directory": disk} if budget else {}
    findings = alarms(findings_of([*HEALTHY, *reversed(leaks)], tmp_path, **options))
    assert [finding["cause"] for finding in findings] == [LEAKS[leak] for leak in leaks]
    for leak, finding in zip(leaks, findings, strict=True):
        assert blamed_line(leak) in finding["detail"]


def test_leaks_of_one_cause_share_a_finding_that_names_each_line(tmp_path):
    [finding] = alarms(findings_of([view, numpy_view], tmp_path))
    assert blamed_line(view) in finding["detail"]
    assert blamed_line(numpy_view) in finding["detail"]


@pytest.mark.parametrize("loop", HEALTHY)
def test_a_healthy_loop_gets_no_alarm(loop, tmp_path):
    findings = findings_of([loop], tmp_path)
    assert alarms(findings) == []
    assert "steady" in [finding["topic"] for finding in findings]


@pytest.mark.parametrize("loop", [training, accumulation_of_losses, evaluation])
def test_that_holds_wherever_a_long_run_is_stopped(loop, tmp_path):
    for cycles in range(41, 51):
        assert alarms(findings_of([loop], tmp_path, cycles)) == []


@pytest.mark.parametrize(("first", "last"), [(0, 100), (5, 105)])
def test_a_leak_is_found_after_a_warm_up_and_before_an_evaluation(first, last, tmp_path):
    ws, kept = tenure.Workspace(record=True), []
    for cycle in range(105):
        with ws:
            result = np.ones(1000)
            if first <= cycle < last:
                kept.append(result * 2)
    kept.clear()  # as when `main` returns
    assert [found["cause"] for found in alarms(report_of(ws.trace(), tmp_path)["findings"])] == [
        "kept"
    ]


def test_a_functions_own_dictionary_of_arrays_is_not_taken_for_a_graph(tmp_path):
    ws, net, features = tenure.Workspace(record=True), model(), {}
    for step in range(CYCLES):
        with ws:
            output = net(torch.randn(64, 64))
            features[step] = output.detach().numpy()
    assert [found["cause"] for found in alarms(report_of(ws.trace(), tmp_path)["findings"])] == [
        "cache"
    ]


@pytest.mark.filterwarnings("error")
def test_tensors_that_refuse_questions_are_left_in_peace(tmp_path):
    class Loud(torch.Tensor):
        @classmethod
        def __torch_function__(cls, *_):
            pytest.fail("the survey has been seen")

    with torch._subclasses.FakeTensorMode():
        fake = torch.ones(8)
    odd = [fake, torch.ones(8, device="meta"), torch.ones(8).as_subclass(Loud)]
    odd += [
        torch.eye(8).to_sparse(),
        np.empty(0),
        np.ma.ones(4),
        np.array([odd[0:0], None], object),
    ]
    assert [finding["cause"] for finding in alarms(findings_of([view], tmp_path))] == ["view"]
    del odd


def test_the_launcher_finds_the_leaks_of_a_function_that_has_returned(tmp_path):
    (tmp_path / "train.py").write_text(
        "import torch\n"
        "def main():\n"
        "    net = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(16)))\n"
        "    features, history = [], []\n"
        "    for step in range(25):\n"
        "        hidden = net(torch.ones(64, 256))\n"
        "        hidden.sum().backward()\n"
        "        features.append(hidden[0].detach())\n"
        "        if step % 5 == 4:\n"
        "            history.append(net(torch.ones(64, 256)).mean())\n"
        "main()\n"
    )
    python("-m", "tenure", "--report", tmp_path / "page.html", tmp_path / "train.py")
    retained, pinned = alarms(data_of_page(tmp_path / "page.html")["findings"])
    assert (retained["cause"], pinned["cause"]) == ("graph", "view")
    assert "train.py:10 `history.append(" in retained["detail"]
    assert "train.py:6 `hidden = net(" in pinned["detail"]


def test_the_launcher_has_no_alarm_for_generate(tmp_path):
    (tmp_path / "chat.py").write_text(
        "import torch, transformers\n"
        "config = transformers.GPT2Config(n_layer=2, n_embd=128, n_head=2)\n"
        "model = transformers.GPT2LMHeadModel(config).eval()\n"
        "text = model.generate(torch.ones(2, 8, dtype=int), min_new_tokens=40, max_new_tokens=40)\n"
    )
    python("-m", "tenure", "--report", tmp_path / "page.html", tmp_path / "chat.py")
    findings = {found["topic"]: found for found in data_of_page(tmp_path / "page.html")["findings"]}
    assert "warning" not in [finding["tone"] for finding in findings.values()]
    assert "was freed in the end" in findings["steady"]["detail"]
