"""The serving example on loopback, with a model small enough to need no download."""

import importlib
import re
import time
import urllib.error
from pathlib import Path

import numpy
import onnx.parser
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

ROOT = Path(__file__).parents[2]
# Its input has the names of MiniLM's, and it makes 64 floats for each token.
ONNX_MODEL = """
    <ir_version: 8, opset_import: ["" : 17]>
    tiny (int64[b,n] input_ids, int64[b,n] attention_mask, int64[b,n] token_type_ids)
        => (float[b,n,64] vectors) { vectors = Gather(table, input_ids) }
"""


@pytest.fixture
def model(tmp_path):
    import transformers

    tokenizer = Tokenizer(models.WordLevel({"[PAD]": 0, "a": 1, "b": 2}, "[PAD]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=3, num_hidden_layers=1, **sizes)
    transformers.BertModel(config).save_pretrained(tmp_path)

    graph = onnx.parser.parse_model(ONNX_MODEL)
    table = numpy.random.default_rng(0).random((3, 64), numpy.float32)
    graph.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    (tmp_path / "onnx").mkdir()
    onnx.save(graph, tmp_path / "onnx/model.onnx")
    return tmp_path


@pytest.mark.parametrize(("backend", "kind"), [("torch", "uvicorn"), ("onnx", "gunicorn")])
def test_it_refuses_a_request_past_the_limit_and_carries_on(backend, kind, model, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench/serving")
    servers = importlib.import_module("servers")
    settings = {"BACKEND": backend, "MODEL": str(model), "LIMIT": "4MiB"}
    with servers.start(kind, settings, model / "log") as server:
        # Before any request, the workspace has had a cycle and PyTorch has its shim.
        pattern = r'tenure_cycles_total{pid="(\d+)",workspace="requests"} 1\.0'
        [pid] = re.findall(pattern, server.get("/metrics"))
        assert int(pid) in server.workers()
        assert ("/shim-" in Path(f"/proc/{pid}/maps").read_text()) == (backend == "torch")

        first = server.embed(["a b", "b b a"])
        assert numpy.linalg.norm(first, axis=1) == pytest.approx([1, 1])
        assert server.embed(["a b"])[0] == pytest.approx(first[0], abs=1e-5)
        assert server.embed(["a \ud800"]) == server.embed(["a ?"])
        for texts, status in ((["a " * 500] * 64, 413), (["a " * 200_000], 413), ([], 422)):
            with pytest.raises(urllib.error.HTTPError) as refusal:
                server.embed(texts)
            with refusal.value:
                assert refusal.value.code == status
        assert server.embed(["a b", "b b a"]) == first


@pytest.mark.parametrize("kind", ["uvicorn", "gunicorn"])
def test_its_workers_share_their_model_and_the_metrics_say_so(kind, model, monkeypatch):
    graph = onnx.parser.parse_model(ONNX_MODEL)
    table = numpy.random.default_rng(0).random((1 << 17, 64), numpy.float32)
    graph.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    onnx.save(graph, model / "onnx/model.onnx")
    monkeypatch.syspath_prepend(ROOT / "bench/serving")
    servers = importlib.import_module("servers")
    monkeypatch.setitem(servers.WORKERS, kind, 2)
    settings = {"BACKEND": "onnx", "MODEL": str(model)}
    with servers.start(kind, settings, model / "log", ["tenure", "run", "--share"]) as server:
        pattern = r'tenure_saved_by_sharing_bytes{pid="\d+"} (\S+)'
        deadline = time.monotonic() + 60
        while float(re.findall(pattern, server.get("/metrics"))[0]) < 0.45 * table.nbytes:
            assert time.monotonic() < deadline
            time.sleep(0.1)
        expected = table[1] / numpy.linalg.norm(table[1])
        assert server.embed(["a"])[0] == pytest.approx(expected, abs=1e-6)
