"""Random graphs, made mostly of the patterns that rules look for and of their near misses, and feeds for them."""

import random

import numpy as np
from onnx import TensorProto

from support.arrays import random_array
from support.graphs import LOWEST, Graph
from support.transformers import additive_mask, gelu, layer_norm, linear, merge_heads, split_heads

WIDTH = 8
OUTLIERS = (np.nan, np.inf, -np.inf, 0, 300, -9999, 1e4, 1e8, -1e12, 1e20, 1e30, -1e38)


class Generator:
    """All of `values` have one shape, and may be read by any later block."""

    def __init__(self, seed):
        self.random, self.g, self.inner = random.Random(seed), Graph(), []

    def pick(self, *choices):
        return self.random.choice(choices)

    def note(self, value):
        """A value inside a pattern, which may become an output."""
        self.inner.append(value)
        return value

    def floats(self, shape):
        return random_array(shape, seed=self.random.randrange(1000))

    def spoil(self, feeds):
        """The feeds with an outlier in one element, or all along some axes."""
        name = self.pick(*(name for name, value in feeds.items() if value.dtype.kind == "f"))
        spoilt = feeds[name].copy()
        place = tuple(self.pick(*[self.random.randrange(size)] * 2, slice(None)) for size in spoilt.shape)
        spoilt[place] = self.pick(*OUTLIERS) * self.pick(1, abs(np.tanh(spoilt[place])) + 0.1)
        return feeds | {name: spoilt}

    def calls(self):
        for feeds in (self.g.feeds, *self.other_feeds()):
            yield from (feeds, self.spoil(feeds))

    def outputs(self):
        for _ in range(self.random.randint(2, self.most_blocks)):
            self.values.append(self.pick(*self.blocks())(self.pick(*self.values[-2:], self.values[-1])))
        extras = self.random.sample(self.inner + self.values, self.pick(0, 0, 1, 2, 3))
        return list(dict.fromkeys([self.read_out(self.values[-1]), *extras]))

    def residual(self, x):
        return x + self.pick(*self.values)

    def of_unknown_rank(self, x):
        """The same tensor, under a shape whose length depends on the data."""
        g = self.g
        rank = g.Add(g.Cast(g.IsNaN(g.ReduceMax(x, keepdims=0)), to=TensorProto.INT64), [4])
        return g.Reshape(x, g.Slice(g.Shape(x), [0], rank))

    def in_float16(self, x):
        """A few float16 nodes. Some give a mask that is all true if each tensor has one value, and zeros if not."""
        g = self.g
        a, b = (g.Cast(g.Tanh(y), to=TensorProto.FLOAT16) for y in (x, self.pick(*self.values)))
        scaled = self.note(a * np.float16(1.3))
        joined = g.Concat(g.Cast(self.values[0], to=TensorProto.FLOAT16), scaled, axis=0)
        moved = g.Slice(joined, self.values[0].size(0), [2**62], [0])
        back = g.Cast(g.Neg(g.Transpose(g.Relu(g.Transpose(a)))), to=TensorProto.FLOAT)
        result = self.pick(
            lambda: g.Sigmoid(scaled + b) * b,
            lambda: g.GreaterOrEqual(self.note(g.Max(scaled, b)), scaled),
            lambda: g.LessOrEqual(moved, scaled),
            lambda: (moved - scaled) * np.float16(1000),
            lambda: g.Equal(back, g.Cast(g.Cast(back, to=TensorProto.FLOAT16), to=TensorProto.FLOAT)),
        )()
        return g.Cast(result, to=TensorProto.FLOAT) + x


class Sequences(Generator):
    """Values are [batch, length, WIDTH]."""

    channels, most_blocks = -1, 9

    def __init__(self, seed):
        super().__init__(seed)
        self.dynamic = self.pick((0, 1), (0, 1), (0,), ())
        feeds = self.make_feeds(2, self.pick(5, WIDTH))
        *self.values, self.mask = (self.g.input(value, self.dynamic) for value in feeds.values())

    def make_feeds(self, batch, length):
        holes = self.floats((batch, length)) > 0
        mask = self.pick(holes, holes, np.sort(holes), np.sort(holes)[:, ::-1]).astype("i8")
        return {"x0": self.floats((batch, length, WIDTH)), "x1": self.floats((batch, length, WIDTH)), "x2": mask}

    def other_feeds(self):
        batch, length, _ = self.g.feeds["x0"].shape
        for sizes in ((1, 1), (3, WIDTH), (2, self.pick(11, 30, 140))):
            yield self.make_feeds(sizes[0] if 0 in self.dynamic else batch, sizes[1] if 1 in self.dynamic else length)
        if 0 in self.dynamic:
            yield self.g.feeds | {"x2": self.g.feeds["x2"][:1]}

    def blocks(self):
        common = (self.binary, self.residual, self.activation, self.norm, self.product, self.views, self.attention)
        return (*common * 2, *[self.attention] * 3, self.in_float16, self.pick(self.of_unknown_rank, self.denormal))

    def constant(self):
        return self.pick(1, 0.5, -2, self.g.weight(WIDTH), self.g.weight(1, 1, WIDTH), np.ones((1, 1, 1), "f4"))

    def binary(self, x):
        other = self.pick(self.constant(), self.pick(*self.values))
        a, b = self.pick((x, other), (other, x))
        return self.g.Tanh(self.note(self.g.node(self.pick("Add", "Sub", "Mul", "Max"), a, b)))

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

    def denormal(self, x):
        """A product's epilogue passes through the denormals."""
        g = self.g
        return g.Log(g.Exp(g.Tanh(x @ g.weight(WIDTH, WIDTH)) - 89)) + 89

    def attention(self, x):
        g, heads = self.g, self.pick(1, 2, 4)
        source = self.pick(x, x, self.pick(*self.values))
        q, k, v = (
            split_heads(self.note(linear(g, y, WIDTH, WIDTH)), heads, WIDTH // heads) for y in (x, source, source)
        )
        scores = self.note((q * self.pick(1, 0.5, -0.5)) @ k.transpose(0, 1, 3, 2)) / self.pick(1, 3, 3, 0.01, 1e-5)
        keep = g.Cast(g.Unsqueeze(self.mask, self.pick([1, 2], [1, 2], [1, 3])), to=TensorProto.BOOL)
        scores = self.pick(
            lambda: scores,
            lambda: scores + additive_mask(g, self.mask),
            lambda: additive_mask(g, self.mask, self.pick(-10000, -10000, -1e9, -2)) + scores,
            lambda: scores + g.Where(keep, 0, -np.inf),
            lambda: scores + g.ReduceSum(k * k, [3]).transpose(0, 1, 3, 2) * -0.5,
            lambda: g.Where(keep, scores, self.pick(LOWEST, -np.inf, -1e4, -5)),
            lambda: g.Where(keep, scores + additive_mask(g, self.mask, LOWEST), LOWEST),
        )()
        weights = self.note(g.Softmax(scores / self.pick(1, 1, 1, 2, 0.1), axis=self.pick(-1, -1, 3, 2)))
        return merge_heads(self.pick(weights, weights, g.Where(g.IsNaN(weights), 0, weights)) @ v, WIDTH)

    def read_out(self, x):
        g = self.g
        return self.pick(
            lambda: x,
            lambda: g.Gather(x, np.int64(self.pick(0, -1)), axis=self.pick(1, 1, 2)),
            lambda: g.Slice(x, [-1], [99], [1]),
            lambda: g.ReduceMean(g.Gather(x.reshape(-1, WIDTH), np.array([[0, -1, 0], [-1, -1, 0]])), [1]),
            lambda: g.ReduceSum(x * g.Cast(g.Unsqueeze(self.mask, [2]), to=TensorProto.FLOAT), [1]),
        )()


class Images(Generator):
    """Values are [batch, width, spatial...], with enough channels and pixels for Winograd's algorithm."""

    channels, most_blocks = 1, 5

    def __init__(self, seed):
        super().__init__(seed)
        self.rank, self.width = self.pick((1, 32), (2, 16))
        self.values = [self.g.input(value, (0, 2, 3)) for value in self.make_feeds(2).values()]

    def make_feeds(self, batch):
        sizes = [self.random.randint(60, 150)] if self.rank == 1 else [self.random.randint(8, 17) for _ in "hw"]
        x = self.floats((batch, self.width, *sizes))
        return {"x0": x, "x1": self.floats(x.shape) * (self.floats((batch, 1, *sizes)) > self.pick(-9, -1, 1))}

    def other_feeds(self):
        return [self.make_feeds(batch) for batch in (1, 3)]

    def blocks(self):
        rare = self.pick(self.in_float16, self.of_unknown_rank)
        return (*[self.convolution] * 4, self.affine, self.residual, self.g.Relu, self.count, rare, self.inverted)

    def convolve(self, x, fill=None):
        g, dilation = self.g, self.pick(1, 1, 2)
        taps = self.pick(3, 5, 7, 9, 11) if self.rank == 1 else 3
        weight = g.weight(self.width, self.width, *[taps] * self.rank) / np.float32(taps)
        if fill is not None:
            weight[...] = fill
        elif self.pick(True, False, False, False):
            weight *= self.pick(
                np.arange(taps) <= taps // 2, np.eye(self.width).reshape(weight.shape[:2] + (1,) * self.rank)
            )
        before = self.pick(taps // 2, taps // 2, taps - 1) * dilation
        pads = [[before] * self.rank, [(taps - 1) * dilation - before] * self.rank]
        if self.pick(True, False, False):
            x, pads = g.Pad(x, [0, 0, *pads[0], 0, 0, *pads[1]]), [[0] * self.rank] * 2
        bias = g.weight(self.width) if fill is None else None
        return g.Conv(x, weight, bias, pads=pads[0] + pads[1], dilations=[dilation] * self.rank)

    def convolution(self, x):
        return self.note(self.convolve(x))

    def inverted(self, x):
        """An inverted residual block."""
        g, wide, ones = self.g, 2 * self.width, [1] * self.rank
        x = g.Relu(g.Conv(x, g.weight(wide, self.width, *ones), g.weight(wide)))
        x = g.Conv(x, g.weight(wide, 1, *[3] * self.rank), group=wide, pads=ones * 2)
        return self.note(g.Conv(x, g.weight(self.width, wide, *ones)))

    def affine(self, x):
        g = self.g
        terms = [g.weight(self.width) for _ in range(3)]
        spread = terms[0].reshape(-1, *[1] * self.rank)
        return self.pick(
            lambda: x * spread + 0.5,
            lambda: x * 1e-20 * 1e-19 * 1e20 * 1e19,
            lambda: g.BatchNormalization(x, *terms, abs(terms[0]) + 1),
        )()

    def count(self, x):
        """As a partial convolution finds its holes."""
        g, fill = self.g, self.pick(1, 1, 0.1)
        sums = self.convolve(g.Abs(g.Sign(self.values[1])), fill)
        found = self.pick(lambda: g.Greater(sums, 0), lambda: g.Equal(g.Floor(sums), sums))()
        return x + g.Cast(found if fill == 1 else g.Equal(sums, 0), to=TensorProto.FLOAT)

    def read_out(self, x):
        g, window = self.g, {"kernel_shape": [2] * self.rank, "strides": [2] * self.rank}
        terms = [g.weight(2 * self.width) for _ in range(3)]
        return self.pick(
            *[lambda: x] * 4,
            lambda: g.MaxPool(x, kernel_shape=[2] * self.rank),
            lambda: g.MaxPool(g.Concat(x, g.Relu(x), axis=1), **window),
            lambda: g.AveragePool(g.Conv(x, g.weight(self.width, self.width, *[1] * self.rank)), **window),
            lambda: g.BatchNormalization(g.Concat(x, g.Relu(x), axis=1), *terms, abs(terms[0]) + 1),
        )()
