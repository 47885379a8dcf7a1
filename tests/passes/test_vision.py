"""What folds into convolutions, and the channels-last layout between them."""

import numpy as np
import pytest

from support.arrays import random_array
from support.graphs import Graph
from support.models import open_session

CONV = "ChannelsLastConv"


def image(g, channels=16, sizes=(6, 10)):
    return g.input((2, channels, *sizes), dynamic=(0, 2, 3))


def other_size(channels=16, sizes=(12, 4)):
    return [{"x0": random_array((1, channels, *sizes))}]


def conv(g, x, inputs=16, outputs=16, kernel=(3, 3), **attributes):
    attributes.setdefault("pads", [size // 2 for size in kernel] * 2)
    return g.Conv(x, g.weight(outputs, inputs, *kernel) / 3, g.weight(outputs), **attributes)


def batch_norm(g, x, channels=16, mean=None):
    mean = g.weight(channels) + 1 if mean is None else mean
    return g.BatchNormalization(x, g.weight(channels), g.weight(channels) - 1, mean, np.abs(g.weight(channels)) + 1)


def test_normalisation_scale_bias_and_padding_fold_away():
    g = Graph()
    y = batch_norm(g, conv(g, g.Pad(image(g), [0, 0, 1, 2, 0, 0, 0, 3])))
    plan = g.check(g.weight(1, 16, 1, 1) * y - 2 + g.weight(16, 1, 1), also=other_size())
    assert plan.work == [CONV, "Transpose"]
    assert "pads=[2, 3, 1, 4]" in plan.text
    assert "(x0" not in plan.of(CONV)[0]


@pytest.mark.parametrize(("group", "is_planar"), [(8, True), (4, True), (2, False), (16, False)])
def test_narrow_groups_keep_their_channels_first(group, is_planar):
    g = Graph()
    plan = g.check(conv(g, conv(g, conv(g, image(g)), 16 // group, group=group)), also=other_size())
    assert ("Conv" in plan.work) == is_planar


def test_a_scale_folds_into_each_group_of_a_transposed_convolution():
    g = Graph()
    plan = g.check(batch_norm(g, g.ConvTranspose(image(g), g.weight(16, 10, 4, 4), group=2, strides=[2, 2]), 20))
    assert plan.work == ["ChannelsLastConvTranspose", "Transpose"]
    assert "(x0" not in plan.text.replace("# x0", "")


@pytest.mark.parametrize(
    "finish",
    [
        lambda g, y: y * g.weight(16),  # Along the width, which is as long as there are channels.
        lambda g, y: y + g.weight(16, 1),
        lambda g, y: y * np.float32(np.inf),
        lambda g, y: g.weight(16, 1, 1) - y,
    ],
)
def test_what_is_not_a_scale_or_bias_is_an_epilogue(finish):
    g = Graph()
    plan = g.check(finish(g, conv(g, g.input((1, 16, 16, 16), dynamic=()))))
    assert plan.work == [CONV, "Transpose"]
    assert "x1" in plan.of(CONV)[0]


def test_nothing_folds_into_a_result_that_is_needed_as_it_is():
    g = Graph()
    y = conv(g, image(g))
    assert "Elementwise" in g.check(y, batch_norm(g, y)).work


def test_statistics_that_are_fed_stay_a_normalisation():
    g = Graph()
    assert "BatchNormalization" in g.check(batch_norm(g, conv(g, image(g)), mean=g.input((16,), dynamic=()))).work


@pytest.mark.parametrize(
    ("pad", "channels"),
    [
        (lambda g, x: g.Pad(x, [0, 0, 1, 1, 0, 0, 1, 1], mode="reflect"), 16),
        (lambda g, x: g.Pad(x, [0, 0, 1, 1, 0, 0, 1, 1], 0.5), 16),
        (lambda g, x: g.Pad(x, [0, 0, -1, 1, 0, 0, 1, 1]), 16),
        (lambda g, x: g.Pad(x, [1, 1], None, [1]), 18),
    ],
)
def test_other_padding_stays_but_takes_the_layout(pad, channels):
    g = Graph()
    assert g.check(conv(g, pad(g, conv(g, image(g))), channels)).work == [CONV, "Pad", CONV, "Transpose"]


@pytest.mark.parametrize(
    "activate",
    [
        lambda g, y: g.Relu(y),
        lambda g, y: g.Clip(y, 0, 0.5),
        lambda g, y: g.LeakyRelu(y),
        lambda g, y: g.HardSwish(y),
        lambda g, y: y * g.Sigmoid(y),
        lambda g, y: g.Gelu(y),
        lambda g, y: g.PRelu(y, g.weight(y.channels, 1, 1)),
    ],
)
@pytest.mark.parametrize(("channels", "kernel", "group"), [(32, 1, 1), (19, 1, 1), (32, 3, 1), (19, 3, 19), (32, 3, 2)])
def test_residual_and_activation_are_an_epilogue(activate, channels, kernel, group):
    g = Graph()
    x = conv(g, image(g, sizes=(16, 20)), outputs=channels)
    y = conv(g, x, channels // group, channels, (kernel, kernel), group=group) + x
    y.channels = channels
    assert g.check(activate(g, y), also=other_size()).work == [CONV, CONV, "Transpose"]


def test_operands_of_each_sample_and_in_the_other_layout():
    g = Graph()
    y = conv(g, image(g)) * g.input((2, 16, 1, 1), dynamic=(0,))
    assert g.check(conv(g, y) + image(g)).work == [CONV, CONV, "Transpose"]


def squeeze_and_excite(g, x, pooled):
    return x * g.HardSigmoid(conv(g, pooled, kernel=(1, 1)))


def group_norm(g, x):
    ones, zeros = np.ones(4, "f4"), np.zeros(4, "f4")
    return g.Reshape(g.InstanceNormalization(x.reshape(0, 4, -1), ones, zeros), g.Shape(x)) * g.weight(16, 1, 1)


def norm_over_channels(g, x):
    centred = x - g.ReduceMean(x, [1])
    return centred / g.Sqrt(g.ReduceMean(g.Pow(centred, 2), [1]) + 1e-5)


BETWEEN = {
    "max pool": lambda g, x: g.MaxPool(x, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0], ceil_mode=1),
    "average pool": lambda g, x: g.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4),
    "nearest": lambda g, x: g.Resize(x, None, np.array([1, 1, 2, 3], "f4")),
    "linear": lambda g, x: g.Resize(x, None, None, [7, 5], axes=[3, 2], mode="linear"),
    "halves": lambda g, x: g.Concat(*reversed(g.Split(x, outputs=2, num_outputs=2, axis=1)), axis=-3),
    "slices": lambda g, x: g.Concat(g.Slice(x, [0, 8], [9, 16]), g.Slice(x, [7], [-99], [1], [-1]), axis=1),
    "global pool": lambda g, x: squeeze_and_excite(g, x, g.GlobalAveragePool(x)),
    "mean": lambda g, x: squeeze_and_excite(g, x, g.ReduceMean(x, [2, -1])),
    "any elementwise operator": lambda g, x: g.Mean(g.Selu(x), g.Softsign(x), g.Atan(x)),
    "softmax": lambda g, x: g.Softmax(x, axis=1),
    "instance norm": lambda g, x: g.InstanceNormalization(x + 30, g.weight(16), g.weight(16)),
    "group norm": lambda g, x: g.GroupNormalization(x, g.weight(16), g.weight(16), num_groups=4),
    "exported group norm": group_norm,
    "layer norm": norm_over_channels,
    "batch norm": lambda g, x: batch_norm(g, g.Relu(x)),
}


@pytest.mark.parametrize("between", BETWEEN)
def test_the_layout_holds_between_convolutions(between):
    g = Graph()
    plan = g.check(conv(g, BETWEEN[between](g, conv(g, image(g)))), also=other_size())
    assert plan.steps.count("Transpose") == 2, plan.text


def test_sequences_and_their_masks():
    g = Graph()
    x, mask = g.input((2, 16, 9), dynamic=(0, 2)), g.input((2, 1, 9), dynamic=(0, 2))
    y = g.LayerNormalization((conv(g, x, kernel=(3,)) * mask + x).transpose(0, 2, 1), g.weight(16))
    plan = g.check(conv(g, y.transpose(0, 2, 1) * mask, kernel=(5,)))
    assert plan.steps.count("Transpose") == 2, plan.text


@pytest.mark.parametrize(
    ("finish", "step"),
    [
        (lambda g, x: g.MaxPool(x, outputs=2, kernel_shape=[2, 2])[1], "MaxPool"),
        (lambda g, x: g.Resize(x, None, np.array([1, 1, 4, 4], "f4")), "Resize"),
        (lambda g, x: g.ReduceSum(x, [2], keepdims=0), "ReduceSum"),
        (lambda g, x: g.Softmax(x), "Softmax"),
        (lambda g, x: g.Relu(x.reshape(0, 8, -1)), "Relu"),
    ],
)
def test_the_layout_ends_before_what_needs_the_standard_one(finish, step):
    g = Graph()
    steps = g.check(finish(g, conv(g, image(g)))).steps
    assert "Transpose" in steps[steps.index(CONV) : steps.index(step)]


@pytest.mark.parametrize(("axis", "outputs", "joins"), [(1, 16, False), (1, 64, True), (2, 16, True)])
def test_a_convolution_that_shrinks_reads_the_parts_of_a_concat(axis, outputs, joins):
    g = Graph()
    x = conv(g, image(g))
    y = conv(g, g.Concat(x, g.Sigmoid(x), axis=axis), 32 if axis == 1 else 16, outputs, strides=[2, 2])
    plan = g.check(g.Relu(batch_norm(g, y, outputs)), also=other_size())
    assert plan.work == [CONV, "Sigmoid", "Concat" if joins else CONV, CONV, "Transpose"]


@pytest.mark.parametrize(
    ("taps", "dilation", "pads", "parts"),
    [(9, 1, [4, 4], 2), (11, 5, [25, 25], 2), (13, 1, [9, 6], 2), (11, 1, [10, 0], 1), (10, 1, [5, 5], 1)],
)
def test_long_kernels_are_split_in_two(taps, dilation, pads, parts):
    g = Graph()
    x = g.input((2, 32, 300), dynamic=(0, 2))
    y = g.Conv(x, g.weight(48, 32, taps) / np.float32(4), g.weight(48), pads=pads, dilations=[dilation])
    plan = g.check(g.Relu(y), also=[{x.name: g.feeds[x.name][..., :3]}])
    assert plan.work.count("ChannelsLastConv") == parts


@pytest.mark.parametrize(
    ("kernel", "pool", "moves"),
    [
        ((1, 1), {}, True),
        ((3, 3), {}, False),
        ((1, 1), {"pads": [1] * 4, "count_include_pad": 1}, False),
        ((1, 1), {"ceil_mode": 1}, False),
    ],
)
def test_an_average_moves_ahead_of_a_pointwise_convolution(kernel, pool, moves):
    g = Graph()
    y = g.AveragePool(conv(g, conv(g, image(g)), kernel=kernel), kernel_shape=[3, 3], strides=[2, 2], **pool)
    assert ("AveragePool" in g.check(y, also=other_size()).work[-3]) == moves


def test_an_average_that_overhangs_its_image_keeps_its_share_of_the_bias():
    g = Graph(opset=18)
    y = g.AveragePool(conv(g, image(g), kernel=(1, 1)), kernel_shape=[3, 3], strides=[2, 2], count_include_pad=1)
    g.check(y, also=other_size(sizes=(2, 2)))


@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool"])
def test_parts_are_pooled_before_they_are_joined(pool):
    g = Graph()
    x = conv(g, image(g))
    y = g.node(pool, g.Concat(g.Relu(x), conv(g, x), axis=1), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    assert g.check(y, also=other_size()).steps.count(f"ChannelsLast{pool}") == 2


@pytest.mark.parametrize("rectifies", [False, True])
@pytest.mark.parametrize("widths", [(32, 72), (16, 40)])
def test_a_batch_normalization_reads_the_parts_of_a_concat(widths, rectifies):
    g = Graph()
    x = image(g)
    terms = [g.weight(sum(widths)) for _ in range(3)]
    y = g.BatchNormalization(g.Concat(*(conv(g, x, outputs=n) for n in widths), axis=1), *terms, abs(terms[0]) + 1)
    assert "JoinedElementwise" in g.check(g.Relu(y) if rectifies else y, also=other_size()).steps


@pytest.mark.parametrize(
    "window",
    [
        {"kernel": (3, 3)},
        {"kernel": (5, 3), "strides": [2, 2], "pads": [0, 1, 3, 0]},
        {"kernel": (3, 2), "strides": [4, 1], "dilations": [2, 3], "pads": [9, 0, 0, 9]},
    ],
)
def test_an_expansion_hands_its_rows_to_the_depthwise_layer(window):
    g = Graph()
    wide = g.Clip(conv(g, image(g, 8), 8, 72, (1, 1)), 0.0, 6.0)
    y = g.HardSwish(conv(g, wide, 1, 72, group=72, **window)) * g.input((1, 72, 1, 1), dynamic=())
    large = [{"x0": random_array(shape)} for shape in ((3, 8, 101, 37), (1, 8, 230, 300))]
    plan = g.check(conv(g, y, 72, 8, (1, 1)), also=large, atol=1e-4)
    assert plan.steps.count("ExpandedDepthwiseConv") == plan.steps.count(CONV) == 1
    # Large images go in strips, and small ones whole.
    one, many = (open_session(g.model(y), threads=threads).run(None, g.feeds | large[0])[0] for threads in (1, 64))
    assert np.array_equal(one, many)


@pytest.mark.parametrize(("order", "sinks"), [([0, 2, 1, 3, 4], True), ([0, 2, 1, 4, 3], False)])
def test_a_channel_shuffle_keeps_the_channels_last(order, sinks):
    g = Graph()
    groups = g.Reshape(conv(g, g.input((2, 16, 6, 6), dynamic=(0,))), [-1, 2, 8, 6, 6])
    plan = g.check(conv(g, g.Reshape(g.Transpose(groups, perm=order), [-1, 16, 6, 6])))
    assert ("perm=[0, 1, 2, 4, 3]" in plan.text) == sinks


def test_a_fed_filter_of_few_channels_keeps_them_first():
    g = Graph()
    assert g.check(g.Conv(image(g, 1), g.input((2, 1, 3, 3), dynamic=(0,)))).work == ["Conv"]
