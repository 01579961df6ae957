import contextlib
import gc
import resource
import subprocess
import sys
import textwrap
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

import tenure
import torch
from support import MIB, python, run_code
from torch import nn

BUDGET = 24 * MIB
STOCK = contextlib.nullcontext()


@pytest.fixture
def ws(disk):
    workspace = tenure.Workspace(ram_budget=BUDGET, directory=disk)
    yield workspace
    workspace.leave()


def activation():
    """2 MiB."""
    return torch.randn(8192, 64)


def make_model():
    """Saves about 50 MiB of an `activation`."""
    torch.manual_seed(0)
    return nn.Sequential(
        *(nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64), nn.Tanh()) for _ in range(12))
    )


def plain_step(model, x):
    model(x).square().mean().backward()


def gradients(cycle, step, steps=3):
    model = make_model()
    for _ in range(steps):
        with cycle:
            step(model, activation())
    return [parameter.grad for parameter in model.parameters()]


def assert_paged_and_identical(ws, step):
    assert all(map(torch.equal, gradients(ws, step), gradients(STOCK, step)))
    stats = ws.stats()
    assert stats.paging.read_bytes > 0
    assert stats.resident_bytes <= BUDGET < stats.peak_live_bytes
    assert stats.live_bytes < MIB


def through_views(model, x):
    for block in model:
        left, right = block(x).chunk(2, dim=1)
        x = torch.cat([left.t().sin().t(), right[1:2].expand_as(right) * left], dim=1)
    x.mean().backward()


def retaining_the_graph(model, x):
    loss = model(x).square().mean()
    loss.backward(retain_graph=True)
    loss.backward()


def double_backward(model, x):
    x = x[:2048].clone().requires_grad_()
    (slope,) = torch.autograd.grad(model(x).square().mean(), x, create_graph=True)
    slope.square().sum().backward()


def after_a_dropped_forward(model, x):
    model(x)
    plain_step(model, x)


def two_graphs_in_order(model, x):
    for loss in [model(x).mean(), model(2 * x).mean()]:
        loss.backward()


def checkpointed(use_reentrant):
    def step(model, x):
        for block in model:
            x = checkpoint(block, x.requires_grad_(), use_reentrant=use_reentrant)
        x.square().mean().backward()

    return step


def with_autocast(model, x):
    with torch.autocast("cpu"):
        loss = model(x).float().square().mean()
    loss.backward()


def in_place(model, x):
    for block in model:
        x = block[1](block[0](x)).relu_()
    x.mean().backward()


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x.cos())
        return x.sin()

    @staticmethod
    def backward(ctx, grad):
        return ctx.saved_tensors[0].mul_(grad)


def returning_what_was_saved(model, x):
    for block in model:
        x = Scale.apply(block(x))
    x.mean().backward()


@pytest.mark.parametrize(
    "step",
    [
        *(plain_step, through_views, retaining_the_graph, double_backward, in_place),
        *(after_a_dropped_forward, two_graphs_in_order, with_autocast, returning_what_was_saved),
        pytest.param(checkpointed(use_reentrant=True), id="reentrant_checkpoints"),
        pytest.param(checkpointed(use_reentrant=False), id="checkpoints"),
    ],
)
def test_gradients_are_identical_within_the_budget(ws, step):
    assert_paged_and_identical(ws, step)


def test_blocks_compiled_one_by_one_are_paged(ws):
    def step(model, x):
        for block in model:
            x = torch.compile(block, backend="aot_eager", fullgraph=True)(x)
        x.square().mean().backward()

    assert_paged_and_identical(ws, step)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_whole_compiled_graph_is_refused_with_the_remedy(ws, backend):
    model = torch.compile(make_model(), backend=backend)
    with pytest.raises(torch.OutOfMemoryError, match="compile per block"), ws:
        plain_step(model, activation())
    assert ws.stats().resident_bytes <= BUDGET


def test_a_graph_break_does_not_compile_the_hooks(ws):
    graphs = []

    def backend(graph, _inputs):
        graphs.append(graph)
        return graph

    def function(x):
        y = x.sin()
        torch._dynamo.graph_break()
        y.cos().sum().backward()

    counts = []
    for cycle in (STOCK, ws):
        torch._dynamo.reset()
        graphs.clear()
        with cycle:
            torch.compile(function, backend=backend)(activation().requires_grad_())
        counts.append(len(graphs))
    assert counts[0] == counts[1]


def test_no_disk_is_touched_when_everything_fits(disk):
    ws = tenure.Workspace(ram_budget="1GiB", directory=disk)
    gradients(ws, plain_step)
    assert ws.stats().paging.written_bytes == 0


def test_a_storage_that_is_saved_twice_is_written_once(ws):
    weight = torch.ones(1, requires_grad=True)
    with ws:
        x = torch.ones(2 * MIB)
        loss = (x * weight).sum() + (x[1:] * weight).sum()
        del x
        torch.empty(18 * MIB, dtype=torch.uint8)
        loss.backward()
    assert weight.grad == 4 * MIB - 1
    assert ws.stats().paging.written_bytes == ws.stats().paging.read_bytes == 8 * MIB


def test_what_a_tensor_still_refers_to_stays_where_it_is(ws):
    with ws:
        model = make_model()
        kept = model[0](activation())
        row, as_numpy = kept[5], kept.detach().numpy()
        copy, loss = as_numpy.copy(), model[1:](kept).mean()
        del kept
        assert ws.stats().paging.on_disk_bytes > 0
        assert (as_numpy == copy).all()
        assert row.tolist() == copy[5].tolist()
        loss.backward()


@pytest.mark.parametrize("size", [8, 2 * MIB], ids=["unpaged", "paged"])
def test_a_write_through_a_view_is_still_detected(ws, size):
    with ws:
        result = torch.ones(1, requires_grad=True).expand(size).exp()
        loss = result.sum()
        result.detach()[3:5].zero_()
        del result
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_a_changed_weight_or_unpacked_tensor_is_detected(ws):
    with ws:
        model = make_model()
        loss = model(activation()).mean()
        with torch.no_grad():
            model[5][0].weight.add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()

        loss = Scale.apply(activation().requires_grad_()).sum()
        loss.backward(retain_graph=True)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_a_forward_without_a_backward_frees_everything(ws):
    model = make_model()
    with ws:
        small = torch.ones(1, requires_grad=True).exp()
        model(activation())
        watched = weakref.ref(small)
        del small
    assert watched() is None
    assert ws.stats().live_bytes == ws.stats().paging.read_bytes == 0


class Tagged(torch.Tensor):
    pass


@pytest.mark.parametrize(
    "use",
    [
        lambda x: torch.view_as_real(torch.complex(x, x).conj().sin()),
        lambda x: torch.complex(x, x).conj().imag.sin(),
        lambda x: torch.sparse.mm(torch.eye(512).to_sparse(), x[:512]).sin(),
        lambda x: (x + 1).as_subclass(Tagged).sin(),
        lambda x: torch.vmap(torch.sin)(x + 1),
        lambda x: torch.nested.as_nested_tensor([x[:9], x[9:]], layout=torch.jagged).sin().values(),
        lambda x: nn.LSTM(64, 32)(x.view(64, -1, 64))[0],
    ],
    ids=["conj", "neg", "sparse", "subclass", "vmap", "nested", "lstm"],
)
def test_unusual_tensors_come_back_the_same(ws, use):
    def gradient(cycle):
        torch.manual_seed(0)
        x = activation()[:2048].requires_grad_()
        with cycle:
            loss = use(x).sum() + (x + 1).repeat(4, 1).sin().sum()
            hog = []
            while cycle is ws and ws.stats().paging.on_disk_bytes < 2 * MIB:
                hog.append(torch.empty(MIB, dtype=torch.uint8))
            del hog
            loss.backward()
        return x.grad

    assert torch.equal(gradient(ws), gradient(STOCK))


def test_a_backward_can_be_traced(ws):
    def slope(x):
        return torch.autograd.grad((x + 1).sin().sum(), x)[0]

    x = activation().requires_grad_()
    with ws:
        traced = make_fx(slope)(x)
    assert torch.equal(traced(x), slope(x))


def test_the_users_hooks_win_and_ours_go_with_the_block(ws):
    seen = []
    x = torch.ones(3, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(seen.append, lambda _: x), ws:
        x.sin()
    ws.step()
    with torch.autograd.graph.saved_tensors_hooks(seen.append, lambda _: x):
        ws.leave()
        x.sin()
    assert len(seen) == 2
    assert torch._C._autograd._top_saved_tensors_default_hooks(True) is None


def test_backward_works_on_another_thread_after_the_workspace_has_gone(disk):
    expected = gradients(STOCK, plain_step, steps=1)
    model = make_model()
    with tenure.Workspace(ram_budget=BUDGET, directory=disk):
        loss = model(activation()).square().mean()
    with ThreadPoolExecutor() as pool:
        pool.submit(loss.backward).result()
    assert all(map(torch.equal, (parameter.grad for parameter in model.parameters()), expected))


def test_forking_a_loader_between_forward_and_backward_harms_neither(ws):
    def step(model, x):
        loss = model(x).square().mean()
        loader = DataLoader(range(4), batch_size=4, num_workers=1, multiprocessing_context="fork")
        assert next(iter(loader)).tolist() == [0, 1, 2, 3]
        loss.backward()

    assert_paged_and_identical(ws, step)


def test_too_small_a_budget_names_one_that_would_do(disk):
    with tenure.Workspace(ram_budget="4MiB", directory=disk):
        with pytest.raises(torch.OutOfMemoryError, match=r"raise it to \d+MiB for this request"):
            torch.ones(4 * MIB)
        assert torch.ones(1000).sum() == 1000


def test_a_saved_tensor_without_room_is_out_of_memory_in_pytorchs_words(ws):
    with ws:
        loss = torch.ones(1, requires_grad=True).expand(3 * MIB).exp().sum()
        hog = torch.empty(18 * MIB, dtype=torch.uint8)
        with pytest.raises(torch.OutOfMemoryError, match=r"^DefaultCPUAllocator: can't allocate m"):
            loss.backward(retain_graph=True)
        del hog
        assert loss.grad_fn.next_functions[0][0]._saved_result[7] == torch.e


def test_numpy_over_the_budget_is_told_why(ws):
    with ws, pytest.warns(RuntimeWarning, match="ram_budget"), pytest.raises(MemoryError):
        np.empty(BUDGET + 1, np.uint8)


def test_a_failed_write_is_an_error_and_the_next_step_works(ws):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with ws:
        pass  # the shim may have to be written
    resource.setrlimit(resource.RLIMIT_FSIZE, (4 * MIB, limits[1]))
    try:
        with pytest.raises(RuntimeError, match="ulimit -f"):
            gradients(ws, plain_step)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    gc.collect()
    assert_paged_and_identical(ws, plain_step)


def test_a_bad_budget_or_directory_is_refused_at_once(disk):
    with pytest.raises(ValueError, match="`ram_budget`: 'lots' is not a size"):
        tenure.Workspace(ram_budget="lots")
    with pytest.raises(FileNotFoundError, match="set `directory`"):
        tenure.Workspace(ram_budget="1GiB", directory=disk / "missing")
    with pytest.raises(ValueError, match="tmpfs"):
        tenure.Workspace(ram_budget="1GiB", directory="/dev/shm")


def test_the_profiler_sees_paged_tensors_come_and_go(ws):
    model = make_model().requires_grad_(False)
    with torch.profiler.profile(profile_memory=True) as profile, ws:
        plain_step(model, activation().requires_grad_())
    assert ws.stats().paging.read_bytes > 0
    assert sum(event.self_cpu_memory_usage for event in profile.events()) == 0


UNCHANGED = """
    import torch
    model = torch.nn.Sequential(*(torch.nn.Tanh() for _ in range(30)), torch.nn.PReLU())
    for _ in range(3):
        x = torch.ones(1 << 19, requires_grad=True)
        model(x).sum().backward()
    unfinished = model(x).sum()
    print(x.grad[0].item())
"""


def test_the_runner_pages_an_unchanged_script(disk):
    script = disk / "train.py"
    script.write_text(textwrap.dedent(UNCHANGED))
    paged = python("-m", "tenure", "--ram-budget", "24MiB", "--directory", disk, script)
    assert paged.stdout == run_code(UNCHANGED).stdout
    assert "MiB written to disk" in paged.stderr

    refused = python("-m", "tenure", "--ram-budget", "24", script, check=False)
    assert (refused.returncode, "below one page" in refused.stderr) == (2, True)


def test_the_kernel_sees_the_budget_kept(disk):
    code = f"""
        import re, torch, tenure
        def mib(field):
            return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) >> 10
        def step(layers):
            x = torch.ones(1 << 19, requires_grad=True)
            for _ in range(layers):
                x = x.tanh()
            x.sum().backward()
        with tenure.Workspace(ram_budget="24MiB", directory="{disk}"):
            step(1)
        open("/proc/self/clear_refs", "w").write("5")
        before = mib("VmRSS")
        with tenure.Workspace(ram_budget="24MiB", directory="{disk}"):
            step(100)
        print(mib("VmHWM") - before)
    """
    assert int(run_code(code).stdout) <= 28


def test_a_killed_process_leaves_no_file(disk):
    code = "import tenure\nws = tenure.Workspace(ram_budget='24MiB', directory='.')\nws.step()\n"
    code += textwrap.dedent(UNCHANGED) + "import os\nos.kill(os.getpid(), 9)"
    done = subprocess.run([sys.executable, "-uc", code], cwd=disk, capture_output=True, check=False)
    assert (done.returncode, bool(done.stdout)) == (-9, True)
    assert list(disk.iterdir()) == []
