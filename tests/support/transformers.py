"""Pieces of transformers, in the spellings of real exporters."""

import numpy as np
from onnx import TensorProto

from support.graphs import LOWEST


def layer_norm(g, x, axis=-1):
    centered = x - g.ReduceMean(x, [axis])
    return centered / g.Sqrt(g.ReduceMean(g.Pow(centered, 2), [axis]) + 1e-5)


def gelu(g, x):
    return x * (g.Erf(x / 1.4142135) + 1) * 0.5


def linear(g, x, inputs, outputs, product=None):
    return (product(g, x, inputs, outputs) if product else x @ g.weight(inputs, outputs)) + g.weight(outputs)


def split_heads(x, heads, size):
    return x.reshape(x.size(0), -1, heads, size).transpose(0, 2, 1, 3)


def merge_heads(x, width):
    return x.transpose(0, 2, 1, 3).reshape(x.size(0), x.size(2), width)


def additive_mask(g, mask, fill=LOWEST):
    return (1 - g.Cast(g.Unsqueeze(mask, [1, 2]), to=TensorProto.FLOAT)) * np.float32(fill)


def encoder_layer(g, x, mask, heads=2, size=8, product=None):
    width = heads * size
    q, k, v = (split_heads(linear(g, x, width, width, product), heads, size) for _ in range(3))
    scores = q @ k.transpose(0, 1, 3, 2) / size**0.5
    attended = merge_heads(g.Softmax(scores if mask is None else scores + mask) @ v, width)
    x = layer_norm(g, linear(g, attended, width, width, product) + x) * g.weight(width) + g.weight(width)
    return layer_norm(g, linear(g, gelu(g, linear(g, x, width, 24, product)), 24, width, product) + x)


class TinyLlama:
    """One decoder layer with four heads of queries, two of keys, and `words` tokens."""

    def __init__(self, g, words):
        self.g, self.table = g, g.weight(words, 32) * 8
        self.q, self.k, self.v, self.head = (g.weight(32, n + 1)[:, :n] * 4 for n in (32, 16, 16, words))

    def rotated(self, x, positions):
        g = self.g
        angles = g.Cast(g.Unsqueeze(positions, [2]), to=TensorProto.FLOAT) * np.logspace(0, -3, 4, dtype="f4")
        both = g.Concat(angles, angles, axis=-1)
        halves = g.Concat(g.Neg(g.Slice(x, [4], [2**62], [3])), g.Slice(x, [0], [4], [3]), axis=-1)
        return x * g.Unsqueeze(g.Cos(both), [1]) + halves * g.Unsqueeze(g.Sin(both), [1])

    def repeated(self, x):
        many = self.g.Expand(self.g.Unsqueeze(x, [2]), self.g.vector(x.size(0), 2, 2, x.size(2), 8))
        return many.reshape(x.size(0), 4, x.size(2), 8)

    def __call__(self, tokens, positions, past=None):
        """The logits, and the present keys and values."""
        g = self.g
        x = g.Gather(self.table, tokens)
        q, k, v = (split_heads(x @ weight, weight.shape[1] // 8, 8) for weight in (self.q, self.k, self.v))
        q, k = self.rotated(q, positions), self.rotated(k, positions)
        if past:
            k, v = g.Concat(past[0], k, axis=-2), g.Concat(past[1], v, axis=-2)
        keys = g.Range(np.int64(0), g.Gather(g.Shape(k), np.int64(2)), np.int64(1))
        mask = g.Where(g.LessOrEqual(keys, g.Unsqueeze(positions, [1, 3])), 0.0, LOWEST)
        scores = q @ self.repeated(k).transpose(0, 1, 3, 2) / 8**0.5 + mask
        return (merge_heads(g.Softmax(scores) @ self.repeated(v), 32) + x) @ self.head, k, v
