"""What follows from constants is computed once, or else only as far as a call reads it."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from support.arrays import random_array
from support.graphs import Graph, Plan
from support.models import open_session

FLOAT = TensorProto.FLOAT
IDS = np.array([[0, 7, -1], [2999, 7, 1234]])


def triangle(g, size, diagonal=1, **attributes):
    lowest = g.ConstantOfShape([size, size], value=numpy_helper.from_array(np.array([-1e9], "f4")))
    return g.Trilu(lowest, np.int64(diagonal), **attributes)


def sines(g, length):
    return g.Sin(g.Unsqueeze(g.Range(0, length, 1), [1]) * (g.weight(256) / 100))


def test_a_mask_and_a_table_of_positions_are_computed_once():
    g = Graph()
    x = g.input((16, 16))
    assert g.check(x + g.Slice(triangle(g, 1024), [0, 0], g.Shape(x))).work == ["Add"]
    g = Graph()
    assert g.check(g.Gather(sines(g, 3000), g.input(IDS))).work == ["Gather"]


@pytest.mark.parametrize(("upper", "diagonal"), [(1, 1), (0, 0), (0, -3)])
def test_a_mask_beyond_the_budget_is_computed_where_it_is_read(upper, diagonal):
    g = Graph()
    x = g.input((5, 9))
    starts = g.vector(x.size(1) - x.size(0), 0)
    model = g.model(x + g.Slice(triangle(g, 100_000, diagonal, upper=upper), starts, g.vector(x.size(1), x.size(1))))
    (y,) = open_session(model, memory_limit=1 << 24).run(None, g.feeds)
    mask = (np.triu if upper else np.tril)(np.full((9, 9), -1e9, "f4"), diagonal)
    np.testing.assert_array_equal(y, g.feeds["x0"] + mask[4:])


def test_a_table_beyond_the_budget_is_computed_where_it_is_read():
    g = Graph()
    assert g.check(g.Gather(sines(g, 40_000), g.input(IDS))).of("Gather")[0].count("float[40000, 1]") == 1


@pytest.mark.parametrize("scales", [None, (), (256,), (1, 256), (3000, 1)])
@pytest.mark.parametrize("dtype", ["int8", "float16"])
def test_a_narrow_embedding_table_is_widened_after_the_gather(dtype, scales):
    g = Graph()
    table = g.Cast(random_array((3000, 256), dtype), to=FLOAT)
    plan = g.check(g.Gather(table if scales is None else table * random_array(scales), g.input(IDS)))
    assert f"{dtype}[3000, 256]" in plan.of("Gather")[0]
    assert "float[3000, 256]" not in plan.text


def test_a_table_in_blocks_is_dequantized_after_the_gather():
    g = Graph()
    stored = random_array((3000, 256), "uint8"), random_array((3000, 8)), random_array((3000, 8), "uint8", seed=1)
    plan = g.check(g.Gather(g.DequantizeLinear(*stored, axis=1, block_size=32), g.input(IDS)))
    assert plan.work == ["Gather"] * 3 + ["DequantizeLinear"]


def test_a_low_rank_update_joins_its_weight():
    g = Graph()
    weight = g.weight(1024, 512) + g.MatMul(g.weight(1024, 8), g.weight(8, 512)) * 2
    assert g.check(g.input((3, 1024), dynamic=(0,)) @ weight).work == ["Linear"]


def test_weights_that_no_layer_takes_as_they_are_stored_are_widened_once():
    g = Graph()
    w, r = (g.Cast((g.weight(1, 2048, 512) / 20).astype("f2"), to=FLOAT) for _ in range(2))
    assert g.check(g.LSTM(g.input((2, 1, 512)), w, r, hidden_size=512)).work == ["LSTM"]
    g = Graph()
    weight = g.DequantizeLinear(random_array((16, 16, 4, 4), "int8"), 0.001)
    assert "DequantizeLinear" not in g.check(g.ConvTranspose(g.input((1, 16, 5, 5), dynamic=(0,)), weight)).steps


def test_random_numbers_are_drawn_in_each_call():
    g = Graph()
    noise = g.RandomUniformLike(g.Expand(1, [3000, 2048])) * 2
    session = open_session(g.model(g.Gather(noise, g.input(IDS))))
    first, second = (session.run(None, g.feeds)[0] for _ in range(2))
    assert "RandomUniformLike" in Plan(session).steps
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(first[0, 1], first[1, 1])
