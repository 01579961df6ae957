"""Fine-tunes or runs a causal language model as an ordinary script would, on random tokens."""

import argparse
import tempfile
from collections.abc import Callable
from typing import Any

from transformers import AutoModelForCausalLM

import torch
from figures import Steps, digest


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["finetune", "infer", "generate"])
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--tokens", type=int, default=256, help="in each sequence")
    parser.add_argument("--steps", type=int, default=6)
    parser.add_argument("--accumulate", type=int, default=1, help="batches in each step")
    parser.add_argument("--adamw", choices=["foreach", "fused"])
    parser.add_argument("--clip", action="store_true", help="clip the gradients' norm to 1")
    parser.add_argument("--ragged", action="store_true", help="cut batches by up to a half")
    parser.add_argument("--compile", action="store_true", help="compile the model whole")
    parser.add_argument("--offload", metavar="SIZE", help="have accelerate keep only this in RAM")
    return parser.parse_args()


def make_step(model: Any, options: argparse.Namespace) -> Callable[[], float]:
    generator = torch.Generator().manual_seed(1)
    forward = torch.compile(model) if options.compile else model

    def next_batch() -> torch.Tensor:
        tokens = options.tokens
        if options.ragged:
            tokens -= int(torch.randint(tokens // 2, (), generator=generator))
        return torch.randint(model.config.vocab_size, (options.batch, tokens), generator=generator)

    def next_loss() -> Any:
        batch = next_batch()
        return forward(input_ids=batch, labels=batch, use_cache=False).loss

    def infer() -> float:
        with torch.no_grad():
            return float(next_loss())

    def generate() -> float:
        batch = next_batch()
        output = model.generate(
            batch,
            attention_mask=torch.ones_like(batch),
            min_new_tokens=8,
            max_new_tokens=8,
            do_sample=False,
            pad_token_id=model.config.eos_token_id,
            output_logits=True,
            return_dict_in_generate=True,
        )
        return float(torch.stack(output.logits).amax(-1).mean())

    model.train(options.task == "finetune")
    if options.task != "finetune":
        return infer if options.task == "infer" else generate
    form: dict[str, Any] = {options.adamw: True} if options.adamw else {}
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, **form)

    def finetune() -> float:
        total = 0.0
        for _ in range(options.accumulate):
            loss = next_loss() / options.accumulate
            loss.backward()
            total += loss.item()
        if options.clip:
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return total

    return finetune


def main(options: argparse.Namespace, folder: str) -> None:
    torch.set_num_threads(2)
    torch.manual_seed(0)
    offload = {
        "device_map": "auto",
        "max_memory": {"cpu": options.offload},
        "offload_folder": folder,
    }
    model = AutoModelForCausalLM.from_pretrained(
        options.model, dtype=torch.float32, **(offload if options.offload else {})
    )
    step = make_step(model, options)
    steps = Steps()
    losses = []
    for _ in range(options.steps):
        steps.start()
        losses.append(step())
        steps.end()
    trained = model.parameters() if options.task == "finetune" else []
    steps.report((losses, digest(weight.detach().numpy().data for weight in trained)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        main(parse_arguments(), scratch)
