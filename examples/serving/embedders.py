"""Sentence embeddings from MiniLM, in PyTorch or in ONNX Runtime."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import tenure

MAX_TOKENS = 512
# The tokenizer's memory is outside the workspace's limit, and follows the text before it is cut.
MAX_CHARACTERS = 200_000

Floats = NDArray[np.float32]
Tokens = dict[str, NDArray[np.int64]]
# Gives a vector for each token. It raises MemoryError if the batch would pass the limit.
Encoder = Callable[[Tokens], Floats]


def _file_of(model: str, name: str) -> str:
    """A model is a folder, or a name on Hugging Face's hub."""
    return os.fspath(Path(model, name) if Path(model).is_dir() else hf_hub_download(model, name))


def load_torch(model: str, _workspace: tenure.Workspace | None) -> Encoder:
    """PyTorch needs no setting up: it uses the workspace of the `with` block that it runs in."""
    from transformers import AutoModel

    import torch

    network = AutoModel.from_pretrained(model).eval()

    @torch.inference_mode()
    def encode(tokens: Tokens) -> Floats:
        try:
            output = network(**{name: torch.from_numpy(ids) for name, ids in tokens.items()})
        except torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None
        return np.asarray(output.last_hidden_state)

    return encode


def load_onnx(model: str, workspace: tenure.Workspace | None) -> Encoder:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))  # as PyTorch does
    if workspace is not None:
        tenure.serve_onnxruntime(workspace, options)
    session = onnxruntime.InferenceSession(_file_of(model, "onnx/model.onnx"), options)

    def encode(tokens: Tokens) -> Floats:
        try:
            return np.asarray(session.run(None, tokens)[0])
        except Exception as error:
            # ONNX Runtime has no class for a lack of memory, but it passes on Tenure's message.
            if "`limit_bytes`" in str(error):
                raise MemoryError(str(error)) from None
            raise

    return encode


BACKENDS = {
    "torch": (load_torch, "sentence-transformers/all-MiniLM-L6-v2"),
    "onnx": (load_onnx, "Xenova/all-MiniLM-L6-v2"),
}


class Embedder:
    """Turns each text into one vector of length 1."""

    def __init__(self, backend: str, model: str | None, workspace: tenure.Workspace | None) -> None:
        if backend not in BACKENDS:
            raise ValueError(f"there is no backend {backend!r}; choose from {', '.join(BACKENDS)}")
        load, usual_model = BACKENDS[backend]
        model = model or usual_model
        self._encode = load(model, workspace)
        self._tokenizer = Tokenizer.from_file(_file_of(model, "tokenizer.json"))
        self._tokenizer.enable_truncation(MAX_TOKENS)
        self._tokenizer.enable_padding()

    def __call__(self, texts: list[str]) -> Floats:
        """Raises MemoryError if the batch is too large."""
        if sum(map(len, texts)) > MAX_CHARACTERS:
            raise MemoryError(f"the texts have more than {MAX_CHARACTERS} characters in all")
        # JSON can carry half of a surrogate pair, which the tokenizer refuses.
        texts = [text.encode(errors="replace").decode() for text in texts]
        encodings = self._tokenizer.encode_batch(texts)
        ids = np.array([text.ids for text in encodings], np.int64)
        mask = np.array([text.attention_mask for text in encodings], np.int64)
        vectors = self._encode(
            {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        )
        sums: Floats = (mask[:, None, :].astype(np.float32) @ vectors)[:, 0]
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))
