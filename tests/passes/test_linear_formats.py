"""Every rule that improves a Linear serves every format of its weight."""

import numpy as np
import pytest

from support.graphs import LOWEST, Graph, Plan
from support.low_bits import BlockWeights
from support.models import open_session
from support.quantized import random_bytes, random_scales
from support.transformers import additive_mask, encoder_layer


def codes(g, depth, columns):
    return random_bytes((depth, columns), "i1", len(g.nodes), spread=40), random_scales(columns, 0.02 / depth**0.5)


def requantized(g, x, scale=0.04):
    return g.DequantizeLinear(g.QuantizeLinear(x, scale, np.uint8(120)), scale, np.uint8(120))


def floats(g, x, depth, columns):
    return x @ g.weight(depth, columns)


def low_bit(g, x, depth, columns):
    weights = BlockWeights(depth, columns, seed=len(g.nodes))
    return g.MatMulNBits(x, *weights.inputs, accuracy_level=4, **weights.attributes, domain="com.microsoft")


def weight_only(g, x, depth, columns):
    return x @ g.DequantizeLinear(*codes(g, depth, columns))


def static(g, x, depth, columns):
    return weight_only(g, requantized(g, x), depth, columns)


def dynamic(g, x, depth, columns):
    (quantized, scale, zero), (weight, scales) = g.DynamicQuantizeLinear(x, outputs=3), codes(g, depth, columns)
    return g.Cast(g.MatMulInteger(quantized, weight, zero), to=1) * (scale * scales)


FORMATS = {floats: "float", low_bit: "blocks", weight_only: "blocks", static: "int8", dynamic: "int8"}
EACH_FORMAT = pytest.mark.parametrize("product", FORMATS)
FEW_AND_MANY_ROWS = pytest.mark.parametrize("rows", [1, 3, 230])


@EACH_FORMAT
@FEW_AND_MANY_ROWS
def test_siblings_merge_with_their_biases(product, rows):
    g = Graph()
    x = g.input((1, rows, 64))
    outputs = [product(g, x, 64, columns) + g.weight(columns) for columns in (400, 7, 64)]
    plan = g.check(*outputs, product(g, x, 64, 33), product(g, x, 64, 16))
    assert plan.linears == [(FORMATS[product], 4), (FORMATS[product], 1)]
    assert "Add" not in plan.steps


@EACH_FORMAT
@FEW_AND_MANY_ROWS
def test_a_gate_merges_with_its_projection(product, rows):
    g = Graph()
    x = g.input((1, rows, 64))
    gate, up = product(g, x, 64, 533) + g.weight(533), product(g, x, 64, 533)
    plan = g.check(gate * g.Sigmoid(gate) * up)
    assert plan.linears == [(FORMATS[product], 2)]
    assert plan.work[-1] == "Linear"


@EACH_FORMAT
def test_a_gate_stays_apart_from_a_projection_that_it_broadcasts(product):
    g = Graph()
    x = g.input((5, 64))
    assert g.check(g.Tanh(product(g, x, 64, 40)) * product(g, x, 64, 1)).linears == [(FORMATS[product], 1)] * 2


def test_siblings_of_bytes_keep_their_own_quantization():
    g = Graph()
    x = g.input((5, 64))
    outputs = [requantized(g, static(g, x, 64, 40), scale) for scale in (0.02, 0.03)]
    assert g.check(*outputs, static(g, x, 64, 9), atol=0.031).linears == [("int8", 3)]


def test_bytes_with_another_zero_point_are_no_siblings():
    g = Graph()
    x = g.input(random_bytes((5, 64), "u1"))
    outputs = [weight_only(g, g.DequantizeLinear(x, 0.02, np.uint8(zero)), 64, 40) for zero in (120, 90)]
    assert g.check(*outputs).linears == [("int8", 1)] * 2


@pytest.mark.parametrize("product", [floats, low_bit, weight_only, static])
def test_flattening_cancels(product):
    g = Graph()
    x = g.input((2, 5, 64))
    flat = (requantized(g, x) if product is static else x).reshape(-1, 64)
    y = (weight_only if product is static else product)(g, flat, 64, 40) + g.weight(40)
    plan = g.check(g.Relu(y.reshape(x.size(0), x.size(1), 40)))
    assert [step for step in plan.steps if step != "QuantizeLinear"] == ["Linear"]


@EACH_FORMAT
def test_only_the_selected_rows_are_multiplied(product):
    g = Graph()
    x = g.input((3, 20, 64))
    y = product(g, g.Tanh(product(g, x, 64, 32)), 32, 64) + x
    (whole,) = open_session(g.model(y)).run(None, g.feeds)
    session = open_session(g.model(g.Gather(y, np.int64(4), axis=1)))
    assert np.array_equal(session.run(None, g.feeds)[0], whole[:, 4])
    # The range of a DynamicQuantizeLinear depends on all rows.
    selected = ["[x0[0], 1, " in line for line in Plan(session).of("Linear")]
    assert selected == [product is not dynamic, True]


def encode(product, fill=LOWEST):
    """The plan of the sum of two layers' live rows."""
    g = Graph()
    x, mask = g.input((3, 6, 16)), g.input(np.array([[1] * 6, [1, 1, 1, 0, 0, 0], [0, 1, 0, 0, 1, 0]]))
    for _ in range(2):
        x = encoder_layer(g, x, additive_mask(g, mask, fill), product=product)
    return g.check(g.ReduceSum(x * g.Cast(g.Unsqueeze(mask, [2]), to=1), [1]), atol=1e-4)


@EACH_FORMAT
def test_padded_rows_are_skipped_unless_they_set_a_range(product):
    packed = ["[1, n" in line.split("->")[1] for line in encode(product).of("Linear")]
    assert packed == [product is not dynamic] * 8


def test_quantized_queries_and_keys_bound_their_scores():
    assert "PackRows" in encode(lambda g, *rest: requantized(g, static(g, *rest)), fill=-10000).steps
