"""The models that the workers serve: how each is saved, loaded and asked.

`engines.py NAME FOLDER` saves a model there. With a seed after that, it is a worker: it says when
it has imported its engine, loads the model at the first line that it reads, and answers as many
requests as each line says.
"""

import importlib
import sys
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from harness.worker import report

BERT = "google-bert/bert-base-uncased"
TOKENS = 32

Answer = Callable[[np.random.Generator], Any]
# Only this benchmark installs most of the engines, so their types are not known.
need = importlib.import_module


def tokens(chance: np.random.Generator) -> Any:
    return chance.integers(1000, 30_000, (1, TOKENS))


def pretrained_bert() -> Any:
    return need("transformers").BertModel.from_pretrained(BERT, attn_implementation="eager").eval()


def save_onnx(path: Path) -> None:
    torch = need("torch")
    # The exporter passes every argument by position, which the model itself does not allow.
    encoder = torch.nn.Sequential(pretrained_bert())
    example = torch.zeros(1, TOKENS, dtype=torch.long)
    torch.onnx.export(encoder.eval(), (example,), path, input_names=["ids"], dynamo=False)


def save_onnx_in_int8(path: Path) -> None:
    need("onnxruntime.quantization").quantize_dynamic(saved("onnxruntime", path.parent), path)


def load_onnx(path: Path) -> Answer:
    options = need("onnxruntime").SessionOptions()
    options.intra_op_num_threads = 1
    session = need("onnxruntime").InferenceSession(path, options)
    return lambda chance: session.run(None, {"ids": tokens(chance)})[0]


def save_ctranslate2(path: Path) -> None:
    need("ctranslate2.converters").TransformersConverter(BERT).convert(path, quantization="float16")


def load_ctranslate2(path: Path) -> Answer:
    encoder = need("ctranslate2").Encoder(str(path), compute_type="float32", intra_threads=1)
    return lambda chance: encoder.forward_batch(tokens(chance).tolist()).last_hidden_state


def save_index(path: Path) -> None:
    vectors = np.random.default_rng(1).random((200_000, 384), np.float32)
    index = need("faiss").index_factory(384, "IVF64,Flat")
    index.train(vectors[::50])
    index.add(vectors)
    need("faiss").write_index(index, str(path))


def load_index(path: Path) -> Answer:
    index = need("faiss").read_index(str(path))
    index.nprobe = 16
    return lambda chance: index.search(chance.random((1, 384), np.float32), 10)[0]


def save_forest(path: Path) -> None:
    rows = np.random.default_rng(1).random((30_000, 9))
    forest = need("sklearn.ensemble").ExtraTreesRegressor(75, max_features=1, random_state=1)
    need("joblib").dump(forest.fit(rows[:, :8], rows.sum(axis=1)), path)


def load_forest(path: Path) -> Answer:
    forest = need("joblib").load(path)
    return lambda chance: forest.predict(chance.random((256, 8)))


def save_table(path: Path) -> None:
    with path.open("wb") as file:
        np.save(file, np.random.default_rng(1).random((5_000_000, 16), np.float32))


def load_table(path: Path) -> Answer:
    table = np.load(path)
    return lambda chance: table.take(chance.integers(len(table), size=100_000), axis=0)[::1000]


def save_pytorch(path: Path) -> None:
    need("torch").save(pretrained_bert(), path)


def load_pytorch(path: Path) -> Answer:
    torch = need("torch")
    model = torch.load(path, weights_only=False).requires_grad_(False)
    return lambda chance: model(torch.from_numpy(tokens(chance)))[0].numpy()


@dataclass(frozen=True)
class Engine:
    module: str
    save: Callable[[Path], None]
    load: Callable[[Path], Answer]


ENGINES = {
    "onnxruntime": Engine("onnxruntime", save_onnx, load_onnx),
    "onnxruntime-int8": Engine("onnxruntime", save_onnx_in_int8, load_onnx),
    "ctranslate2": Engine("ctranslate2", save_ctranslate2, load_ctranslate2),
    "faiss": Engine("faiss", save_index, load_index),
    "forest": Engine("sklearn.ensemble", save_forest, load_forest),
    "table": Engine("numpy", save_table, load_table),
    "pytorch": Engine("transformers.models.bert.modeling_bert", save_pytorch, load_pytorch),
}


def saved(name: str, folder: Path) -> Path:
    if not (folder / name).exists():
        folder.mkdir(parents=True, exist_ok=True)
        ENGINES[name].save(folder / name)
    return folder / name


def serve(name: str, folder: Path, seed: int) -> None:
    if name == "ctranslate2":  # which would import these for its converters alone
        sys.modules.update(dict.fromkeys(["torch", "transformers"]))  # type: ignore[arg-type]
    need(ENGINES[name].module)
    report({})
    answer, chance, digest = None, np.random.default_rng(seed), 0
    for line in sys.stdin:
        answer = answer or ENGINES[name].load(folder / name)
        times = []
        for _ in range(int(line)):
            start = time.perf_counter()
            output = answer(chance)
            times.append(time.perf_counter() - start)
            digest = zlib.crc32(np.array(output).tobytes(), digest)
        report({"times": times, "digest": digest})


if __name__ == "__main__":
    if len(sys.argv) == 3:
        report({"path": str(saved(sys.argv[1], Path(sys.argv[2])))})
    else:
        serve(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
