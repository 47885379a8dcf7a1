import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ortolan
from support.arrays import random_array, seeds
from support.models import Op, assert_close

COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def floats(*numbers):
    return np.array(numbers, "f4")


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@given(st.data(), st.sampled_from(COORDINATES), st.sampled_from(["float32", "float64"]), seeds)
def test_scales(mode, data, coordinates, dtype, seed):
    shape = data.draw(st.lists(st.sampled_from([4, 5, 13]), min_size=1, max_size=4))
    scales = floats(*(data.draw(st.sampled_from([1, 1, 0.25, 0.5, 1.5, 2])) for _ in shape))
    op = Op(
        "Resize",
        mode=mode,
        coordinate_transformation_mode=coordinates,
        nearest_mode=data.draw(st.sampled_from(ROUNDINGS)),
        antialias=data.draw(st.integers(0, int(mode != "nearest"))),
        exclude_outside=data.draw(st.integers(0, int(mode != "nearest"))),
    )
    x = random_array(shape, dtype, seed)
    assert_close(op(x, None, scales), op.reference(x, None, scales), atol=1e-5)


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
@pytest.mark.parametrize("axes", [[2, 3], [-1, 1]])
def test_sizes(policy, axes):
    x, sizes = random_array((2, 6, 7, 9)), np.array([11, 4])
    op = Op("Resize", mode="linear", axes=axes, keep_aspect_ratio_policy=policy)
    assert_close(op(x, None, None, sizes), op.reference(x, None, None, sizes))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_crop_and_resize(mode):
    inputs = random_array((2, 9, 7, 16)), floats(0, -0.3, 0.4, 0, 1, 0.8, 1.3, 1), None, np.array([2, 6, 8, 16])
    op = Op("Resize", mode=mode, coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=7.0)
    assert_close(op(*inputs), op.reference(*inputs), atol=1e-5)


def test_ties_are_exact():
    x = np.arange(14, dtype="f4")
    # Pixel 4 of 9 lies at exactly 6.5, which 4.5 / (9 / 14) - 0.5 misses in floating point.
    assert Op("Resize", nearest_mode="round_prefer_floor")(x, None, None, np.array([9]))[4] == 6
    assert Op("Resize", nearest_mode="round_prefer_ceil")(x, None, None, np.array([9]))[4] == 7


def test_scales_mean_what_they_were_rounded_from():
    op = Op("Resize", coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    assert_close(op(np.arange(9), None, floats(1 / 3)), np.array([0, 3, 6]))
    assert op(np.arange(10), None, floats(0.7)).shape == (7,)


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "int64", "complex128", "object"])
def test_nearest_moves_any_type(dtype):
    x = random_array((2, 3, 5), dtype)
    assert_close(Op("Resize")(x, None, floats(1, 3, 2)), x.repeat(3, 1).repeat(2, 2))


def test_integers_round_and_saturate_and_complex_numbers_keep_both_parts():
    op, x = Op("Resize", mode="cubic"), np.array([0, 255, 255, 0, 9], "u1")
    exact = op(x.astype("f8"), None, floats(2))
    assert_close(op(x, None, floats(2)), exact.round().clip(0, 255).astype("u1"))
    assert_close(op(x * (1 - 2j), None, floats(2)), exact * (1 - 2j))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_versions(mode):
    x, up = random_array((1, 2, 5, 6)), floats(1, 1, 2, 1.5)
    for op, inputs in [
        (Op("Upsample", opset=7, mode=mode, scales=up.tolist()), [x]),
        (Op("Upsample", opset=9, mode=mode), [x, up]),
        (Op("Resize", opset=10, mode=mode), [x, floats(1, 1, 0.6, 1.5)]),
        (Op("Resize", opset=11, mode=mode), [x, floats(), floats(), np.array([1, 2, 8, 3])]),
    ]:
        assert_close(op(*inputs), op.onnxruntime(*inputs))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([None, None, None], "neither 'scales' nor 'sizes'"),
        ([None, floats(2), np.array([4])], "both 'scales' and 'sizes'"),
        ([None, floats(np.nan)], "a scale is nan"),
        ([None, floats(1e30)], "would be resized to"),
        ([None, floats(1, 2)], r"Give it shape \[1\]"),
        ([None, None, np.array([-1])], "cannot be resized from 2 to -1"),
    ],
)
def test_errors(inputs, message):
    with pytest.raises(ortolan.Error, match=message):
        Op("Resize")(floats(1, 2), *inputs)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_a_small_map_grows_to_an_image(mode):
    x, scales = random_array((2, 3, 5, 7)), np.array([1, 1, 8, 4], "f4")
    op = Op("Resize", mode=mode)
    assert_close(op(x, None, scales), op.reference(x, None, scales), atol=1e-5)
