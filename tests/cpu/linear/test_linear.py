"""Linear, which only the passes may write."""

import pytest

from support.graphs import Graph

# One tile of rows, a few, and several patches; widths that end inside a panel; more than one block of depth.
SIZES = pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 40, 150), (7, 1100, 21), (70, 33, 300)])


@SIZES
@pytest.mark.parametrize("operator", ["Add", "Mul"])
@pytest.mark.parametrize("varies", ["", "c", "r", "b", "rc", "bc", "br", "brc"])
def test_an_operand_may_broadcast_along_any_axes(rows, depth, columns, operator, varies):
    g = Graph()
    shape = tuple(size if axis in varies else 1 for axis, size in zip("brc", (2, rows, columns), strict=True))
    product = g.input((2, rows, depth), dynamic=()) @ g.weight(depth, columns) + g.weight(columns)
    assert g.check(g.node(operator, product, g.input(shape, dynamic=()))).work == ["Linear"]


@SIZES
@pytest.mark.parametrize("order", [(1, 0, 2), (0, 2, 1)])
def test_inputs_and_operands_may_be_strided(rows, depth, columns, order):
    g = Graph()

    def strided(*shape):
        return g.Transpose(g.input(tuple(shape[axis] for axis in order), dynamic=()), perm=order)

    y = g.Relu(strided(2, rows, depth) @ g.weight(depth, columns) + strided(2, rows, columns))
    assert g.check(y).work == ["Linear"]


@SIZES
def test_merged_products_may_differ_in_width_bias_and_precision(rows, depth, columns):
    g = Graph()
    x = g.input((rows, depth))
    narrow = g.weight(depth, 17).astype("float16").astype("float32")
    outputs = x @ g.weight(depth, columns) + g.weight(columns), x @ narrow, x @ g.weight(depth, 64) + g.weight(64)
    assert g.check(*outputs).linears == [("float", 3)]
