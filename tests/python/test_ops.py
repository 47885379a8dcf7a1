"""Operators as functions."""

import numpy as np
import onnx
import pytest

import ortolan
from ortolan import ops
from support.arrays import random_array
from support.models import Op, assert_close

X = random_array((3, 4))
SCHEMAS = [s for s in onnx.defs.get_all_schemas() if s.domain in ("", "ai.onnx.ml") and s.name in dir(ops)]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda: ops.Gather(X, np.array([2, 0]), axis=1), X[:, [2, 0]]),
        (lambda: ops.Gather(X.T, [-1]), X.T[[-1]]),
        (lambda: ops.Relu(X.astype(">f4")), np.maximum(X, 0)),
        (lambda: ops.Add(1, X.astype("f2")), 1 + X.astype("f2")),
        (lambda: ops.Add(1, 0.5), np.float32(1.5)),
        (lambda: ops.Sqrt([4]), np.array([2], "f4")),
        (lambda: ops.Clip(X, None, 0.1), np.minimum(X, np.float32(0.1))),
        (lambda: ops.Reshape(X[:1, :1], []), X[0, 0]),
        (lambda: ops.Concat(X, [[1, 2, 3, 4]], axis=0), np.vstack([X, [1, 2, 3, 4]], dtype="f4")),
        (lambda: ops.LeakyRelu(X, alpha=2), np.where(X < 0, 2 * X, X)),
        (lambda: ops.ReduceSum(X, axes=[0], keepdims=False, opset=11), X.sum(0)),
        (lambda: ops.Cast(X, to=np.float16), X.astype("f2")),
        (lambda: ops.ConstantOfShape([2], value=np.array([7], "u1")), np.array([7, 7], "u1")),
        (lambda: ops.TopK(X, [1]), (X.max(1, keepdims=True), X.argmax(1, keepdims=True))),
        (lambda: ops.Split(X, [1, 2]), (X[:1], X[1:])),
        (lambda: ops.Split(X, num_outputs=2, axis=1), (X[:, :2], X[:, 2:])),
        (lambda: ops.Unique([2, 2], outputs=2), (np.array([2]), np.array([0]))),
        (lambda: ops.SequenceAt([X, -X], 1), -X),
        (lambda: ops.SequenceConstruct(X, X), [X, X]),
        (lambda: ops.StringConcat(np.array(["a"]), "ż"), np.array(["aż"], object)),
        (lambda: ops.Scaler(X, offset=[1], scale=[2]), (X - 1) * 2),
        (lambda: ops.DictVectorizer({"b": 2}, string_vocabulary=["a", "b"]), np.array([[0, 2]])),
        (lambda: ops.Relu(X, domain="ai.onnx"), np.maximum(X, 0)),
        (lambda: ops.Constant(value_floats=[1]), np.ones(1, "f4")),
    ],
)
def test_calls(call, expected):
    assert_close(call(), expected)


def test_a_kernel_serves_every_shape_but_not_other_attributes():
    ops._kernel.cache_clear()
    for rows in range(3):
        ops.Softmax(X[:rows], axis=1)
    assert ops._kernel.cache_info().misses == 1
    assert [np.signbit(ops.LeakyRelu(-1.0, alpha=zero)) for zero in (0.0, -0.0)] == [True, False]


def test_in_a_model_an_integer_does_not_serve_for_a_float():
    with pytest.raises(ortolan.InvalidGraph, match="'alpha' has the wrong type"):
        Op("LeakyRelu", alpha=2)(X)


def test_random_operators_draw_anew_unless_seeded():
    assert ops.RandomUniform(shape=[8], seed=1).tolist() == ops.RandomUniform(shape=[8], seed=1).tolist()
    assert ops.RandomUniform(shape=[8]).tolist() != ops.RandomUniform(shape=[8]).tolist()


def test_results_share_no_memory_with_inputs():
    assert not np.shares_memory(ops.Identity(large := np.zeros(1000)), large)


def test_gives_every_output_that_a_schema_requires():
    for schema in (schema for schema in SCHEMAS if schema.min_output > 1):
        assert ops._output_count(schema.name, (), {}) == schema.min_output, schema.name


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ops.Gahter, AttributeError, "no operator 'Gahter'"),
        (lambda: ops.Loop, AttributeError, "needs a model"),
        (lambda: ops.Gather(X, [9]), ortolan.InvalidArgument, "index 9"),
        (lambda: ops.Gather(X), ortolan.InvalidGraph, "input 1 is missing"),
        (lambda: ops.Gather(X, [0], axes=1), ortolan.InvalidGraph, "no attribute 'axes'"),
        (lambda: ops.Gather(X, [0], axis=1.0), ortolan.InvalidGraph, "must be an integer"),
        (lambda: ops.Gather(X, [0], axis={}), TypeError, "attribute 'axis'"),
        (lambda: ops.Add(X, X.astype("f8")), ortolan.InvalidGraph, "float and double"),
        (lambda: ops.Add(np.array([1]), 0.5), ortolan.InvalidArgument, "input 1 of Add"),
        (lambda: ops.Neg(np.zeros(1, "M8[s]")), ortolan.InvalidArgument, "no type for datetime"),
        (lambda: ops.Gelu(X, opset=13), ortolan.NotImplemented, "ai.onnx from opset 20"),
    ],
)
def test_mistakes_are_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()
