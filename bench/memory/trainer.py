"""Fine-tunes flan-t5-base with Hugging Face's Trainer, saves a checkpoint, and resumes from it."""

import gc
import tempfile
from typing import Any

from transformers import (
    AutoModelForSeq2SeqLM,
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

import torch
from figures import Steps, digest

STEPS_OF_EACH_PART = 4


class Timer(TrainerCallback):
    def __init__(self, steps: Steps) -> None:
        self.steps = steps

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.steps.start()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.steps.end()


def train(folder: str, steps: Steps, resumes: bool) -> tuple[float, str]:
    """Returns the mean loss, and a digest of the weights."""
    model = AutoModelForSeq2SeqLM.from_pretrained("google/flan-t5-base", dtype=torch.float32)
    tokens = torch.randint(32000, (64, 256 + 64), generator=torch.Generator().manual_seed(1))
    examples: Any = [{"input_ids": row[:256], "labels": row[256:]} for row in tokens]
    arguments = TrainingArguments(
        output_dir=folder,
        per_device_train_batch_size=4,
        max_steps=STEPS_OF_EACH_PART * (2 if resumes else 1),
        save_steps=STEPS_OF_EACH_PART,
        save_total_limit=1,
        use_cpu=True,
        disable_tqdm=True,
        report_to="none",
    )
    trainer = Trainer(model, arguments, train_dataset=examples, callbacks=[Timer(steps)])
    trainer.remove_callback(PrinterCallback)
    loss = trainer.train(resume_from_checkpoint=resumes).training_loss
    return loss, digest(weight.detach().numpy().data for weight in model.parameters())


def main() -> None:
    torch.set_num_threads(2)
    steps = Steps()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        first = train(folder, steps, resumes=False)
        gc.collect()
        steps.report((first, train(folder, steps, resumes=True)))


if __name__ == "__main__":
    main()
