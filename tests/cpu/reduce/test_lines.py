"""The operators that work along one axis: ArgMax, ArgMin, Hardmax, TopK and the cumulative ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ortolan
from support.arrays import layouts, random_array, seeds, shapes, with_layout
from support.models import Op, assert_close

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@st.composite
def array_and_axis(draw, dtypes):
    shape = draw(shapes(1, 3, st.sampled_from([1, 2, 3, 9, 33, 70])))
    x = random_array(shape, draw(st.sampled_from(dtypes)), draw(seeds))
    return with_layout(x, draw(layouts)), draw(st.integers(-len(shape), len(shape) - 1))


@settings(max_examples=60)
@given(array_and_axis(["float32", "float64", "float16", "int8", "uint16", "int64"]), st.booleans(), st.booleans())
def test_arg_extrema(case, keepdims, last):
    x, axis = case
    for name, function in [("ArgMax", np.argmax), ("ArgMin", np.argmin)]:
        found = function(np.flip(x, axis) if last else x, axis, keepdims=keepdims)
        expected = x.shape[axis] - 1 - found if last else found
        assert_close(Op(name, axis=axis, keepdims=keepdims, select_last_index=last)(x), expected)


@pytest.mark.parametrize("axis", [0, 1])
def test_nan_is_the_extremum(axis):
    x = random_array((300, 301))
    x[x > 2.5] = np.nan
    assert_close(Op("ArgMax", axis=axis, keepdims=0)(x), x.argmax(axis))
    assert_close(Op("ArgMin", axis=axis, keepdims=0)(x), x.argmin(axis))


def test_arg_max_needs_an_element():
    assert Op("ArgMax", axis=1)(random_array((0, 3))).shape == (0, 1)
    with pytest.raises(ortolan.Error, match=r"shape \[0, 3\], so axis 0 has no element"):
        Op("ArgMax")(random_array((0, 3)))


def test_hardmax_flattens_before_opset_13():
    x = random_array((2, 3, 5))
    assert_close(Op("Hardmax", axis=1)(x), (x == x.max(1, keepdims=True)).astype("f4"))
    assert_close(Op("Hardmax", opset=11)(x), (x == x.max((1, 2), keepdims=True)).astype("f4"))
    assert_close(Op("Hardmax")(np.float32([1, 2, 2])), np.float32([0, 1, 0]))


def top_k(x, k, axis, largest):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(np.arange(k), axis)
    return [np.take_along_axis(x, order, axis), order]


@settings(max_examples=80)
@given(array_and_axis(["float32", "float64", "float16", "int8", "uint64", "int64"]), st.booleans(), st.data())
def test_top_k(case, largest, data):
    x, axis = case
    k = data.draw(st.integers(0, x.shape[axis]))
    assert_close(Op("TopK", outputs=2, axis=axis, largest=largest)(x, (k,)), top_k(x, k, axis, largest), 0, 0)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("k", [1, 50])
def test_top_k_of_long_lines_with_ties_and_nan(largest, k):
    x = np.round(random_array((4, 9001)))
    x[0].sort()
    x[1, ::500] = np.nan
    x[2, :-3] = np.nan
    x[3] *= 0
    assert_close(Op("TopK", outputs=2, largest=largest)(x, (k,)), top_k(x, k, -1, largest), 0, 0)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("shape", [(500, 6, 1), (5000, 5, 3), (40, 200, 20)])
def test_the_best_of_many_short_or_narrow_lines(largest, shape):
    x = np.round(random_array(shape))
    x[x > 1] = np.nan
    assert_close(Op("TopK", outputs=2, axis=1, largest=largest)(x, (1,)), top_k(x, 1, 1, largest), 0, 0)
    assert_close(Op("ArgMax" if largest else "ArgMin", axis=1, keepdims=0)(x), (x.argmax if largest else x.argmin)(1))


def test_top_k_with_an_attribute():
    x = random_array((3, 9))
    assert_close(Op("TopK", opset=9, outputs=2, k=2)(x), top_k(x, 2, -1, True))


@pytest.mark.parametrize("k", [-1, 4])
def test_k_out_of_range_is_an_error(k):
    with pytest.raises(ortolan.Error, match=f"k is {k}, but axis 0 of 'x0' has 3 elements"):
        Op("TopK", outputs=2)(random_array(3), (k,))


@settings(max_examples=60)
@given(array_and_axis(["float32", "float64", "int32", "uint64"]), st.booleans(), st.booleans())
def test_cumulative_sums_and_products(case, exclusive, reverse):
    x, axis = case
    for name, function in [("CumSum", np.cumulative_sum), ("CumProd", np.cumulative_prod)]:
        wide = "f8" if x.dtype.kind == "f" else x.dtype
        totals = function(np.flip(x, axis) if reverse else x, axis=axis, dtype=wide, include_initial=True)
        totals = np.delete(totals, -1 if exclusive else 0, axis).astype(x.dtype)
        got = Op(name, exclusive=exclusive, reverse=reverse)(x, np.int32(axis))
        assert_close(got, np.flip(totals, axis) if reverse else totals)


@pytest.mark.parametrize("axis", [0, 1])
def test_log_cum_sum_exp(axis):
    x = 300 * random_array((40, 600))
    x[:3, :3] = -np.inf
    x[5, 5:7], x[7, 8] = np.inf, np.nan
    assert_close(Op("LogCumSumExp", axis=axis)(x), np.logaddexp.accumulate(x.astype("f8"), axis).astype("f4"))
