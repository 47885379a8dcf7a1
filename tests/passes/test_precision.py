"""The option `precision`: which layers are rounded, how far results move, and what stays as it is."""

import os
import platform
import re
import subprocess
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper

from support.arrays import random_array
from support.graphs import Graph, Plan
from support.low_bits import BlockWeights
from support.models import open_session
from support.transformers import additive_mask, encoder_layer

BOUNDS = {"high": 5e-4, "medium": 0.03}
EACH_LEVEL = pytest.mark.parametrize("level", BOUNDS)


def relative_error(got, expected):
    return np.linalg.norm(got.astype("f8") - expected) / np.linalg.norm(expected.astype("f8"))


def bits_of(session, *op_types):
    """Of each such step, its integers' width or else 0."""
    plan = Plan(session)
    lines = [line for step, line in zip(plan.steps, plan.lines, strict=True) if step in op_types]
    return [int(found[1]) if (found := re.search(r"integer_bits=(\d+)", line)) else 0 for line in lines]


def check(g, outputs, level):
    """Returns the session, once all outputs are within the level's bound."""
    model = g.model(*outputs)
    session = open_session(model, precision=level, threads=2)
    for got, expected in zip(session.run(None, g.feeds), open_session(model).run(None, g.feeds), strict=True):
        assert relative_error(got, expected) < BOUNDS[level]
    return session


def dense(g, x, depth=256, columns=256):
    return x @ g.weight(depth, columns) + g.weight(columns)


def gated(g):
    x = g.input((5, 7, 200))
    return dense(g, g.Sigmoid(dense(g, x, 200, 300)) * dense(g, x, 200, 300), 300, 129)


def half_weights(g):
    return g.Gemm(g.input((5, 256), (0,)), g.Cast(g.weight(256, 256).astype("f2"), to=TensorProto.FLOAT), transB=1)


def convolutions(g):
    x = g.Relu(g.Conv(g.input((5, 256, 9, 11), (0, 2, 3)), g.weight(256, 256, 1, 1), g.weight(256)))
    y = g.Conv(x, g.weight(272, 256, 3, 3), strides=[2, 1], pads=[1, 2, 1, 2], dilations=[1, 2])
    return g.Conv(y, g.weight(258, 272, 1, 1), strides=[2, 2])


def sequence_convolution(g):
    return g.Conv(g.input((5, 288, 33), (0, 2)), g.weight(256, 288, 5), strides=[2], pads=[9, 9])


def recurrent(g):
    x = g.input((5, 6, 128)).transpose(1, 0, 2)
    weights = (g.weight(2, 384, 128) / 8 for _ in range(2))
    return g.GRU(x, *weights, hidden_size=128, direction="bidirectional").transpose(2, 0, 1, 3)


def embedding(g):
    return dense(g, g.Gather(g.weight(4099, 256), g.input(np.arange(35).reshape(5, 7) * 120 - 9)))


def tied_embedding(g):
    table = g.Identity(g.weight(1000, 256))
    return dense(g, g.Gather(table, g.input(np.arange(35).reshape(5, 7) * 28))) @ table.transpose(1, 0)


def encoder(g):
    x, mask = g.input((5, 20, 256)), g.input(np.arange(20) < np.array([[20], [3], [11], [20], [1]]))
    return g.Gather(encoder_layer(g, x, additive_mask(g, mask), heads=4, size=64), np.int64(0), axis=1)


MODELS = [gated, half_weights, convolutions, sequence_convolution, recurrent, embedding, tied_embedding, encoder]
EACH_MODEL = pytest.mark.parametrize("build", MODELS)


@EACH_MODEL
@EACH_LEVEL
def test_keeps_the_bound_and_every_bit_of_a_sample(build, level):
    g = Graph()
    y = build(g)
    session = check(g, [y], level)
    (whole,) = session.run(None, g.feeds)
    alone = open_session(g.model(y), precision=level, threads=1)
    for sample in range(5):
        feeds = {name: value[sample : sample + 1] for name, value in g.feeds.items()}
        np.testing.assert_array_equal(alone.run(None, feeds)[0][0], whole[sample])


@pytest.mark.parametrize("build", [build for build in MODELS if build not in (recurrent, encoder)])
def test_medium_takes_8_bits_and_highest_none(build):
    g = Graph()
    model = g.model(build(g))
    products = ("Linear", "ChannelsLastConv", "PanelGather")
    assert set(bits_of(open_session(model, precision="medium"), *products)) == {8}
    assert 8 not in bits_of(open_session(model, precision="high"), *products)
    assert "integer_bits" not in open_session(model).explain()
    assert "integer_bits" not in open_session(model, precision="medium", optimize=False).explain()


@EACH_LEVEL
def test_a_nan_stays_in_its_window(level):
    g = Graph()
    session = open_session(g.model(sequence_convolution(g)), precision=level)
    clean = session.run(None, g.feeds)[0]
    g.feeds["x0"][2, 77, 20] = np.inf
    spoilt = session.run(None, g.feeds)[0]
    reached = np.zeros(clean.shape, bool)
    reached[2, :, 13:15] = True
    np.testing.assert_array_equal(~np.isfinite(spoilt), reached)
    np.testing.assert_array_equal(spoilt[~reached], clean[~reached])


@EACH_LEVEL
def test_features_of_wildly_different_scales(level):
    g = Graph()
    scales = np.resize(np.float32([1e-3, 1, 1e5]), 256)
    check(g, [g.input(random_array((9, 256)) * scales, (0,)) @ (g.weight(256, 256) / scales[:, None])], level)


def test_layers_that_would_gain_nothing_stay_in_float32():
    g = Graph()
    x = g.input((3, 256), (0,))
    outputs = [
        dense(g, dense(g, x, 256, 8), 8, 256),
        g.Conv(g.input((1, 64, 9, 9), (0,)), g.weight(64, 1, 3, 3), group=64),
    ]
    assert "integer_bits" not in open_session(g.model(*outputs), precision="medium").explain()


def test_the_product_that_is_ranked_stays_exact():
    g = Graph()
    label = g.ArgMax(g.Softmax(dense(g, g.Relu(dense(g, g.input((3, 256), (0,)))))), axis=-1)
    assert bits_of(open_session(g.model(label), precision="medium"), "Linear") == [8, 0]


def test_all_that_decides_a_shape_stays_exact():
    g = Graph()
    hidden = g.Relu(dense(g, g.input((300, 256), (0,))))
    durations = g.Ceil(g.Exp(dense(g, g.Relu(dense(g, hidden)))))
    frames = g.Range(np.int64(0), g.Cast(g.ReduceSum(durations, keepdims=0), to=TensorProto.INT64), np.int64(1))
    model = g.model(frames, dense(g, g.Tanh(hidden)))
    session = open_session(model, precision="medium")
    assert sorted(bits_of(session, "Linear")) == [0, 0, 0, 8]
    assert session.run(None, g.feeds)[0].shape == open_session(model).run(None, g.feeds)[0].shape


def body(nodes, inputs, outputs):
    untyped = helper.make_empty_tensor_value_info
    return helper.make_graph(nodes, "body", list(map(untyped, inputs)), list(map(untyped, outputs)))


def test_a_product_that_a_branch_ranks_stays_exact():
    g = Graph()
    scores = dense(g, g.Relu(dense(g, g.input((3, 256), (0,)))))
    branch = body([helper.make_node("ArgMax", [scores.name], ["label"])], [], ["label"])
    label = g.If(g.input(np.array(True), ()), then_branch=branch, else_branch=branch)
    assert bits_of(open_session(g.model(label), precision="medium"), "Linear") == [8, 0]


def test_a_recurrence_in_a_scan_keeps_the_bound():
    g = Graph()
    rotation = g.name_of(np.linalg.qr(random_array((256, 256)))[0].astype("f4"))
    nodes = [
        helper.make_node("MatMul", ["h", rotation], ["turned"]),
        helper.make_node("Add", ["turned", "u"], ["next"]),
    ]
    steps = g.input((200, 4, 256), (0,))
    check(g, [g.Scan(np.zeros((4, 256), "f4"), steps, num_scan_inputs=1, body=body(nodes, "hu", ["next"]))], "medium")


def test_a_weight_that_an_exact_layer_shares_is_not_rounded():
    g = Graph()
    weight = g.weight(256, 256) * g.Identity(np.float32(2))
    label = g.ArgMax(g.Relu(g.input((3, 256), (0,)) @ weight) @ weight, axis=-1)
    assert bits_of(open_session(g.model(label), precision="medium"), "Linear") == [0, 0]


def test_in_a_padded_encoder_only_the_first_values_keep_more_than_8_bits():
    g = Graph()
    rows = g.Gather(g.weight(4099, 256), g.input(np.arange(40).reshape(2, 20) * 100))
    mask = additive_mask(g, g.input(np.arange(20) < np.array([[20], [3]])))
    for _ in range(2):
        rows = encoder_layer(g, rows, mask, heads=4, size=64)
    session = check(g, [g.Gather(rows, np.int64(0), axis=1)], "medium")
    plan = Plan(session)
    assert "VisibleKeys" in plan.steps
    assert bits_of(session, "PanelGather") == [8]
    wide = [
        bits for bits, line in zip(bits_of(session, "Linear"), plan.of("Linear"), strict=True) if "[256, 256]" in line
    ]
    assert len(wide) > 4 and len([bits for bits in wide if bits != 8]) == 2


def test_a_table_of_masks_is_not_rounded():
    g = Graph()
    table = np.triu(np.full((1024, 1024), -np.inf, "f4"), 1)
    y = g.Softmax(g.input((2, 1024), (0,)) + g.Gather(table, g.input(np.array([3, 900]))))
    assert "integer_bits" not in check(g, [y], "medium").explain()


def test_high_leaves_alone_what_a_model_goes_on_to_round():
    g = Graph()
    hidden = dense(g, g.Relu(dense(g, g.input((3, 256), (0,)))))
    y = g.DequantizeLinear(*g.DynamicQuantizeLinear(hidden, outputs=3))
    assert bits_of(check(g, [y], "high"), "Linear") == [0, 0]
    assert bits_of(check(g, [y], "medium"), "Linear") == [8, 0]


@pytest.mark.parametrize(("width", "groups", "is_narrow"), [(96, 1, False), (256, 1, True), (160, 160, False)])
def test_narrow_pointwise_layers_keep_more_than_8_bits(width, groups, is_narrow):
    g = Graph()
    x = g.Relu(g.Conv(g.input((1, width, 6, 6), (0,)), g.weight(width, width // groups, 3, 3), group=groups))
    session = open_session(g.model(g.Conv(x, g.weight(512, width, 1, 1))), precision="medium")
    assert (bits_of(session, "ChannelsLastConv")[-1] == 8) == is_narrow


@pytest.mark.linux
@pytest.mark.skipif(platform.machine() != "x86_64", reason="SSE4 stands for a CPU without a dot product")
@pytest.mark.parametrize(("width", "bits"), [(192, 16), (256, 8)])
def test_without_a_dot_product_only_wide_convolutions_take_8_bits(width, bits, tmp_path):
    g = Graph()
    path = tmp_path / "model.onnx"
    path.write_bytes(g.model(g.Conv(g.input((1, width, 6, 6)), g.weight(512, width, 1, 1))).SerializeToString())
    command = [sys.executable, "-m", "ortolan", "inspect", path, "--plan"]
    environment = os.environ | {"ORTOLAN_MAX_TARGET": "sse4", "ORTOLAN_PRECISION": "medium"}
    assert f"integer_bits={bits}" in subprocess.check_output(command, env=environment, text=True)


def test_narrow_pointwise_layers_of_a_separable_network_stay_in_float32_at_high():
    g = Graph()
    x = g.Relu(g.Conv(g.input((1, 80, 6, 6), (0,)), g.weight(80, 1, 3, 3), group=80))
    session = open_session(g.model(g.Conv(x, g.weight(512, 80, 1, 1))), precision="high")
    assert bits_of(session, "ChannelsLastConv") == [0, 0]


@pytest.mark.parametrize("has_residuals", [False, True])
def test_layers_with_a_long_way_to_the_output_are_a_level_more_exact(has_residuals):
    g = Graph()
    x = g.input((5, 256))
    for _ in range(9):
        x = g.Relu(dense(g, x)) + (x if has_residuals else 0.1)
    bits = bits_of(check(g, [x], "medium"), "Linear")
    assert [each == 8 for each in bits] == [has_residuals] * 2 + [True] * 7


def test_an_early_output_does_not_shorten_the_way_to_a_late_one():
    g = Graph()
    values = [g.input((5, 256))]
    for _ in range(9):
        values.append(g.Relu(dense(g, values[-1])))
    session = open_session(g.model(values[2], values[-1]), precision="medium")
    assert np.array_equal(session.run(None, g.feeds)[1], session.run([session.get_outputs()[1].name], g.feeds)[0])


def test_the_pointwise_layers_of_a_conformer_keep_more_than_8_bits():
    g = Graph()
    x = g.Conv(g.input((1, 256, 50)), g.weight(256, 256, 1))
    x = g.Conv(g.Conv(x, g.weight(256, 1, 15), group=256), g.weight(256, 256, 1))
    assert 8 not in bits_of(check(g, [x], "medium"), "ChannelsLastConv")


def test_the_rows_of_low_bit_weights_are_rounded_at_medium_alone():
    g = Graph()
    weights = BlockWeights(256, 64)
    y = g.MatMulNBits(g.input((3, 256), (0,)), *weights.inputs, **weights.attributes, domain="com.microsoft")
    assert "accuracy_level=4" in check(g, [y], "medium").explain()
    assert "accuracy_level=4" not in check(g, [y], "high").explain()


@pytest.mark.parametrize("zero_point", [None, 3])
def test_a_huge_feature_with_faint_low_bit_weights_spares_its_block(zero_point):
    g, codes, x = Graph(), random_array((256, 64), "i1"), random_array((3, 256))
    codes[::32], x[:, ::32] = zero_point or 0, 1e3
    zeros = None if zero_point is None else np.full((8, 64), zero_point, "i1")
    weight = g.DequantizeLinear(codes, random_array((8, 64)), zeros, axis=0, block_size=32)
    check(g, [g.input(x, (0,)) @ weight], "medium")


@EACH_LEVEL
def test_later_plans_other_sessions_and_the_cache_give_the_same_bits(level, tmp_path):
    g = Graph()
    x = g.input((4, 256), (0,))
    model = g.model(dense(g, x), dense(g, x), tied_embedding(g))
    session = open_session(model, precision=level)
    expected = session.run(None, g.feeds)
    for output, whole in zip(session.get_outputs(), expected, strict=True):
        np.testing.assert_array_equal(session.run([output.name], g.feeds)[0], whole)
    exact = open_session(model).run(None, g.feeds)
    for _ in range(2):
        for precision, want in ((level, expected), ("highest", exact)):
            cached = open_session(model, precision=precision, cache_dir=str(tmp_path))
            np.testing.assert_equal(cached.run(None, g.feeds), want)
