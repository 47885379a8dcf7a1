"""examples/chat.py, on a tiny model with a tokenizer of its own."""

import json
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import onnx
from tokenizers import Tokenizer

from support.graphs import Graph
from support.models import run_onnxruntime
from support.transformers import TinyLlama

EXAMPLE = Path(__file__).parents[2] / "examples" / "chat.py"
# The model has no logit for the last, and so never ends its turn.
LETTERS = [*map(chr, range(32, 127)), "\n"]
END = "<|im_end|>"


def write_tokenizer(path):
    end = {"id": len(LETTERS), "content": END, "special": True, "normalized": False}
    end |= dict.fromkeys(["single_word", "lstrip", "rstrip"], False)
    model = {"type": "BPE", "vocab": {letter: k for k, letter in enumerate([*LETTERS, END])}, "merges": []}
    path.write_text(json.dumps({"version": "1.0", "added_tokens": [end], "decoder": {"type": "Fuse"}, "model": model}))


def tiny_decoder():
    g = Graph(opset=18)
    tokens, _, positions = (g.input(np.zeros((1, 1), "i8")) for _ in range(3))
    logits, *present = TinyLlama(g, len(LETTERS) + 1)(tokens, positions, [g.input((1, 2, 0, 8), (0, 2)) for _ in "kv"])
    model = g.model(g.Slice(logits, [0], [len(LETTERS)], [2]), *present)
    inputs = ["input_ids", "attention_mask", "position_ids", "past_key_values.0.key", "past_key_values.0.value"]
    outputs = ["logits", "present.0.key", "present.0.value"]
    ports = [*model.graph.input, *model.graph.output]
    names = dict(zip([port.name for port in ports], inputs + outputs, strict=True))
    for port in ports:
        port.name = names[port.name]
    for node in model.graph.node:
        for edges in (node.input, node.output):
            edges[:] = [names.get(name, name) for name in edges]
    return model


def likeliest_after(model, tokens):
    """Reads all the tokens anew, without a cache."""
    ids, empty = np.array([tokens]), np.zeros((1, 2, 0, 8), "f4")
    values = [ids, np.ones_like(ids), np.arange(ids.size)[None], empty, empty]
    feeds = {port.name: value for port, value in zip(model.graph.input, values, strict=True)}
    return int(run_onnxruntime(model, feeds)[0][0, -1].argmax())


def test_streams_the_greedy_answer(tmp_path, monkeypatch, capsys):
    model = tiny_decoder()
    onnx.save(model, tmp_path / "model.onnx")
    write_tokenizer(tmp_path / "tokenizer.json")
    monkeypatch.setattr(sys, "argv", ["chat.py", "--model", str(tmp_path / "model.onnx"), "--max-tokens", "6", "Hello"])
    example = runpy.run_path(str(EXAMPLE), run_name="__main__")

    prompt = example["turn"]("system", example["SYSTEM"]) + example["turn"]("user", "Hello") + "<|im_start|>assistant\n"
    tokens = list(Tokenizer.from_file(str(tmp_path / "tokenizer.json")).compile().encode(prompt).ids)
    for _ in range(6):
        tokens.append(likeliest_after(model, tokens))
    answer = re.escape("".join(LETTERS[token] for token in tokens[-6:]))
    figures = rf"\[read {len(tokens) - 6} tokens at \d+ a second; wrote 6 at \d+ a second\]"
    assert re.fullmatch(rf"{answer}\n{figures}\n", capsys.readouterr().out)
