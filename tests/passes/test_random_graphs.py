"""Random graphs, made mostly of the patterns that rules look for and of their near misses, must give the same
answer with and without optimisation. ORTOLAN_RANDOM_GRAPHS sets how many."""

import os
import random

import numpy as np
import pytest
from onnx import TensorProto

from support.arrays import random_array
from support.graphs import LOWEST, Graph
from support.transformers import additive_mask, gelu, layer_norm, linear, merge_heads, split_heads

WIDTH = 8


class Generator:
    """Every value in `values` is [batch, length, WIDTH], of moderate size, and may be read by any later block."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.g = Graph()
        self.dynamic = self.pick((0, 1), (0, 1), (0,), ())
        feeds = self.make_feeds(2, self.pick(5, WIDTH))
        *self.values, self.mask = (self.g.input(value, self.dynamic) for value in feeds.values())
        self.inner = []

    def pick(self, *choices):
        return self.random.choice(choices)

    def make_feeds(self, batch, length):
        seed = self.random.randrange(1000)
        rows = [random_array((batch, length, WIDTH), seed=seed + k) for k in range(2)]
        return {"x0": rows[0], "x1": rows[1], "x2": random_array((batch, length), "bool", seed).astype("i8")}

    def other_feeds(self):
        batch, length, _ = self.g.feeds["x0"].shape
        for sizes in ((1, 1), (3, WIDTH), (2, 11)):
            yield self.make_feeds(sizes[0] if 0 in self.dynamic else batch, sizes[1] if 1 in self.dynamic else length)
        if 0 in self.dynamic:
            yield {"x2": self.g.feeds["x2"][:1]}

    def note(self, value):
        """A value inside a pattern, which may become an output."""
        self.inner.append(value)
        return value

    def constant(self):
        return self.pick(1, 0.5, -2, self.g.weight(WIDTH), self.g.weight(1, 1, WIDTH), np.ones((1, 1, 1), "f4"))

    def binary(self, x):
        other = self.pick(self.constant(), self.pick(*self.values))
        a, b = self.pick((x, other), (other, x))
        return self.g.Tanh(self.note(self.g.node(self.pick("Add", "Sub", "Mul", "Max"), a, b)))

    def residual(self, x):
        return x + self.pick(*self.values)

    def activation(self, x):
        g = self.g
        gated = self.pick(x, x, self.pick(*self.values))
        return self.pick(
            lambda: gelu(g, x),
            lambda: gated * self.note(g.Sigmoid(x * self.pick(1, 1.702))),
            lambda: gated * (self.note(g.Erf(x / self.pick(1.4142135, 1.5))) + 1) * 0.5,
            lambda: gated * g.Clip(x + 3, 0, self.pick(6, 5)) / 6,
        )()

    def norm(self, x):
        g, axis = self.g, self.pick(-1, -1, 2, 1)
        if axis != 1 and self.pick(True, False):
            unit = layer_norm(g, x + g.weight(WIDTH), axis)
        else:
            unit = x * g.Reciprocal(self.note(g.Sqrt(g.ReduceMean(g.Pow(x, 2), [axis]) + 0.1)))
        return self.note(unit) * self.constant() + self.constant()

    def product(self, x):
        g = self.g
        if self.pick(True, False):
            return self.note(x @ g.weight(WIDTH, WIDTH)) + self.constant()
        attributes = {"transB": self.pick(0, 1), "alpha": self.pick(1.0, 0.5)}
        flat = g.Gemm(x.reshape(-1, WIDTH), g.weight(WIDTH, WIDTH), g.weight(WIDTH), **attributes)
        return g.Reshape(self.note(flat), g.Shape(x))

    def views(self, x):
        g = self.g
        return self.pick(
            lambda: g.Relu(x.transpose(2, 0, 1)).transpose(1, 2, 0),
            lambda: g.Reshape(x.transpose(0, 2, 1), g.Shape(x)),
            lambda: g.Slice(x, [-1], [-(2**63)], [self.pick(1, 2)], [-1]),
            lambda: g.Expand(g.Slice(x, [0], [1], [self.pick(0, 1, 2)]), g.Shape(x)),
            lambda: g.Concat(*reversed(g.Split(x, axis=2, num_outputs=2, outputs=2)), axis=-1),
            lambda: g.Identity(g.Dropout(x)),
        )()

    def attention(self, x):
        g, heads = self.g, self.pick(1, 2, 4)
        source = self.pick(x, x, self.pick(*self.values))
        q, k, v = (
            split_heads(self.note(linear(g, y, WIDTH, WIDTH)), heads, WIDTH // heads) for y in (x, source, source)
        )
        scores = self.note((q * self.pick(1, 0.5, -0.5)) @ k.transpose(0, 1, 3, 2)) / self.pick(1, 3)
        keep = g.Cast(g.Unsqueeze(self.mask, self.pick([1, 2], [1, 2], [1, 3])), to=TensorProto.BOOL)
        scores = self.pick(
            lambda: scores,
            lambda: scores + additive_mask(g, self.mask),
            lambda: additive_mask(g, self.mask, self.pick(LOWEST, -2)) + scores,
            lambda: g.Where(keep, scores, self.pick(LOWEST, -5)),
            lambda: g.Where(keep, scores + additive_mask(g, self.mask, LOWEST), LOWEST),
        )()
        return merge_heads(self.note(g.Softmax(scores, axis=self.pick(-1, -1, 3, 2))) @ v, WIDTH)

    def read_out(self, x):
        g = self.g
        return self.pick(
            lambda: x,
            lambda: g.Gather(x, np.int64(self.pick(0, -1)), axis=self.pick(1, 1, 2)),
            lambda: g.Slice(x, [-1], [99], [1]),
            lambda: g.ReduceSum(x * g.Cast(g.Unsqueeze(self.mask, [2]), to=TensorProto.FLOAT), [1]),
        )()

    def outputs(self):
        blocks = (
            self.binary,
            self.residual,
            self.activation,
            self.norm,
            self.product,
            self.views,
            *[self.attention] * 2,
        )
        for _ in range(self.random.randint(2, 9)):
            self.values.append(self.pick(*blocks)(self.pick(*self.values[-2:], self.values[-1])))
        extras = self.random.sample(self.inner + self.values, self.pick(0, 0, 1, 2))
        return [self.read_out(self.values[-1]), *extras]


@pytest.mark.parametrize("seed", range(int(os.environ.get("ORTOLAN_RANDOM_GRAPHS", 300))))
def test_optimising_keeps_the_answer(seed):
    generator = Generator(seed)
    generator.g.check(*generator.outputs(), also=list(generator.other_feeds()), atol=2e-4)
