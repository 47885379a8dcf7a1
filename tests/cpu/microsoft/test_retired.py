"""Operators and forms that ONNX has dropped, and that ONNX Runtime still runs."""

import numpy as np
import pytest

import ortolan
from support.models import Op, assert_close, run_ortolan, without_shapes

X = 3 * np.sin(np.arange(120, dtype="f4")).reshape(2, 3, 4, 5)
ACROSS = [{"across_channels": a, "normalize_variance": v} for a in (0, 1) for v in (0, 1)]


@pytest.mark.parametrize(
    ("name", "opset", "attributes", "inputs"),
    [
        ("Affine", 7, {}, [X]),
        ("Affine", 9, {"alpha": 3.0, "beta": 0.5}, [X]),
        ("Crop", 7, {"border": [1, 2, 3, 1]}, [X]),
        ("Crop", 7, {"border": [2, 0, 3, 0]}, [X]),
        ("Crop", 7, {"border": [1, 2, 0, 0], "scale": [2, 3]}, [X]),
        ("DynamicSlice", 9, {}, [X, np.int64([1, -2]), np.int64([9, 3])]),
        ("DynamicSlice", 9, {}, [X, np.int32([1]), np.int32([-1]), np.int32([3])]),
        ("ImageScaler", 7, {"scale": 1 / 255, "bias": [1.0, 2.0, 3.0]}, [X]),
        ("ImageScaler", 7, {"bias": [1.0, 2.0, 3.0]}, [X]),
        *[("MeanVarianceNormalization", 7, attributes, [x]) for attributes in ACROSS for x in (X, X[0], X[None])],
        ("MemcpyFromHost", 13, {}, [X]),
        ("MemcpyToHost", 13, {}, [X.astype("i8")]),
        ("ParametricSoftplus", 7, {"alpha": 2.0, "beta": 40.0}, [X]),
        ("Reshape", 4, {"shape": [0, -1, 2]}, [X]),
        ("Scale", 7, {"scale": -3.0}, [X]),
        ("ScaledTanh", 8, {"alpha": 2.0, "beta": 0.5}, [X]),
        ("ThresholdedRelu", 8, {"alpha": 0.25}, [X]),
    ],
)
def test_against_onnxruntime(name, opset, attributes, inputs):
    op = Op(name, opset=opset, **attributes)
    expected = op.onnxruntime(*inputs)
    assert_close(op.plain_and_optimised(*inputs), [expected, expected])
    for optimize in (False, True):
        assert_close(run_ortolan(*without_shapes(*op.model(*inputs)), optimize=optimize), [expected])


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (Op("Affine", opset=10), r"does not have: Affine \(ai.onnx opset 10\)"),
        (Op("Crop", opset=7, border=[1, 1]), "'border' has 2 entries, but needs 4"),
        (Op("Crop", opset=7, border=[3, 0, 3, 0]), "would have size -1"),
        (Op("Crop", opset=7, border=[-1, 0, 0, 0]), "would have size -1"),
        (Op("Crop", opset=7, border=[0, 1, 0, 0], scale=[4, 4]), "would have size -1"),
        (Op("ImageScaler", opset=7, bias=[1.0]), r"shape \[1\].*\[3\]"),
        (Op("Reshape", opset=1), "'shape' is missing"),
        (Op("ScaledTanh", opset=7, beta=1.0), "'alpha' is missing"),
    ],
)
def test_errors(op, message):
    with pytest.raises(ortolan.Error, match=message):
        op(X)
