"""ConstantOfShape, Range, EyeLike and OneHot."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import numpy_helper

import ortolan
from support.arrays import random_array, shapes
from support.models import Op, assert_close, element_type

types = st.sampled_from(["float32", "bool", "int64", "float16", "uint8"])
MAX, MIN = 2**63 - 1, -(2**63)


@given(shapes(), types)
def test_constant_of_shape(shape, dtype):
    value = np.array([3], dtype)
    assert_close(Op("ConstantOfShape", value=numpy_helper.from_array(value))(np.int64(shape)), np.full(shape, value[0]))
    assert_close(Op("ConstantOfShape")(np.int64(shape)), np.zeros(shape, "float32"))


@given(st.integers(-20, 20), st.integers(-20, 20), st.sampled_from([1, 3, -1, -7]), st.sampled_from(["i2", "i4", "i8"]))
def test_integer_range(start, limit, delta, dtype):
    assert_close(Op("Range")(*np.array([start, limit, delta], dtype)), np.arange(start, limit, delta, dtype))


def test_range_across_all_of_int64():
    assert Op("Range")(MIN, MAX, MAX).tolist() == [MIN, -1, MAX - 1]


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", ml_dtypes.bfloat16])
def test_float_range_does_not_drift(dtype):
    bounds = np.array([1, 4096, 0.3]).astype(dtype)
    assert_close(Op("Range")(*bounds), np.arange(*bounds.astype("f8")).astype(dtype), rtol=1e-11)


@given(shapes(2, 2), st.integers(-9, 9) | st.sampled_from([MAX, MIN]), types)
def test_eye_like(shape, k, dtype):
    expected = np.eye(*shape, max(min(k, 99), -99), dtype)
    assert_close(Op("EyeLike", k=k, dtype=element_type(dtype))(random_array(shape)), expected)


@given(shapes(0, 2), st.sampled_from([0, -1]), st.sampled_from(["int64", "float16", "int8"]), st.sampled_from("fO?"))
def test_one_hot(shape, axis, index_type, dtype):
    op = Op("OneHot", axis=axis)
    values = np.array(["off", "on"] if dtype == "O" else [0, 2], dtype)
    inputs = random_array(shape, "int8").astype(index_type), np.array(6, index_type), values
    assert_close(op(*inputs), op.reference(*inputs))


@pytest.mark.parametrize(
    "op, inputs, message",
    [
        (Op("ConstantOfShape"), [np.array([2, -1])], r"\[2, -1\], which has a negative size"),
        (Op("ConstantOfShape"), [np.array([2**40, 2**40])], "overflow"),
        (Op("ConstantOfShape", value=numpy_helper.from_array(np.ones(2))), [np.array([1])], "one element"),
        (Op("Range"), [0, 1, 0], "steps of 0"),
        (Op("Range"), [MIN, MAX, 1], "too long"),
        (Op("Range"), [0.0, np.inf, 1.0], "finite bounds"),
        (Op("Range"), [np.zeros(2), 1.0, 1.0], "one element"),
        (Op("EyeLike"), [np.zeros(2)], "2 axes"),
        (Op("OneHot"), [0, -1, np.zeros(2)], "depth is -1"),
        (Op("OneHot"), [0, 1, np.zeros(3)], r"shape \[2\]"),
    ],
)
def test_errors(op, inputs, message):
    with pytest.raises(ortolan.Error, match=message):
        op(*inputs)
