"""Embeds each line of a text file, with and without Tenure."""

from contextlib import nullcontext

import side_by_side
import tenure

BATCH_SIZE = 64
MAX_TOKENS = 256


def prepare(model_name: str, lines: list[str]) -> side_by_side.Job:
    from transformers import AutoModel, AutoTokenizer

    import torch

    tokenizer = AutoTokenizer.from_pretrained(model_name)
    model = AutoModel.from_pretrained(model_name).eval()

    @torch.inference_mode()
    def embed(texts: list[str]) -> torch.Tensor:
        tokens = tokenizer(
            texts, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt"
        )
        mask = tokens["attention_mask"].unsqueeze(-1)
        pooled = (model(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1)
        return torch.nn.functional.normalize(pooled)

    def embed_all(workspace: tenure.Workspace | None) -> float:
        embeddings = []
        for first in range(0, len(lines), BATCH_SIZE):
            with workspace or nullcontext():
                embeddings.append(embed(lines[first : first + BATCH_SIZE]))
        return torch.cat(embeddings).double().sum().item()

    return embed_all


if __name__ == "__main__":
    side_by_side.main(prepare, __doc__, "sentence-transformers/all-MiniLM-L6-v2")
