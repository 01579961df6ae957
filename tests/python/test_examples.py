"""The examples, on models small enough to need no download."""

import importlib
from pathlib import Path

import pytest

from support import python

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/python"
LINES = ["a b", "b c a a", "c"] * 30


@pytest.fixture
def tiny_model(tmp_path):
    import transformers

    vocabulary = {"<|endoftext|>": 0, "a": 1, "b": 2, "c": 3, "Ġ": 4}
    tokenizer = transformers.GPT2Tokenizer(vocab=vocabulary, merges=[], pad_token="<|endoftext|>")
    tokenizer.save_pretrained(tmp_path)
    config = transformers.GPT2Config(vocab_size=5, n_layer=1, n_embd=16, n_head=2)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)
    return str(tmp_path)


def test_embedding_prints_the_same_result_twice(tiny_model, tmp_path):
    (tmp_path / "text").write_text("\r\n".join(LINES), encoding="utf-8-sig")
    done = python(EXAMPLES / "embed.py", tmp_path / "text", "--model", tiny_model)
    stock, ours = (line.split() for line in done.stdout.splitlines())
    assert (stock[0], ours[0], stock[-1]) == ("stock", "tenure", ours[-1])


def test_a_callback_marks_the_cycles_of_a_trainer(tiny_model, ws, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    example = importlib.import_module("fine_tune")
    assert example.prepare(tiny_model, LINES)(ws) == example.prepare(tiny_model, LINES)(None)
    assert ws.stats().cycles == example.STEPS + 1
    assert ws.stats().peak_live_bytes > 0


@pytest.mark.parametrize("content", [b"\n \n", "text".encode("utf-16"), "text".encode("utf-16-le")])
def test_a_file_without_utf8_text_is_named(tmp_path, content):
    (tmp_path / "input.txt").write_bytes(content)
    done = python(EXAMPLES / "embed.py", tmp_path / "input.txt", check=False)
    assert done.returncode == 1
    assert "input.txt" in done.stderr
    assert "UTF-8" in done.stderr
