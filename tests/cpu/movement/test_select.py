"""The operators whose output size depends on their input's elements."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ortolan
from support.arrays import layouts, random_array, seeds, shapes, with_layout
from support.models import Op, assert_close


@given(shapes(1), st.sampled_from(["bool", "int8", "int64", "float16", "complex64", "object"]), layouts, seeds)
def test_nonzero(shape, dtype, layout, seed):
    x = with_layout(random_array(shape, dtype, seed), layout)
    assert_close(Op("NonZero")(x), np.array(np.nonzero(x), np.int64))


def test_nonzero_of_special_values():
    assert Op("NonZero")(np.float32([0, -0.0, np.nan, 1e-45])).tolist() == [[2, 3]]
    assert Op("NonZero")(np.float32(3)).shape == (0, 1)


@given(shapes(1), st.sampled_from([None, 0, -1]), st.integers(0, 2), layouts, seeds)
def test_compress(shape, axis, missing, layout, seed):
    x = with_layout(random_array(shape), layout)
    flags = with_layout(random_array(max((x.size if axis is None else shape[axis]) - missing, 0), bool, seed), layout)
    assert_close(Op("Compress", axis=axis)(x, flags), np.compress(flags, x, axis))


def test_compress_beyond_the_axis():
    assert Op("Compress")(np.arange(1), np.array([True, False])).tolist() == [0]
    with pytest.raises(ortolan.InvalidArgument, match="selects position 1 of 'x0', which has only 1"):
        Op("Compress")(np.arange(1), np.array([False, True]))


@given(
    shapes(1, 3, st.sampled_from([1, 2, 17])),
    st.sampled_from(["int8", "uint64", "float16", "float64", "bool", "complex64"]),
    st.sampled_from([None, 0, -1]),
    st.booleans(),
)
def test_unique(shape, dtype, axis, is_sorted):
    x = (random_array(shape, "int8") // 5).astype(dtype)
    op = Op("Unique", outputs=4, axis=axis, sorted=is_sorted)
    assert_close(op(x), op.reference(x))


@pytest.mark.parametrize(
    "x, expected, counts",
    [
        (np.float32([np.nan, 0, -np.inf, -0.0, -np.nan]), [-np.inf, 0, np.nan], [1, 2, 2]),
        (np.array(["ż", "b", "", "b"], object), ["", "b", "ż"], [1, 2, 1]),
        (np.int32([]), [], []),
    ],
)
def test_unique_special_elements(x, expected, counts):
    assert_close(Op("Unique", outputs=4)(x)[::3], [np.array(expected, x.dtype), np.int64(counts)])
