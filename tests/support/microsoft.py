"""Compares ONNX Runtime's own operators with ONNX Runtime."""

import pytest

import ortolan
from support.arrays import random_array
from support.models import Op, assert_close, run_ortolan, without_shapes


def floats(*shape):
    return random_array(shape, seed=sum(shape) + len(shape))


def microsoft(op_type, **attributes):
    domain = "" if op_type == "SimplifiedLayerNormalization" else "com.microsoft"
    return Op(op_type, opset=21, domain=domain, **attributes)


def check(op_type, *inputs, compared=None, rtol=1e-4, atol=5e-5, **attributes):
    """Unoptimised, with dynamic shapes, with constant parameters, and with no declared shapes."""
    op = microsoft(op_type, **attributes)
    expected = op.onnxruntime(*inputs)
    expected = expected if isinstance(expected, list) else [expected]
    dynamic, constant = op.model(*inputs, dynamic=True), op.model(*inputs, constants=True)
    for optimize, model in [
        (False, dynamic),
        (True, dynamic),
        (True, constant),
        (True, without_shapes(*op.model(*inputs))),
    ]:
        got = run_ortolan(*model, optimize=optimize)
        for k in compared or range(len(expected)):
            assert_close(got[k], expected[k], rtol=rtol, atol=atol)


def refuses(message, op_type, *inputs, **attributes):
    for constants in False, True:
        with pytest.raises(ortolan.Error, match=message):
            run_ortolan(*microsoft(op_type, **attributes).model(*inputs, constants=constants))
