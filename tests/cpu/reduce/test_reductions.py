"""The Reduce operators, against float64 NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ortolan
from support.arrays import layouts, random_array, seeds, shapes, with_layout
from support.models import Op, assert_close

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

REDUCTIONS = {
    "ReduceSum": np.sum,
    "ReduceProd": np.prod,
    "ReduceMean": np.mean,
    "ReduceMin": lambda x, **how: np.min(x, initial=np.inf, **how),
    "ReduceMax": lambda x, **how: np.max(x, initial=-np.inf, **how),
    "ReduceL1": lambda x, **how: np.sum(abs(x), **how),
    "ReduceL2": lambda x, **how: np.sqrt(np.sum(x * x, **how)),
    "ReduceSumSquare": lambda x, **how: np.sum(x * x, **how),
    "ReduceLogSum": lambda x, **how: np.log(np.sum(x, **how)),
    "ReduceLogSumExp": lambda x, **how: np.log(np.sum(np.exp(x), **how)),
}


@pytest.mark.parametrize("name", REDUCTIONS)
@settings(max_examples=25)
@given(st.data(), shapes(), st.sampled_from(["float32", "float64"]), layouts, st.booleans(), seeds)
def test_any_axes(name, data, shape, dtype, layout, keepdims, seed):
    x = with_layout(random_array(shape, dtype, seed), layout)
    axes = [axis - data.draw(st.sampled_from([0, x.ndim])) for axis in range(x.ndim) if data.draw(st.booleans())]
    expected = REDUCTIONS[name](x.astype("f8"), axis=tuple(axes) or None, keepdims=keepdims).astype(dtype)
    assert_close(Op(name, keepdims=keepdims)(x, np.array(axes, "int64")), expected)
    assert_close(Op(name, opset=11, keepdims=keepdims, axes=axes or None)(x), expected)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_no_axes_still_applies_the_other_steps(name):
    x = random_array((3, 5))
    assert_close(Op(name, noop_with_empty_axes=1)(x), REDUCTIONS[name](x, axis=()))


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("dtype", ["int32", "int64", "uint32", "uint64", "float16"])
def test_other_types(name, dtype):
    x = random_array((2, 3, 5), "uint8").astype(dtype) + 1
    for axis in 1, 2:
        expected = REDUCTIONS[name](x.astype("f8"), axis=axis, keepdims=True).astype(dtype)
        assert_close(Op(name, opset=18)(x, (axis,)), expected, rtol=1e-3)


@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (0, 2), (0, 1, 2)])
@pytest.mark.parametrize("shape", [(3, 5, 9001), (3, 20011, 2), (600, 7, 33)])
def test_long_sums_are_accurate_on_any_number_of_threads(shape, axes):
    x = random_array(shape) + 1000
    expected = x.sum(axes, "f8", keepdims=True).astype("f4")
    assert_close(Op("ReduceSum")(x, axes), expected, rtol=1.2e-7)


def test_integers_wrap_but_their_mean_does_not():
    x = np.int32([2**31 - 1, 2**31 - 1, -5])
    assert_close(Op("ReduceSum")(x), np.int32([-7]))
    assert_close(Op("ReduceMean")(x), np.int32([(2**32 - 7) // 3]))
    assert_close(Op("ReduceL1")(np.int32([-3, 4])), np.int32([7]))
    assert_close(Op("ReduceSum")(np.int64([2**62, 1])), np.int64([2**62 + 1]))


@pytest.mark.parametrize(("dtype", "low", "high"), [(bool, False, True), ("int8", -128, 127), ("uint8", 0, 255)])
@pytest.mark.parametrize("length", [0, 2, 40])
def test_extrema_of_small_types(dtype, low, high, length):
    x = random_array((9, length), dtype)
    assert_close(Op("ReduceMax", keepdims=0)(x, (-1,)), x.max(-1, initial=low))
    assert_close(Op("ReduceMin", keepdims=0)(x, (-1,)), x.min(-1, initial=high))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_results_in_range_survive_terms_that_are_not(dtype):
    huge, tiny = np.finfo(dtype).max, np.finfo(dtype).tiny
    assert_close(Op("ReduceMean")(np.array([huge, huge], dtype)), np.array([huge], dtype))
    x = np.array([[3, 4]], dtype) * np.array([[huge / 8], [tiny], [0]], dtype)
    assert_close(Op("ReduceL2")(x, (1,)), x[:, 1:] * 1.25, atol=0)
    x = np.array([[-np.inf, -np.inf], [np.inf, 1], [1000, 1000], [-1000, -np.inf], [np.nan, 1]], dtype)
    expected = np.array([-np.inf, np.inf, 1000 + np.log(2), -1000, np.nan], dtype)
    assert_close(Op("ReduceLogSumExp", keepdims=0)(x, (1,)), expected)


def test_an_axis_out_of_range_is_an_error():
    with pytest.raises(ortolan.Error, match="axis 2"):
        Op("ReduceSum")(random_array((2, 3)), (2,))


def test_the_mean_of_nothing_is_zero():
    x = np.zeros((2, 3, 0), "f4")
    assert_close([Op("ReduceMean")(x, np.int64([2])), Op("GlobalAveragePool")(x)], [np.zeros((2, 3, 1), "f4")] * 2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("length", [5, 7, 13])
def test_extrema_of_many_short_rows(dtype, length):
    x = random_array((101, length), dtype)
    x[x > 2] = np.nan
    assert_close(Op("ReduceMax", keepdims=0)(x, (1,)), x.max(1), 0, 0)
    assert_close(Op("ReduceMin", keepdims=0)(x, (1,)), x.min(1), 0, 0)
