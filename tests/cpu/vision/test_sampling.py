"""GridSample, AffineGrid, the operators on regions, and NonMaxSuppression."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ortolan
from support.arrays import random_array, seeds
from support.models import Op, assert_close


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("mode", "rank"), [("nearest", 2), ("linear", 2), ("cubic", 2), ("nearest", 3), ("linear", 3)])
def test_grid_sample(mode, rank, padding_mode, align_corners):
    x, grid = random_array((2, 5, *[7, 4, 6][:rank])), 1.5 * random_array((2, *[25, 23, 2][:rank], rank), seed=1)
    op = Op("GridSample", opset=20, mode=mode, padding_mode=padding_mode, align_corners=align_corners)
    assert_close(op(x, grid), op.onnxruntime(x, grid), atol=2e-5)


@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_grid_sample_stays_in_the_image_whatever_the_grid(mode, padding_mode):
    grid = np.array([np.nan, 0, np.inf, -np.inf, 1e30, -1e30, 0, 0], "f4").reshape(1, 1, 4, 2)
    op = Op("GridSample", opset=16, mode=mode, padding_mode=padding_mode, align_corners=1)
    assert op(np.full((1, 1, 1, 3), 5, "i4"), grid)[0, 0, 0, 3] == 5


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("size", [[2, 1, 5, 4], [2, 3, 2, 4, 3]])
def test_affine_grid(size, align_corners):
    theta, op = random_array((2, len(size) - 2, len(size) - 1)), Op("AffineGrid", align_corners=align_corners)
    assert_close(op(theta, np.array(size)), op.reference(theta, np.array(size)))


def regions(count, seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(-6, 24, (count, 2))
    return np.hstack([corners, corners + random.uniform(0.1, 20, (count, 2))]).astype("f4"), random.integers(
        0, 2, count
    )


@given(st.sampled_from(["avg", "max"]), st.sampled_from([10, 16]), st.integers(0, 3), seeds)
def test_roi_align(mode, opset, sampling_ratio, seed):
    op = Op(
        "RoiAlign",
        opset=opset,
        mode=mode,
        sampling_ratio=sampling_ratio,
        output_height=3,
        output_width=2,
        spatial_scale=0.5,
    )
    inputs = random_array((2, 5, 12, 14), seed=seed), *regions(6, seed)
    assert_close(op(*inputs), op.onnxruntime(*inputs), atol=1e-5)


@pytest.mark.parametrize("corner", [1e30, np.inf, np.nan])
def test_a_huge_region_takes_no_longer(corner):
    y = Op("RoiAlign")(np.ones((1, 1, 4, 4), "f4"), np.array([[0, 0, corner, corner]], "f4"), np.array([0]))
    assert_close(y, np.zeros((1, 1, 1, 1), "f4"))


@given(seeds)
def test_max_roi_pool(seed):
    corners, samples = regions(6, seed)
    inputs = random_array((2, 3, 12, 14), seed=seed), np.column_stack([samples, corners]).astype("f4")
    op = Op("MaxRoiPool", opset=13, pooled_shape=[2, 3], spatial_scale=0.5)
    assert_close(op(*inputs), op.onnxruntime(*inputs))


@given(st.integers(0, 1), st.sampled_from([0, 3, 2**62]), st.sampled_from([0, 0.3, 1]), st.booleans(), seeds)
def test_non_max_suppression(center_point_box, most, overlap, filters, seed):
    boxes, scores = np.abs(random_array((2, 90, 4), seed=seed)), random_array((2, 3, 90), seed=seed).round(1)
    inputs = boxes, scores, np.array([most]), np.array([overlap], "f4"), np.zeros(1, "f4") if filters else None
    op = Op("NonMaxSuppression", opset=11, center_point_box=center_point_box)
    assert_close(op(*inputs), op.onnxruntime(*inputs))


IMAGE = np.ones((1, 1, 2, 2), "f4")
BOX = np.ones((1, 1, 4), "f4")


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        (Op("GridSample"), [IMAGE, np.ones((1, 2, 2, 3), "f4")], r"Give it shape \[1, 2, 2, 2\]"),
        (Op("AffineGrid"), [np.ones((1, 2, 3), "f4"), np.array([1, 1, -2, 2])], "not negative"),
        (Op("RoiAlign"), [IMAGE, BOX[0], np.array([1])], "region 0 names sample 1"),
        (Op("MaxRoiPool", pooled_shape=[1, 1]), [IMAGE, np.full((1, 5), -1, "f4")], "region 0 names sample -1"),
        (Op("NonMaxSuppression"), [BOX, BOX[..., :1], np.array(1), np.float32(2)], "overlap threshold .* is 2"),
    ],
)
def test_errors(op, inputs, message):
    with pytest.raises(ortolan.Error, match=message):
        op(*inputs)
