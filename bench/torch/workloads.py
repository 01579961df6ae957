"""PyTorch loops with random weights. Each factory returns `step(i) -> float`."""

import random
import zlib
from collections import deque
from collections.abc import Callable

import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint_sequential

import torch
from torch import nn

Step = Callable[[int], float]

_trained: list[torch.Tensor] = []


def weights_digest() -> int:
    """Of every bit that `training` trains in this process."""
    return sum(zlib.crc32(weights.detach().numpy().data) for weights in _trained)


def training(optimizer: torch.optim.Optimizer, loss_of: Callable[[int], torch.Tensor]) -> Step:
    _trained.extend(optimizer.param_groups[0]["params"])

    def step(i: int) -> float:
        loss = loss_of(i)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


def inference(output_of: Callable[[int], torch.Tensor]) -> Step:
    def step(i: int) -> float:
        with torch.inference_mode():
            return output_of(i).abs().mean().item()

    return step


def resnet50_infer() -> Step:
    from torchvision.models import resnet50

    model, images = resnet50().eval(), torch.randn(16, 3, 224, 224)
    return inference(lambda _: model(images))


def resnet50_train(batch: int = 32, checkpointed: bool = False) -> Step:
    from torchvision.models import resnet50

    model = resnet50()
    images, labels = torch.randn(batch, 3, 224, 224), torch.randint(1000, (batch,))
    chain = [
        nn.Sequential(model.conv1, model.bn1, model.relu, model.maxpool),
        *(*model.layer1, *model.layer2, *model.layer3, *model.layer4),
        nn.Sequential(model.avgpool, nn.Flatten(), model.fc),
    ]

    def loss(_: int) -> torch.Tensor:
        if checkpointed:
            return F.cross_entropy(checkpoint_sequential(chain, 6, images, False), labels)
        return F.cross_entropy(model(images), labels)

    return training(torch.optim.SGD(model.parameters(), 0.01), loss)


def resnet18_train(keeps_losses: bool = False) -> Step:
    """Its images are small, so that the cost of each block shows."""
    from torchvision.models import resnet18

    model = resnet18()
    images, labels = torch.randn(8, 3, 64, 64), torch.randint(1000, (8,))
    losses = []

    def loss(_: int) -> torch.Tensor:
        value = F.cross_entropy(model(images), labels)
        if keeps_losses:
            losses.append(value.detach())
        return value

    return training(torch.optim.Adam(model.parameters()), loss)


def resnet18_short_steps() -> Step:
    """On one thread, oneDNN asks for 36 MiB of scratch space at a time, and hardly touches it."""
    from torchvision.models import resnet18

    torch.set_num_threads(1)
    model = resnet18()
    images, labels = torch.randn(2, 3, 32, 32), torch.randint(1000, (2,))
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    return training(optimizer, lambda _: F.cross_entropy(model(images), labels))


def mobilenet_train() -> Step:
    from torchvision.models import mobilenet_v2

    model = mobilenet_v2()
    images, labels = torch.randn(16, 3, 224, 224), torch.randint(1000, (16,))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    return training(optimizer, lambda _: F.cross_entropy(model(images), labels))


def unet_infer() -> Step:
    def block(into: int, out: int) -> nn.Module:
        return nn.Sequential(
            *(nn.Conv2d(into, out, 3, padding=1), nn.BatchNorm2d(out), nn.ReLU()),
            *(nn.Conv2d(out, out, 3, padding=1), nn.BatchNorm2d(out), nn.ReLU()),
        ).eval()

    def merge(coarse: torch.Tensor, fine: torch.Tensor) -> torch.Tensor:
        return torch.cat([F.interpolate(coarse, scale_factor=2), fine], 1)

    down1, down2, bottom = block(3, 16), block(16, 32), block(32, 64)
    up2, up1, head = block(96, 32), block(48, 16), nn.Conv2d(16, 2, 1)
    image = torch.randn(1, 3, 1024, 1024)

    def segment(_: int) -> torch.Tensor:
        full = down1(image)
        half = down2(F.max_pool2d(full, 2))
        quarter = bottom(F.max_pool2d(half, 2))
        mask: torch.Tensor = head(up1(merge(up2(merge(quarter, half)), full)))
        return mask

    return inference(segment)


def gpt_train() -> Step:
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config(n_layer=4, n_embd=256, n_head=4))
    tokens = torch.randint(50257, (4, 128))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    return training(optimizer, lambda _: model(tokens, labels=tokens).loss)


def gpt_long_train(checkpointed: bool = False) -> Step:
    from transformers import GPT2Config, GPT2LMHeadModel

    shape = {"n_layer": 12, "n_embd": 256, "n_head": 4, "vocab_size": 2048}
    no_dropout = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
    no_tokens = {"bos_token_id": None, "eos_token_id": None}
    model = GPT2LMHeadModel(GPT2Config.from_dict(shape | no_dropout | no_tokens))
    if checkpointed:
        model.gradient_checkpointing_enable()
    tokens = torch.randint(2048, (16, 512))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    return training(optimizer, lambda _: model(tokens, labels=tokens, use_cache=False).loss)


def minilm(length_of: Callable[[int], int]) -> Step:
    from transformers import BertConfig, BertModel

    config = BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    model, tokens = BertModel(config).eval(), torch.randint(30000, (32, 256))
    return inference(lambda i: model(tokens[:, : length_of(i)]).last_hidden_state)


def tiny_mlp_train() -> Step:
    """Nothing to gain here: it shows the overhead."""
    model = nn.Sequential(nn.Linear(32, 64), nn.Tanh(), nn.Linear(64, 4))
    inputs, targets = torch.randn(8, 32), torch.randn(8, 4)
    optimizer = torch.optim.Adam(model.parameters())
    return training(optimizer, lambda _: F.mse_loss(model(inputs), targets))


def big_relu() -> Step:
    values = torch.randn(130_000_000 // 4)
    return lambda _: torch.relu(values)[:8].sum().item()


def resnext_random_batch() -> Step:
    from torchvision.models import resnext50_32x4d

    model, images = resnext50_32x4d().eval(), torch.randn(30, 3, 224, 224)
    return inference(lambda i: model(images[: random.Random(i).randint(10, 30)]))


def kept_deque() -> Step:
    """A replay buffer: each frame that it keeps is made through four larger temporaries."""
    frames: deque[torch.Tensor] = deque(maxlen=5000)
    screen = torch.rand(3, 210, 160)

    def step(i: int) -> float:
        grey = (((screen + i % 7) * 0.5).clamp(0, 2) - 1).mean(0)
        frames.append(grey[::2, ::2].clone())
        return frames[-1][0, 0].item()

    return step


def resnet18_request() -> Step:
    from torchvision.models import resnet18

    model, images = resnet18().eval(), torch.randn(4, 3, 224, 224)
    return inference(lambda _: model(images))


WORKLOADS: dict[str, Callable[[], Step]] = {
    "resnet50-infer": resnet50_infer,
    "unet-infer": unet_infer,
    "gpt-train": gpt_train,
    "mobilenet-train": mobilenet_train,
    "minilm-infer": lambda: minilm(lambda _: 192),
    "minilm-varlen": lambda: minilm(lambda i: random.Random(i).randint(16, 256)),
    "resnet18-train": resnet18_train,
    "resnet18-train-keeping": lambda: resnet18_train(keeps_losses=True),
    "resnet50-train": resnet50_train,
    "resnet50-train-checkpointed": lambda: resnet50_train(checkpointed=True),
    "resnet50-train-batch-320": lambda: resnet50_train(batch=320),
    "gpt-long-train": gpt_long_train,
    "gpt-long-train-checkpointed": lambda: gpt_long_train(checkpointed=True),
    "tiny-mlp-train": tiny_mlp_train,
    "resnet18-short-steps": resnet18_short_steps,
    "big-relu": big_relu,
    "resnext-random-batch": resnext_random_batch,
    "kept-deque": kept_deque,
    "thread-per-request": resnet18_request,
}
