"""Under a budget, autograd must do what it does in stock PyTorch.

Each program runs with and without a budget, and both runs must give the value that is expected.
"""

import contextlib
import math
import signal
import weakref

import pytest
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

import tenure
import torch
from support import MIB
from torch import nn

BUDGET = 24 * MIB
SIZE = MIB // 4
needs_to_find_our_hooks = pytest.mark.skipif(
    not hasattr(torch._C._autograd.SavedTensor, "data"),
    reason="this PyTorch does not show what the hooks of a saved tensor have packed",
)


@pytest.fixture
def ws(disk):
    return tenure.Workspace(ram_budget=BUDGET, directory=disk)


@pytest.fixture(params=["stock", "budget"])
def page_out(request, ws):
    """Runs the test both ways. Call it to force all that can be paged to disk, and to say whether
    there must be something."""

    def fill_the_budget(is_anything_paged=True):
        if request.param == "budget":
            hogs = []
            with contextlib.suppress(torch.OutOfMemoryError):
                while True:
                    hogs.append(torch.empty(MIB, dtype=torch.uint8))
            assert (ws.stats().paging.on_disk_bytes > 0) == is_anything_paged

    with ws if request.param == "budget" else contextlib.nullcontext():
        yield fill_the_budget


def ones():
    return torch.ones(SIZE, requires_grad=True)


class Inspect(torch.autograd.Function):
    """Saves its further arguments, and shows them to `look` in backward."""

    @staticmethod
    def forward(ctx, x, look, *saved):
        ctx.save_for_backward(*saved)
        ctx.look = look
        return x.sum()

    @staticmethod
    def backward(ctx, _grad):
        saved = ctx.saved_tensors
        ctx.look(*saved)
        return (None,) * (2 + len(saved))


def saving(*tensors):
    """A loss, and the list that its backward fills with what it gets for the tensors."""
    seen = []
    return Inspect.apply(ones(), lambda *saved: seen.extend(saved), *tensors), seen


class Tagged(torch.Tensor):
    pass


def test_a_function_can_write_the_gradient_of_its_weight(page_out):
    weight = nn.Parameter(torch.ones(SIZE))
    weight.scale = 3.0

    def write_gradient(saved):
        saved.grad = torch.full_like(saved, saved.scale)

    loss = Inspect.apply(ones(), write_gradient, weight)
    page_out(is_anything_paged=False)
    loss.backward()
    assert weight.grad[7] == 3


def test_a_function_gets_back_the_very_tensors_that_it_saved(page_out):
    tensors = [
        *(ones(), nn.Parameter(ones(), requires_grad=False), torch.ones(SIZE), torch.ones(1), None),
        *(ones() * 2, ones()[3:], ones().as_subclass(Tagged), ones()[:9].to_sparse()),
    ]
    loss, seen = saving(*tensors)
    page_out(is_anything_paged=False)
    loss.backward()
    assert list(map(id, seen)) == list(map(id, tensors))


@pytest.mark.parametrize(
    "make",
    [lambda: torch.full([SIZE], 2.0), lambda: ones() * 2, lambda: (ones() * 2).as_subclass(Tagged)],
    ids=["constant", "activation", "subclass"],
)
def test_a_dropped_tensor_keeps_its_class_and_attributes(page_out, make):
    tensor = make()
    tensor.before, kind, node = 1, type(tensor), tensor.grad_fn
    loss, seen = saving(tensor, tensor)
    tensor.after = 2
    del tensor
    page_out()
    loss.backward()
    first, second = seen
    assert first is second
    assert (type(first), first.grad_fn, first.before, first.after) == (kind, node, 1, 2)
    assert first[7] == 2


def test_a_function_gets_an_alias_of_its_own_output_and_does_not_leak_it(page_out):
    class Exp(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            with torch.enable_grad():
                ones().sin()  # so that this Function's node is not the newest
            result = x.exp()
            ctx.save_for_backward(result)
            return result

    result = Exp.apply(ones())
    (saved,) = result.grad_fn.saved_tensors
    assert saved is not result
    assert saved.grad_fn is result.grad_fn
    node = weakref.ref(result.grad_fn)
    del result, saved
    assert node() is None


def test_an_operators_node_shows_its_inputs_themselves(page_out):
    weight = ones()
    result = weight.exp()
    index = torch.arange(SIZE)
    product = (weight * result).grad_fn
    assert product._saved_self is weight
    assert product._saved_other is result
    assert result.grad_fn._saved_result is not result
    assert weight[index].grad_fn._saved_indices[0] is index


def test_a_checkpoint_recomputes_from_inputs_like_those_that_it_was_given(page_out):
    seen = []

    def attend(query, key):
        seen.append((query is key, query.tag))
        return query * key

    x = ones()
    hidden = x * 3
    hidden.tag = "hidden"
    loss = checkpoint(attend, hidden, hidden, use_reentrant=False).sum()
    del hidden
    page_out()
    loss.backward()
    assert (seen, x.grad[7]) == ([(True, "hidden")] * 2, 18)


def test_selective_checkpointing_runs(page_out):
    def keep_products():
        return create_selective_checkpoint_contexts([torch.ops.aten.mul.Tensor])

    x = ones()
    options = {"use_reentrant": False, "context_fn": keep_products}
    loss = checkpoint(lambda y: (y * y).square(), x * 2, **options).sum()
    page_out()
    loss.backward()
    assert x.grad[7] == 64


@pytest.mark.parametrize(
    "mode", [torch.inference_mode, torch.no_grad, lambda: torch.device("meta")]
)
def test_backward_runs_in_any_mode(page_out, mode):
    x = ones()
    loss = (x * 2).square().sum()
    page_out()
    with mode():
        loss.backward()
    assert x.grad[7] == 8


def test_a_dispatch_mode_sees_no_operator_of_ours(page_out):
    class Log(TorchDispatchMode):
        def __torch_dispatch__(self, operator, _types, args=(), kwargs=None):
            seen.append(operator.__name__)
            return operator(*args, **(kwargs or {}))

    x, seen = ones(), []
    with Log():
        result = (x * 2).sin()
    page_out()
    with Log():
        result.grad_fn(x.data)
    assert [name for name in seen if name != "detach.default"] == [
        *("mul.Tensor", "sin.default", "cos.default", "mul.Tensor")
    ]


@pytest.mark.parametrize("is_dropped", [False, True])
@pytest.mark.parametrize("rounds", [1, 2])
def test_backward_sees_what_an_emptied_storage_was_refilled_with(page_out, is_dropped, rounds):
    x, gathered = ones(), torch.full([SIZE], 2.0)
    loss = 0
    for _ in range(rounds):
        loss += (x * gathered[:]).sum()
        gathered.untyped_storage().resize_(0)
        page_out(is_anything_paged=False)
        gathered.untyped_storage().resize_(4 * SIZE)
        gathered.data.fill_(5)
    if is_dropped:
        del gathered
    loss.backward()
    assert x.grad[7] == 5 * rounds


def test_a_storage_may_also_be_refilled_after_it_has_come_back(page_out):
    x = ones()
    result = x * torch.full([SIZE], 2.0)
    page_out()
    restored = result.grad_fn._saved_other
    restored.untyped_storage().resize_(0).resize_(4 * SIZE)
    restored.data.fill_(5)
    del restored
    result.sum().backward()
    assert x.grad[7] == 5


def test_views_of_one_storage_still_share_it(page_out):
    loss, seen = saving(*(ones() * 2).chunk(2))
    page_out()
    loss.backward()
    assert seen[0].untyped_storage() is seen[1].untyped_storage()


@pytest.mark.parametrize("is_dropped", [False, True])
@pytest.mark.parametrize("size", [8, SIZE], ids=["unpaged", "paged"])
def test_an_input_follows_its_new_data_and_an_output_does_not(page_out, is_dropped, size):
    x = torch.zeros(size, requires_grad=True)
    both = x.exp()
    loss = both.square().sum()
    both.data = torch.full([size], 5.0)
    if is_dropped:
        del both
    page_out(is_anything_paged=size == SIZE)
    loss.backward()
    assert x.grad[7] == 2 * 5 * 1


def stale_view(x):
    """Its node is made anew at its next use, after that of the operator which uses it."""
    base = x * 1
    view = base[:]
    base.mul_(1)
    return view


@pytest.mark.parametrize(
    "exp",
    [
        lambda x: stale_view(x).exp(),
        lambda x: (x * 1).view(-1).exp_(),
        lambda x: torch.full([SIZE], math.e).pow_(x),
    ],
    ids=["of a stale view", "in place on a view", "with a clone"],
)
def test_an_output_is_known_although_its_operator_made_further_nodes(page_out, exp):
    x = ones()
    result = exp(x)
    loss = result.sum()
    result.data = torch.full([SIZE], 5.0)
    loss.backward()
    assert x.grad[7].item() == pytest.approx(math.e)


def test_and_so_is_an_input(page_out):
    x = ones()
    view = stale_view(x)
    loss = view.square().sum()
    view.data = torch.full([SIZE], 5.0)
    loss.backward()
    assert x.grad[7] == 10


def test_a_function_gets_back_a_dropped_view_of_its_weight_as_a_view(page_out):
    weight = nn.Parameter(torch.ones(4, 4))
    loss, seen = saving(weight.t())
    loss.backward()
    assert seen[0]._base is weight


def test_a_dropped_tensor_with_slots_is_an_error_with_a_remedy(ws):
    class Scaled(torch.Tensor):
        __slots__ = ("scale",)

    with ws:
        loss, _ = saving((ones() * 2).as_subclass(Scaled))
    with pytest.raises(RuntimeError, match=r"Scaled.*keep a reference"):
        loss.backward()


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_weight_that_is_frozen_or_thawed_stops_only_a_recorded_backward(ws, requires_grad):
    x, weight = ones(), torch.full([SIZE], 2.0, requires_grad=requires_grad)
    with ws:
        loss = (x * weight).sum()
    weight.requires_grad_(not requires_grad)
    with pytest.raises(RuntimeError, match=r"`requires_grad`.*before the forward pass"):
        torch.autograd.grad(loss, x, create_graph=True)
    assert torch.autograd.grad(loss, x)[0][7] == 2


def test_an_input_must_not_be_detached_in_place(page_out):
    hidden = ones() * 2
    loss = hidden.sin().sum()
    hidden.detach_()
    with pytest.raises(RuntimeError, match="detached in-place"):
        loss.backward()


def test_a_saved_weight_must_not_be_swapped(page_out):
    frozen = nn.Parameter(ones(), requires_grad=False)
    loss = (ones() * frozen).sum()
    with pytest.raises(RuntimeError, match=r"gradient edge|use_count|Cannot swap"):
        torch.utils.swap_tensors(frozen, nn.Parameter(ones()))
    loss.backward()
    torch.utils.swap_tensors(frozen, nn.Parameter(ones()))


@needs_to_find_our_hooks
def test_one_saved_tensor_can_get_hooks_of_its_own(page_out):
    x = ones()
    result = x * torch.full([SIZE], 2.0)
    page_out()
    raw = result.grad_fn._raw_saved_other
    assert (raw.data[7], raw.unpack_hook) == (2, None)

    def unpack(number):
        return torch.full([SIZE], number + 1)

    raw.register_hooks(lambda tensor: tensor[7].item(), unpack)
    assert (raw.data, raw.unpack_hook) == (2, unpack)
    with pytest.raises(RuntimeError, match="already been set"):
        raw.register_hooks(id, id)
    page_out(is_anything_paged=False)
    result.sum().backward()
    assert x.grad[7] == 3


@needs_to_find_our_hooks
def test_such_a_hook_must_not_change_the_tensor(page_out):
    result = (ones() * 2).sin()
    with pytest.raises(RuntimeError, match="modifying its input in place"):
        result.grad_fn._raw_saved_self.register_hooks(torch.Tensor.zero_, lambda x: x)


def test_where_pytorch_hides_our_hooks_the_error_has_a_remedy(ws, monkeypatch):
    with ws:
        result = ones().sin()
    monkeypatch.delitem(tenure._autograd_patches._stock, "data", raising=False)
    with pytest.raises(RuntimeError, match=r"`ram_budget`.*upgrade PyTorch"):
        result.grad_fn._raw_saved_self.register_hooks(id, id)


def test_function_transforms_run(page_out):
    def cube(x):
        with tenure.Workspace():  # takes our hooks off and puts them back
            return (x**3).sum()

    assert torch.func.grad(cube)(torch.tensor(2.0)) == 12
    assert torch.func.hessian(cube)(torch.tensor(2.0)) == 12
    with torch.autograd.graph.save_on_cpu(), pytest.raises(RuntimeError, match="hooks"):
        torch.func.grad(cube)(torch.tensor(2.0))
    waiting = (ones() * 2).sin()
    page_out()
    del waiting


def test_the_compiler_traces_through_what_is_patched(page_out):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        @torch.compile(backend="aot_eager", fullgraph=True)
        def backward(ctx, grad):
            return 2 * ctx.saved_tensors[0] * grad

    torch._dynamo.reset()
    x = ones()
    loss = Square.apply(x * 3).sum()
    page_out()
    loss.backward()
    assert x.grad[7] == 18
    slope = torch.compile(torch.func.grad(lambda y: y**3), backend="aot_eager", fullgraph=True)
    assert slope(torch.tensor(2.0)) == 12


def test_outputs_of_forward_mode_and_foreach_operators_do_not_leak(ws):
    with ws:
        x = ones()
        with forward_ad.dual_level():
            forward_ad.make_dual(x, x).exp()
        torch._foreach_exp([x, x])
        del x
    assert ws.stats().live_bytes == 0


def test_an_output_whose_attribute_refers_to_its_graph_does_not_leak(ws):
    with ws:
        result = ones().exp()
        result.total = result.sum()
        result.log()  # which saves it as an input too
        del result
    assert ws.stats().live_bytes == 0


def test_ctrl_c_never_leaves_the_hooks_on(ws):
    with ws:
        pass
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for delay in range(1, 301):
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay * 1e-6)
                while True:
                    with ws:
                        pass
            assert torch._C._autograd._top_saved_tensors_default_hooks(True) is None
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_an_exception_in_the_shims_restore_becomes_an_error(ws, monkeypatch):
    with ws:
        loss = (ones() * 2).sin().sum()
    monkeypatch.setattr(tenure._keeper, "_blank_tensor", lambda: torch.ones(1).to_sparse())
    with pytest.raises(RuntimeError, match="shallow_copy"):
        loss.backward(retain_graph=True)
    monkeypatch.undo()
    loss.backward()
