import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ortolan
from support.arrays import layouts, random_array, shapes, with_layout
from support.models import Op, assert_close


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@given(st.data(), shapes(1, 3, st.sampled_from([1, 2, 3, 9])), st.sampled_from(["float32", "int8", "float64"]), layouts)
def test_crops_and_then_pads_as_wide_as_asked(mode, data, shape, dtype, layout):
    pads = np.array([[data.draw(st.integers(-((size - 1) // 2), 20)) for _ in range(2)] for size in shape])
    x = with_layout(random_array(shape, dtype), layout)
    kept = x[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in pads)]
    assert_close(Op("Pad", mode=mode)(x, pads.T.ravel()), np.pad(kept, pads.clip(0), mode), 0, 0)


@pytest.mark.parametrize(
    "x, pads, expected",
    [([1, 2], [1, -1], [7, 1]), ([1, 2], [-3, 2], [7]), ([1, 2], [4, -3], [7, 7, 7]), ([], [1, 1], [7, 7]), (5, [], 5)],
)
def test_constant(x, pads, expected):
    assert Op("Pad")(np.int64(x), np.int64(pads), 7).tolist() == expected


def test_axes_strings_and_old_opsets():
    x = np.array([["a"], ["b"]], object)
    assert Op("Pad")(x, np.array([1, 0]), None, np.int32([-1])).tolist() == [["", "a"], ["", "b"]]
    assert_close(Op("Pad", opset=7, pads=[1, 0], value=1.5)(np.float16([3])), np.float16([1.5, 3]))


@given(shapes(2, 2), shapes(2, 2))
def test_center_crop_pad(shape, target):
    op, x = Op("CenterCropPad", axes=[-1, 0]), random_array(shape)
    assert_close(op(x, np.array(target)), op.reference(x, np.array(target)))


@pytest.mark.parametrize(
    "mode, pads, message",
    [
        ("constant", [1], "1 pads for 1 axes"),
        ("constant", [-2, -1], "crop more"),
        ("constant", [2**63 - 1, 1], "overflow"),
        ("edge", [-2, 1], "no elements to repeat"),
        ("mirror", [0, 0], "constant, reflect, edge, wrap"),
    ],
)
def test_errors(mode, pads, message):
    with pytest.raises(ortolan.Error, match=message):
        Op("Pad", mode=mode)(random_array(2), np.array(pads))
