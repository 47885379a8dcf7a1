"""A convolution's output depends on its own window, also where Winograd's algorithm computes tiles of them."""

import numpy as np
import pytest
from onnx import TensorProto

from support.arrays import random_array
from support.graphs import Graph
from support.models import assert_close, open_session, run_ortolan

LAYERS = {
    "image": ((2, 32, 21, 26), (3, 3), {"pads": [1] * 4}),
    "dilated image": ((2, 32, 30, 33), (3, 3), {"pads": [2] * 4, "dilations": [2, 2]}),
    "small image": ((2, 128, 7, 7), (3, 3), {"pads": [1] * 4}),
    "rows of an image": ((2, 32, 3, 90), (1, 7), {"pads": [0, 3, 0, 3]}),
    "strided image": ((2, 96, 36, 41), (3, 3), {"pads": [1] * 4, "strides": [2, 2]}),
    "groups": ((2, 96, 21, 26), (3, 3), {"pads": [1] * 4, "group": 3}),
    **{f"{taps} taps, strided": ((2, 256, 301), (taps,), {"pads": [1, 1], "strides": [2]}) for taps in (3, 4)},
    "volume": ((2, 32, 4, 13, 18), (3, 3, 3), {"pads": [1] * 6}),
    "columns of an image": ((2, 64, 32, 9), (7, 1), {"pads": [3, 0, 3, 0]}),
    "causal": ((2, 64, 200), (7,), {"pads": [6, 0]}),
    "dilated": ((2, 64, 300), (5,), {"pads": [6, 6], "dilations": [3]}),
    **{f"{taps} taps": ((2, 64, 300), (taps,), {"pads": [taps // 2] * 2}) for taps in (9, 11, 13)},
}
each_layer = pytest.mark.parametrize("name", LAYERS)


class Layer:
    """Everything is positive, so that no sum cancels and each can be held to a relative error."""

    def __init__(self, name):
        shape, kernel, self.attributes = LAYERS[name]
        self.x = abs(random_array(shape)) + 0.5
        self.weight = abs(random_array((shape[1], shape[1] // self.attributes.get("group", 1), *kernel), seed=1))

    def sessions(self, after=lambda g, y: y):
        g = Graph()
        model = g.model(after(g, g.Conv(g.input(self.x, dynamic=(0,)), self.weight, **self.attributes)))
        return open_session(model, threads=2), open_session(model), open_session(model, optimize=False)

    def run(self, after=lambda g, y: y):
        """Optimised and plain."""
        optimised, on_one_thread, plain = self.sessions(after)
        (y,) = optimised.run(None, {"x0": self.x})
        np.testing.assert_array_equal(on_one_thread.run(None, {"x0": self.x[1:]})[0], y[1:])
        return y, plain.run(None, {"x0": self.x})[0]

    def check(self):
        assert_close(*self.run(), rtol=3e-4, atol=0)


@each_layer
def test_ordinary_data_takes_the_fast_algorithm_only_when_optimised(name):
    layer = Layer(name)
    layer.check()
    assert np.mean(np.not_equal(*layer.run())) > 0.5


@each_layer
@pytest.mark.parametrize("fill", [0, 1e-30, 1e4, 1e20, 3e37, np.inf, np.nan])
@pytest.mark.parametrize("where", [np.s_[1, 3, ..., 5], np.s_[1, ..., 2:6], np.s_[..., 4:]])
def test_a_fill_value_stays_in_its_windows(name, fill, where):
    layer = Layer(name)
    layer.x[where] = fill
    layer.weight /= layer.weight[0].size
    layer.check()


@each_layer
def test_an_outlier_is_found_beside_a_channel_of_large_numbers(name):
    layer = Layer(name)
    layer.x[:, 0] *= 1e7
    layer.weight[:, 0] /= 1e7
    layer.x[:, 1, ..., 3] = 1e7
    layer.check()


@each_layer
@pytest.mark.parametrize("structure", ["masked taps", "separate channels", "one huge weight"])
def test_weights_that_leave_out_part_of_the_window(name, structure):
    layer = Layer(name)
    if structure == "masked taps":
        layer.weight[..., 1:] = 0
    elif structure == "separate channels":
        half = len(layer.weight) // 2
        layer.weight[:half, half:] = layer.weight[half:, :half] = 0
        layer.x[:, half:] *= 1e7
        layer.x[:, 0, ..., 3] = 1e7
    else:
        layer.weight.flat[0] = 1e9
    layer.check()


@each_layer
@pytest.mark.parametrize("coupling", [0, 1e-12])
def test_a_channel_hides_no_outlier_from_the_outputs_that_ignore_it(name, coupling):
    layer = Layer(name)
    layer.weight[::4, 0] *= coupling
    layer.check()
    layer.x[:, 0] = layer.x[:, 1, ..., 3] = 1e9
    layer.check()


def test_a_channel_hides_no_outlier_from_a_frame_that_ignores_it():
    layer = Layer("volume")
    layer.weight[:, 0, 0] = 0
    layer.x[:, 0, 0] = layer.x[:, 5, 0, 9, 9] = 1e9
    layer.check()


def test_one_group_counts_exactly_beside_others():
    layer = Layer("groups")
    layer.x, layer.weight[:32] = np.floor(layer.x) + 1, 1
    optimised, plain = layer.run()
    np.testing.assert_array_equal(optimised[:, :32], plain[:, :32])


def test_a_large_term_rounds_a_sum():
    y, _ = Layer("image").run(lambda g, y: y + 12582912 - 12582912)
    np.testing.assert_array_equal(y, np.round(y))


def test_factors_that_are_tiny_together_stay_out_of_the_product():
    assert_close(*Layer("image").run(lambda g, y: y * 1e-10 * 1e-10 * 1e-10 * 1e-11), rtol=1e-4, atol=0)


@each_layer
@pytest.mark.parametrize("after", [lambda g, y: y, lambda g, y: y * (1 / 9)])
def test_counts_are_exact(name, after):
    layer = Layer(name)
    layer.x, layer.weight = np.floor(layer.x), np.floor(layer.weight * 3) / 16
    np.testing.assert_array_equal(*layer.run(after))


@pytest.mark.parametrize(
    "decide",
    [
        lambda g, y: g.Equal(y, g.MaxPool(y, kernel_shape=[3, 3], pads=[1] * 4)),
        lambda g, y: g.ArgMax(g.Relu(y).reshape(0, 0, -1), axis=2),
        lambda g, y: g.Floor(g.Conv(g.Relu(y), g.weight(4, 32, 1, 1)) * 4096),
        lambda g, y: g.Floor(y * 1024 + g.Abs(y)),
        lambda g, y: g.Cast(g.Sqrt(y) * 1e5, to=TensorProto.INT32),
    ],
)
def test_equal_windows_compare_equal(decide):
    layer = Layer("image")
    layer.x[...] = layer.x[:, :, :1, :1]
    np.testing.assert_array_equal(*layer.run(decide))


def test_padding_meets_an_infinite_weight_whatever_the_batch():
    g = Graph()
    weight = g.weight(40, 40, 3, 3)
    weight[0, 0, 0, 0] = np.inf
    model = g.model(g.Conv(g.input((3, 40, 11, 11)), weight, pads=[8] * 4, dilations=[8, 8]))
    (y,) = run_ortolan(model, g.feeds, threads=2)
    assert np.isnan(y[:, 0, :8]).all()
