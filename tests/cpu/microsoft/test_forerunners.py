"""The operators that differ little from a standard one, against ONNX Runtime."""

import numpy as np
import pytest

from support.microsoft import check, floats, microsoft, refuses
from support.models import assert_close, make_model, run_ortolan

X = floats(2, 3, 4, 5)


@pytest.mark.parametrize("axis", [0, 2, 4, -1, [-5]])
def test_expand_dims(axis):
    check("ExpandDims", X, np.int32(axis))


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_gather_nd(dtype):
    check("GatherND", X, np.array([[[0, 2]], [[1, -1]]], dtype))
    check("GatherND", np.array([["a", "b"], ["c", "d"]], object), np.array([[1, 0]], dtype))


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize(("padding", "aligned"), [("zeros", 0), ("border", 1), ("reflection", 0)])
def test_grid_sample(mode, padding, aligned):
    check("GridSample", X, floats(2, 3, 6, 2), mode=mode, padding_mode=padding, align_corners=aligned)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge"])
def test_pad(mode):
    pads = np.array([0, 0, 1, 2, 0, -1, 2, 0])
    check("Pad", X, pads, mode=mode)
    check("Pad", X, pads[None], np.float32([7]), mode=mode)


@pytest.mark.parametrize("dtype", ["i2", "i4", "i8", "f4", "f8"])
def test_range(dtype):
    check("Range", *np.array([2, 9], dtype))
    check("Range", *np.array([[9], [-2], [-3]], dtype))
    check("Range", *np.array([9, 2], dtype))


def test_a_range_of_constants():
    node = microsoft("Range").make_node(["start", "limit"], ["y"])
    model = make_model([node], {}, ["y"], {"start": 1, "limit": 4})
    assert_close(run_ortolan(model, {}), [np.array([1, 2, 3])])


@pytest.mark.parametrize("upper", [0, 1])
def test_trilu(upper):
    check("Trilu", X, upper=upper)
    check("Trilu", (10 * X).astype("i8"), np.int64(-1), upper=upper)


def test_unique():
    check("Unique", np.float32([2, 1, 0, 1, 3, -0.0, 4, 3]), outputs=3)
    refuses("must have 1 axes", "Unique", X, outputs=3)


def test_transpose_matmul():
    check("TransposeMatMul", floats(2, 4, 3), floats(5, 4), transA=1, transB=1, alpha=0.5)


@pytest.mark.parametrize(
    "attributes",
    [{}, {"strides": [2, 3], "output_padding": [1, 0], "dilations": [2, 1]}, {"group": 3}, {"auto_pad": "SAME_UPPER"}],
)
def test_conv_transpose_with_dynamic_pads(attributes):
    inputs = X, floats(3, 2, 3, 2), np.array([1, 0, 2, 1]), floats(2 * attributes.get("group", 1))
    check("ConvTransposeWithDynamicPads", *inputs, **attributes)
    check("ConvTransposeWithDynamicPads", *inputs[:3], **attributes)


def test_matmul_of_int16():
    a, b = (np.clip(floats(*shape) * 30000, -32768, 32767).astype("i2") for shape in [(2, 3, 40), (40, 5)])
    check("MatMulInteger16", a, b)
