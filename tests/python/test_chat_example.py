"""examples/chat.py, on a tiny model with a tokenizer of its own."""

import json
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import onnx
from tokenizers import Tokenizer

import ortolan
from support.arrays import random_array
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


GROUPED = """<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
g (int64[1, n] input_ids, int64[1, t] attention_mask, float[1, 1, p, 16] "past_key_values.0.key",
   float[1, 1, p, 16] "past_key_values.0.value")
    => (float[1, n, 32] logits, float[1, 1, ?, 16] "present.0.key", float[1, 1, ?, 16] "present.0.value")
    <int32[1] one = {1}> {
    q = Gather(queries, input_ids)
    k = Gather(keys, input_ids)
    v = Sin(k)
    count = ReduceSum<keepdims = 0>(attention_mask)
    total = Cast<to = 6>(count)
    last = Sub(total, one)
    logits, "present.0.key", "present.0.value" = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
        q, k, v, "past_key_values.0.key", "past_key_values.0.value", last, total)
}"""


def test_a_cache_in_place_gives_the_tokens_of_one_that_is_copied():
    model = onnx.parser.parse_model(GROUPED)
    for name, width in (("queries", 32), ("keys", 16)):
        model.graph.initializer.append(onnx.numpy_helper.from_array(3 * random_array((32, width), seed=width), name))
    session = ortolan.InferenceSession(model.SerializeToString())
    in_place, copying = (runpy.run_path(str(EXAMPLE))["Decoder"](session) for _ in range(2))
    assert in_place.keeps_cache_in_place
    copying.keeps_cache_in_place = False
    pieces = [[1, 2, 3], *([token] for token in range(20)), [4, 5, 6, 7]]
    assert [in_place.read(piece) for piece in pieces] == [copying.read(piece) for piece in pieces]
    for name, part in copying.cache.items():
        np.testing.assert_array_equal(in_place.cache[name][:, :, : copying.length], part)
