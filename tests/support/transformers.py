"""Pieces of transformers, in the spellings of real exporters."""

import numpy as np
from onnx import TensorProto

from support.graphs import LOWEST


def layer_norm(g, x, axis=-1):
    centered = x - g.ReduceMean(x, [axis])
    return centered / g.Sqrt(g.ReduceMean(g.Pow(centered, 2), [axis]) + 1e-5)


def gelu(g, x):
    return x * (g.Erf(x / 1.4142135) + 1) * 0.5


def linear(g, x, inputs, outputs):
    return x @ g.weight(inputs, outputs) + g.weight(outputs)


def split_heads(x, heads, size):
    return x.reshape(x.size(0), -1, heads, size).transpose(0, 2, 1, 3)


def merge_heads(x, width):
    return x.transpose(0, 2, 1, 3).reshape(x.size(0), x.size(2), width)


def additive_mask(g, mask, fill=LOWEST):
    return (1 - g.Cast(g.Unsqueeze(mask, [1, 2]), to=TensorProto.FLOAT)) * np.float32(fill)


def encoder_layer(g, x, mask, heads=2, size=8):
    width = heads * size
    q, k, v = (split_heads(linear(g, x, width, width), heads, size) for _ in range(3))
    scores = q @ k.transpose(0, 1, 3, 2) / size**0.5
    attended = merge_heads(g.Softmax(scores if mask is None else scores + mask) @ v, width)
    x = layer_norm(g, linear(g, attended, width, width) + x) * g.weight(width) + g.weight(width)
    return layer_norm(g, linear(g, gelu(g, linear(g, x, width, 24)), 24, width) + x)
