"""Programs that know nothing of Tenure. Each prints results that must not depend on it."""

import copy
import pickle
import sys

from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset

import torch
from torch import nn


def mlp(outputs=8):
    return nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, outputs))


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())


def generate():
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config(n_layer=1, n_embd=16, n_head=2)).eval()
    print(model.generate(torch.tensor([[1, 2, 3]]), min_new_tokens=12, max_new_tokens=12))


def gan():
    generator, critic = mlp(), mlp(1)
    optimizers = [torch.optim.SGD(net.parameters(), 0.1) for net in (generator, critic)]
    for _ in range(7):
        fake = generator(torch.randn(4, 8))
        descend(optimizers[1], critic(fake.detach()).mean() - critic(torch.randn(4, 8)).mean())
        descend(optimizers[0], -critic(fake).mean())


def accumulate():
    """A transform runs first, and backward calls the model again."""
    transform, model = nn.Tanh(), mlp()
    for _ in range(3):
        for _ in range(4):
            inputs = transform(torch.randn(4, 8, requires_grad=True))
            checkpoint(model, inputs, use_reentrant=True).sum().backward()
        print(model[0].weight.grad.sum().item())
        model.zero_grad()


def train_then_evaluate():
    model = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(5):
        descend(optimizer, model(torch.randn(2, 4, 8)).square().mean())
    with torch.no_grad():
        for _ in range(4):
            print(model.eval()(torch.randn(2, 4, 8)).tolist())
    print(b"tenure" in pickle.dumps(copy.deepcopy(model)))


def sweep():
    for _ in range(3):
        model = mlp()
        for _ in range(2):
            print(model(torch.randn(4, 8)).sum().item())


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = mlp()
        self.inner.register_forward_hook(lambda _module, _inputs, output: output + 1)

    def forward(self, inputs):
        return self.inner(inputs).sum()


def compiled():
    options = {"fullgraph": True, "backend": "aot_eager"}
    net, in_place = Net(), Net()
    in_place.compile(**options)
    model = torch.compile(net, **options)
    for other in (
        in_place,
        torch.compile(mlp(), **options),
        torch.compile(lambda x: net(x), **options),
    ):
        for _ in range(2):
            model(torch.randn(4, 8)).backward()
            print(other(torch.randn(4, 8)).sum().item())
    net.inner[1].register_forward_hook(lambda *_: print("a graph break inside the model"))
    print(torch.compile(nn.Sequential(net), backend="aot_eager")(torch.randn(3, 8)).item())
    counters = torch._dynamo.utils.counters
    print(counters["stats"]["unique_graphs"], counters["frames"], counters["graph_break"])


class Wrapper(nn.Module):
    """It has no parameters, because PyTorch does not see what a function holds."""

    def __init__(self, function):
        super().__init__()
        self.function = lambda inputs: function(inputs)

    def forward(self, inputs):
        return self.function(inputs)


def hidden_models():
    """A wrapper for good, a new one each time, and one whose single call has the loop inside."""
    net, layers = mlp(), [nn.Linear(8, 8) for _ in range(3)]
    lasting = Wrapper(Wrapper(net))
    for _ in range(3):
        print(lasting(torch.randn(4, 8)).sum().item())
    for _ in range(2):
        print(Wrapper(net)(torch.randn(4, 8)).sum().item())
    print(
        Wrapper(lambda x: [net(layers[turn](x)).sum().item() for turn in range(3)])(torch.ones(8))
    )


def wrapped_later():
    net = mlp()
    print(net(torch.randn(4, 8)).sum().item())
    for wrapped in (torch.compile(net, backend="eager"), nn.Sequential(nn.Sequential(net))):
        for _ in range(3):
            print(wrapped(torch.randn(4, 8)).sum().item())


class Recursive(nn.Linear):
    def forward(self, inputs, levels=2):
        return super().forward(self(inputs, levels - 1) if levels else inputs)


def recursive():
    model = Recursive(8, 8)
    for _ in range(3):
        print(model(torch.randn(4, 8)).sum().item())


def quantized():
    model = torch.ao.quantization.quantize_dynamic(mlp())
    for _ in range(4):
        print(model(torch.randn(4, 8)).sum().item())


class Rows(Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return torch.full([8], float(index))


def spawned_workers():
    model = mlp()
    for batch in DataLoader(Rows(), 2, num_workers=1, multiprocessing_context="spawn"):
        print(model(batch).sum().item())


if __name__ == "__main__":
    torch.manual_seed(0)
    globals()[sys.argv[1]]()
