"""Shapes and types that ONNX does not allow, but that ONNX Runtime lets pass and that models therefore have."""

import numpy as np
import pytest

import ortolan
from support.models import Op, assert_close, open_session, run_onnxruntime, run_ortolan, without_shapes
from support.protos import parse

REDUCTIONS = ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare"]


def ramp(*shape, dtype="f4"):
    return np.sin(np.arange(np.prod(shape)) + 1).reshape(shape).astype(dtype)


def ml(name, **attributes):
    return Op(name, opset=13, domain="ai.onnx.ml", domain_version=1, **attributes)


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        (Op("Concat", opset=13, axis=1), [ramp(1, 0, 4), ramp(2, 3, 5)]),
        (Op("Concat", opset=13, axis=0), [ramp(2, 3), ramp(0, 0), ramp(1, 3), ramp(0, 7)]),
        (Op("Concat", opset=13, axis=0), [ramp(0, 3), ramp(0, 5)]),
        (Op("ConstantOfShape", opset=13), [np.int64([[2], [3]])]),
        (Op("Expand", opset=13), [ramp(3), np.int64([[2, 3]])]),
        (Op("Resize", opset=13), [ramp(2, 3), None, np.float32([[2], [3]])]),
        (Op("Resize", opset=13), [ramp(2, 3), None, None, np.int64([[4, 6]])]),
        (Op("Gemm", opset=13, transB=1), [ramp(3), ramp(4, 3), ramp(1, 4)]),
        (Op("Gemm", opset=13), [ramp(3, dtype="f8"), ramp(3, 4, dtype="f8")]),
        (Op("Gemm", opset=13, transA=1), [ramp(3), ramp(1, 4)]),
        (Op("FusedGemm", opset=13, domain="com.microsoft", activation="Relu"), [ramp(3), ramp(3, 4)]),
        *[
            (Op("LayerNormalization", opset=12), [ramp(2, 4, dtype=x), ramp(4, dtype=y), ramp(4, dtype=y)])
            for x, y in [("f2", "f4"), ("f8", "f4"), ("f4", "f8")]
        ],
        (Op("MeanVarianceNormalization", opset=13), [ramp(2, 3, 4)]),
        (Op("MeanVarianceNormalization", opset=13, axes=[1, -1]), [ramp(2, 3)]),
        (Op("PRelu", opset=13), [ramp(2, 3), ramp(1, 1, 3)]),
        (Op("PRelu", opset=13), [ramp(5), ramp(2, 1)]),
        *[(Op(f"Reduce{name}", opset=11, axes=[0]), [np.float32(3)]) for name in REDUCTIONS],
        (Op("ReduceSum", opset=13, keepdims=0), [np.float32(3), np.int64([-1])]),
        (Op("ArgMax", opset=13), [np.float32(3)]),
        (Op("Reshape", opset=14, allowzero=1), [ramp(0, 8), np.int64([0, -1, 4])]),
        (Op("Reshape", opset=14, allowzero=1), [ramp(2, 0, 8), np.int64([-1, 0])]),
        (Op("Squeeze", opset=11, axes=[0, 0]), [ramp(1, 3, 1)]),
        (Op("Squeeze", opset=13), [ramp(1, 3, 1), np.int64([2, -1, 0])]),
    ],
)
def test_against_onnxruntime(op, inputs):
    """Where ONNX Runtime knows the shapes at load, ONNX's own checks refuse some of these."""
    model, feeds = without_shapes(*op.model(*inputs))
    (expected,) = run_onnxruntime(model, feeds)
    assert_close(op.plain_and_optimised(*inputs), [expected, expected])
    assert_close(run_ortolan(model, feeds), [expected])


def test_a_sequence_may_hold_empty_tensors_of_other_sizes():
    assert_close(Op("ConcatFromSequence", axis=0)([ramp(0, 5), ramp(2, 3), ramp(0, 1)]), ramp(2, 3))


@pytest.mark.parametrize("optimize", [False, True])
def test_later_nodes_see_the_sizes_that_come_out(optimize):
    model = parse("""
        g (float[a, b] past, float[c, d] x) => (joined, split) <int64[2] tail = {-1, 2}> {
            both = Concat<axis = 0>(past, x)
            joined = Shape(both)
            rows = Shape<end = 1>(past)
            sizes = Concat<axis = 0>(rows, tail)
            pairs = Reshape<allowzero = 1>(past, sizes)
            split = Shape(pairs)
        }""")
    session = open_session(model, optimize=optimize)
    for past, x in [((1, 4), (2, 4)), ((0, 6), (2, 4)), ((0, 4), (2, 4)), ((3, 2), (0, 8))]:
        feeds = {"past": ramp(*past), "x": ramp(*x)}
        assert_close(session.run(None, feeds), run_onnxruntime(model, feeds))


def test_attention_takes_an_empty_past_of_another_batch_size():
    model = parse("""
        g (float[b, 2, s, 8] q, float[c, 2, p, 8] pk, float[c, 2, p, 8] pv) => (y, k, v) {
            k = Concat<axis = 2>(pk, q)
            v = Concat<axis = 2>(pv, q)
            kt = Transpose<perm = [0, 1, 3, 2]>(k)
            scores = MatMul(q, kt)
            weights = Softmax(scores)
            y = MatMul(weights, v)
        }""")
    session = open_session(model)
    for past in [ramp(3, 2, 2, 8), ramp(1, 2, 0, 8)]:
        feeds = {"q": ramp(3, 2, 4, 8), "pk": past, "pv": past}
        assert_close(session.run(None, feeds), run_onnxruntime(model, feeds))


@pytest.mark.parametrize(
    "op",
    [
        ml("LinearClassifier", outputs=2, classlabels_ints=[4, 5, 6], intercepts=ramp(3), coefficients=ramp(12)),
        ml("LinearRegressor", targets=2, intercepts=ramp(2), coefficients=ramp(12)),
    ],
)
def test_a_linear_model_of_fixed_width_may_have_spare_coefficients(op):
    x = ramp(5, 2)
    for optimize in (False, True):
        assert_close(run_ortolan(*op.model(x), optimize=optimize), run_onnxruntime(*op.model(x)))
    with pytest.raises(ortolan.InvalidArgument, match="features a row"):
        run_ortolan(*op.model(x, dynamic=True))


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        # ONNX Runtime returns memory that nothing has written.
        (Op("Concat", axis=0), [ramp(1, 0), ramp(2, 3)], "cannot join"),
        (Op("Gemm", opset=13, transA=1), [ramp(3), ramp(3, 4)], r"shape \[3, 4\].*\[1, 4\]"),
        (Op("Reshape", allowzero=1), [ramp(0, 8), np.int64([0, -1, 3])], "cannot reshape"),
        (Op("Reshape", allowzero=1), [ramp(2, 8), np.int64([0, -1])], "cannot reshape"),
    ],
)
def test_what_has_no_answer_is_an_error(op, inputs, message):
    with pytest.raises(ortolan.InvalidArgument, match=message):
        op(*inputs)
