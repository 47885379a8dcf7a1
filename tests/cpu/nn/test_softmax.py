import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ortolan
from support.arrays import layouts, random_array, seeds, shapes, with_layout
from support.models import Op, assert_close

KINDS = ["Softmax", "LogSoftmax"]


def expected(kind, x, axes):
    with np.errstate(all="ignore"):
        shifted = x.astype("f8") - x.astype("f8").max(axes, keepdims=True, initial=-np.inf)
        logarithms = shifted - np.log(np.exp(shifted).sum(axes, keepdims=True))
        return (np.exp(logarithms) if kind == "Softmax" else logarithms).astype(x.dtype)


@pytest.mark.parametrize("kind", KINDS)
@given(shapes(min_rank=1), st.sampled_from(["f4", "f8", "f2"]), st.sampled_from([11, 13]), layouts, seeds, st.data())
def test_any_axis_in_both_meanings(kind, shape, dtype, opset, layout, seed, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    x = with_layout(random_array(shape, dtype, seed) * 5, layout)
    axes = axis if opset == 13 else tuple(range(axis % len(shape), len(shape)))
    assert_close(Op(kind, opset=opset, axis=axis)(x), expected(kind, x, axes), rtol=1e-3 if dtype == "f2" else 1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("shape", "axis"), [((3, 50001), 1), ((2, 19, 777), 1), ((1001, 5, 3), 1)])
def test_large_inputs(kind, shape, axis):
    x = random_array(shape) * 4 + 1e4
    assert_close(Op(kind, axis=axis)(x), expected(kind, x, axis), atol=1e-6 if kind == "LogSoftmax" else 0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("copies", [1, 11])
def test_special_values(kind, axis, copies):
    inf, lowest = np.inf, np.finfo("f4").min
    rows = np.array([[0, -inf, 1], [-inf] * 3, [0, np.nan, 1], [0, inf, 1], [lowest] * 3, [0, -200, lowest]], "f4")
    x = np.tile(rows if axis == 1 else rows.T, (copies, copies))
    assert_close(Op(kind, axis=axis)(x), expected(kind, x, axis))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("size", [2, 37])
def test_a_probability_near_one_keeps_its_logarithm(axis, size):
    y = Op("LogSoftmax", axis=axis)(30 * np.eye(size, dtype="f4"))
    assert_close(y.diagonal(), np.full(size, (1 - size) * np.exp(-30), "f4"), atol=0)


def test_an_axis_out_of_range_is_named():
    with pytest.raises(ortolan.Error, match="axis 2"):
        Op("Softmax", axis=2)(random_array((2, 3)))
