import contextlib
import copy
import io
import pickle
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest
from accelerate import find_executable_batch_size
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

import tenure
import torch
from support import MIB
from torch import nn


def make_model():
    torch.manual_seed(0)
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Dropout(0.1)),
        *(nn.Flatten(), nn.Linear(16 * 30 * 30, 10)),
    )


def train(cycle, forward=nn.Module.__call__, steps=8):
    """Every loss, and the final weights."""
    model = make_model()
    optimizer = torch.optim.AdamW(model.parameters())
    losses = []
    for _ in range(steps):
        with cycle:
            images = torch.randn(8, 3, 32, 32, requires_grad=True)
            loss = forward(model, images).float().square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.detach())
    return [*losses, *model.state_dict().values()]


def assert_identical(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def with_autocast(model, images):
    with torch.autocast("cpu", torch.bfloat16):
        return model(images)


@pytest.mark.parametrize(
    "forward",
    [
        nn.Module.__call__,
        with_autocast,
        lambda model, images: checkpoint(model, images, use_reentrant=False),
        lambda model, images: checkpoint(model, images, use_reentrant=True),
    ],
    ids=["plain", "autocast", "checkpoint", "reentrant-checkpoint"],
)
def test_training_is_bit_identical(ws, forward):
    assert_identical(train(ws, forward), train(contextlib.nullcontext(), forward))
    assert ws.stats().peak_live_bytes > MIB


def test_guard_mode_lets_correct_training_through(monkeypatch):
    monkeypatch.setenv("TENURE_DEBUG", "GUARD")
    guarded = tenure.Workspace()
    results = train(guarded, steps=2)
    assert_identical(results, train(contextlib.nullcontext(), steps=2))
    assert guarded.stats().spilled_bytes == guarded.stats().live_bytes > 0


def test_compiled_code_takes_its_buffers_from_the_workspace(ws):
    compiled = torch.compile(lambda x: (x * 2).sin(), fullgraph=True)
    values = torch.randn(MIB)
    with ws:
        compiled(values)
    before = ws.stats().live_bytes
    with ws:
        result = compiled(values)
    assert ws.stats().live_bytes - before == result.nbytes
    assert_identical(result, compiled(values))


def test_tensors_come_from_the_workspace_only_inside(ws):
    before = torch.ones(1000)
    with ws:
        inside = before + 1
        assert torch.empty(0).data_ptr() == 0
        del before
    after = inside + 1
    assert ws.stats().live_bytes == inside.nbytes
    assert inside.data_ptr() % 64 == 0
    del inside
    assert ws.stats().live_bytes == 0
    assert after.sum() == 3000


def test_a_warm_loop_takes_almost_no_page_faults(ws):
    def faults_in_a_cycle():
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        with ws:
            torch.ones(16 * MIB).relu()
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    assert min(faults_in_a_cycle() for _ in range(5)) < 16


def test_kept_outputs_outlive_their_cycles_and_the_workspace():
    workspace, kept = tenure.Workspace(), []
    for i in range(30):
        with workspace:
            kept.append(torch.full([50_000], i) * 2 + 1)
    del workspace
    assert [tensor.unique().item() for tensor in kept] == list(range(1, 60, 2))


def test_resize_moves_a_tensor_in_and_out(ws):
    with ws:
        values = torch.arange(100)
        values.resize_(MIB)
    assert ws.stats().live_bytes == values.nbytes
    values.resize_(2 * MIB)
    assert ws.stats().live_bytes == 0
    assert values[:100].tolist() == list(range(100))


def test_share_memory_releases_the_block(ws):
    with ws:
        values = torch.arange(MIB).share_memory_()
    assert values.is_shared()
    assert ws.stats().live_bytes == 0
    assert_identical(values, torch.arange(MIB))


def test_pickling_and_saving(ws):
    file = io.BytesIO()
    with ws:
        weights = make_model().state_dict()
        torch.save(weights, file)
        file.seek(0)
        copies = [torch.load(file), pickle.loads(pickle.dumps(weights))]
    assert_identical(copies, [make_model().state_dict()] * 2)


def test_onednn_frees_buffers_from_either_side(ws):
    outside = torch.ones(100, 100).to_mkldnn()
    with ws:
        inside = outside + outside
        del outside
    assert ws.stats().live_bytes >= 40_000
    assert inside.to_dense().sum() == 20_000
    del inside
    assert ws.stats().live_bytes == 0


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_data_loader_workers(ws, start_method):
    with ws:
        rows = torch.randn(32, 20_000)
        loader = DataLoader(
            TensorDataset(rows), 4, num_workers=2, multiprocessing_context=start_method
        )
        doubled = []
        for (batch,) in loader:
            ws.step()
            doubled.append(batch * 2)
    assert_identical(torch.cat(doubled), rows * 2)


def test_a_thread_pool_shares_one_workspace(ws):
    model, batches = make_model().eval(), [torch.randn(1 + i % 7, 3, 32, 32) for i in range(60)]
    infer = torch.no_grad()(model.forward)
    with ThreadPoolExecutor(4) as threads:
        assert_identical(list(threads.map(ws(infer), batches)), list(threads.map(infer, batches)))
    assert (ws.stats().cycles, ws.stats().live_bytes) == (60, 0)
    assert ws.stats().peak_live_bytes > 0


def test_an_exception_in_mid_step_leaves_nothing_behind(ws):
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"), ws:
        make_model()(torch.ones(2, 3, 40, 40))
    assert ws.stats().cycles == 1
    before = ws.stats().live_bytes
    outside = torch.ones(MIB)
    assert ws.stats().live_bytes <= before < outside.nbytes
    assert_identical(train(ws), train(contextlib.nullcontext()))


def test_the_limit_raises_out_of_memory_and_the_next_step_runs():
    workspace, model = tenure.Workspace("capped", limit_bytes="8MiB"), make_model()
    with pytest.raises(torch.OutOfMemoryError, match=r"'capped'.*limit_bytes"), workspace:
        model(torch.ones(100, 3, 32, 32))
    with workspace:
        assert model(torch.ones(2, 3, 32, 32)).shape == (2, 10)


@pytest.mark.parametrize("cap", ["limit_bytes", "ram_budget"])
def test_accelerate_retries_with_smaller_batches(cap, disk):
    workspace = tenure.Workspace(**{cap: "16MiB"}, directory=disk if cap == "ram_budget" else None)

    @find_executable_batch_size(starting_batch_size=20)
    @workspace
    def step(batch_size):
        return len(torch.empty(batch_size, MIB, dtype=torch.uint8))

    assert 8 <= step() <= 16


def test_the_profiler_sees_the_same_memory(ws):
    def profile(cycle):
        activities = [torch.profiler.ProfilerActivity.CPU]
        with torch.profiler.profile(activities=activities, profile_memory=True) as profiler, cycle:
            torch.ones(MIB).exp()
        return {row.key: row.cpu_memory_usage for row in profiler.key_averages()}

    seen = profile(ws)
    assert seen["aten::exp"] == 4 * MIB
    assert seen == profile(contextlib.nullcontext())


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda tensor: pickle.loads(pickle.dumps(tensor))]
)
def test_a_copy_whose_storage_is_made_directly_is_served_too(duplicate):
    tensor = torch.rand(MIB)
    with tenure.Workspace() as ws:
        copied = duplicate(tensor)
    assert ws.stats().live_bytes >= 4 * MIB
    assert_identical(duplicate(copied), tensor)
    assert torch.UntypedStorage().nbytes() == 0
    assert torch.UntypedStorage(8, device="meta").device.type == "meta"
