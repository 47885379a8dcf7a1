"""An attribute that cannot change the result is no error. Any other that a kernel does not read is one."""

import numpy as np
import pytest

import ortolan
from support.models import Op, assert_close

X = np.sin(np.arange(20, dtype="f4")).reshape(1, 1, 4, 5)
SCALE = np.float32([1, 2, 3, 4, 5])
WINDOW = {"kernel_shape": [3, 2], "pads": [2, 0, 0, 1]}


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        (Op("Relu", opset=13, __origin="a tool"), [X]),
        (Op("Gelu", opset=13, domain="com.microsoft", __origin=1), [X]),
        (Op("Binarizer", opset=13, domain="ai.onnx.ml", domain_version=1, __origin=[1.0]), [X]),
        (Op("Constant", opset=13, value_ints=[1, 2], writer="a tool"), []),
        (Op("Reshape", opset=1, shape=[0, -1], consumed_inputs=[0]), [X]),
        *[(Op("LayerNormalization", opset=opset, eps=0.5), [X, SCALE]) for opset in (12, 17)],
        *[(Op("LayerNormalization", opset=17, stash_type=code), [X, SCALE]) for code in (0, 7, 99)],
        (Op("SimplifiedLayerNormalization", opset=13, stash_type=0, eps=0.5), [X, SCALE]),
        (Op("RMSNormalization", opset=23, stash_type=0), [X, SCALE]),
        (Op("Attention", opset=23, softmax_precision=0), [X, X, X]),
        (Op("Resize", opset=13, mode="linear", nearest_mode=""), [X, None, np.float32([1, 1, 2, 2])]),
        (Op("ScatterND", opset=18, reduction=""), [SCALE, np.int64([[1]]), np.float32([7])]),
        *[
            (Op(pool, opset=11, auto_pad=mode, **WINDOW), [X])
            for pool in ("MaxPool", "AveragePool", "LpPool")
            for mode in ("SAME_UPPER", "SAME_LOWER", "VALID", "NOTSET")
        ],
    ],
)
def test_idle_attributes(op, inputs):
    assert_close(op(*inputs), op.onnxruntime(*inputs))


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        (Op("Relu", _origin=1), [X], "no attribute '_origin'"),
        (Op("RMSNormalization", eps=0.5), [X, SCALE], "no attribute 'eps'"),
        (Op("Conv", auto_pad="VALID", **WINDOW), [X, np.ones((1, 1, 3, 2), "f4")], "both 'auto_pad' and 'pads'"),
    ],
)
def test_other_attributes_are_errors(op, inputs, message):
    with pytest.raises(ortolan.InvalidGraph, match=message):
        op(*inputs)
