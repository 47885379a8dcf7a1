"""A few nodes together: constants that exporters leave to be computed, values of unknown rank, and loops."""

import numpy as np
from onnx import TensorProto, numpy_helper, parser

from jobs.formula import Constant, Fed, floats, indices, ints, number, op, positive, weights

FLOAT = TensorProto.FLOAT


def causal_mask(n):
    scores = Fed(floats(16, 16), (0, 1))
    lowest = op.ConstantOfShape(ints(*[700 + 130 * n] * 2), value=numpy_helper.from_array(np.array([-1e9], "f4")))
    return op.Add(scores, op.Slice(op.Trilu(lowest, number(1, "i8")), ints(0, 0), op.Shape(scores)))


def position_table(n):
    positions = op.Unsqueeze(op.Range(number(0), number(1500 * n), number(1)), ints(1))
    return op.Gather(op.Sin(op.Mul(positions, Constant(positive(256) / 999))), indices(1500, 16))


def resized_positions(n):
    table = op.Resize(weights(1, 384, 16, 16), None, None, ints(1, 384, 37, 37), mode="cubic")
    return op.Add(floats(n, 1369, 384), op.Transpose(op.Reshape(table, ints(1, 384, -1)), perm=[0, 2, 1]))


def position_bias(n):
    bias = op.Gather(weights(732, 12), Constant(indices(732, 197, 197)))
    return op.Add(floats(n, 12, 197, 197), op.Transpose(bias, perm=[2, 0, 1]))


def adapted_weight(n):
    update = op.Mul(op.MatMul(weights(1024, 8), weights(8, 400 * n)), number(2))
    return op.MatMul(floats(4, 1024), op.Add(weights(1024, 400 * n), update))


def half_lstm(n):
    matrices = [op.Cast(Constant(weights(1, 2048, 512).value.astype("f2")), to=FLOAT) for _ in range(2)]
    return op.LSTM(floats(2 * n, 1, 512), *matrices, hidden_size=512)


def table_of(dtype, n):
    return Constant(indices(100, 3000 * n, 256, dtype=dtype))


def rows_of(table):
    return op.Gather(table, indices(3000, 16))


def rounded(x):
    parameters = number(0.05), number(128, "u1")
    return op.DequantizeLinear(op.QuantizeLinear(x, *parameters), *parameters)


def byte_weights(*shape):
    return op.DequantizeLinear(Constant(indices(128, *shape, dtype="i1") - 64), number(0.001), number(0, "i1"))


def of_unknown_rank(x):
    """Which axes Squeeze drops is known only in the call."""
    return op.Squeeze(Fed(x[None], range(x.ndim + 1)))


def from_sequence(x):
    return op.SequenceAt(op.SplitToSequence(x[None], keepdims=0), number(0, "i8"))


def layer(x):
    return op.Relu(op.Add(op.MatMul(x, weights(512, 512)), weights(512)))


def loop(body, count, *state, outputs=1):
    graph = parser.parse_graph(body.replace("(", "(int64 i, bool go, ", 1).replace("=> (", "=> (bool on, "))
    return op.Loop(np.array(count), number(True, "?"), *state, body=graph, outputs=outputs)


APPENDING = """body (seq(float[64]) rows, float[64] x) => (seq(float[64]) more, float[64] y) {
    on = Identity(go)  y = Neg(x)  more = SequenceInsert(rows, y) }"""
WRITING = """body (float[n, 64] rows, float[1, 64] x) => (float[n, 64] written, float[1, 64] y) {
    on = Identity(go)  y = Neg(x)  axes = Constant<value_ints = [0, 1]>()  at = Unsqueeze(i, axes)
    written = ScatterND(rows, at, y) }"""
COUNTING = """body (float[16] x) => (float[16] y, float[16] copy) { on = Identity(go)  y = Tanh(x)  copy = Neg(y) }"""
SCANNING = "body (float[16] sum, float[16] x) => (float[16] next, float[16] y) { next = Add(sum, x)  y = Neg(next) }"

JOBS = {
    "constant, a causal mask": causal_mask,
    "constant, a position table": position_table,
    "constant, resized positions": resized_positions,
    "constant, a position bias": position_bias,
    "constant, an adapted weight": adapted_weight,
    "constant, float16 LSTM weights": half_lstm,
    "embedding, float16": lambda n: rows_of(op.Cast(table_of("f2", n), to=FLOAT)),
    "embedding, int8": lambda n: rows_of(op.Mul(op.Cast(table_of("i1", n), to=FLOAT), number(0.1))),
    "embedding, int8 by row": lambda n: rows_of(op.Mul(op.Cast(table_of("i1", n), to=FLOAT), weights(3000 * n, 1))),
    "embedding, dequantized": lambda n: rows_of(op.DequantizeLinear(table_of("i1", n), number(0.1))),
    "embedding, a mean of rows": lambda n: op.ReduceMean(
        op.Gather(weights(3000, 64), indices(3000, 20 * n, 50)), ints(1)
    ),
    "QDQ, ConvTranspose": lambda n: rounded(
        op.ConvTranspose(rounded(floats(n, 128, 8, 8)), byte_weights(128, 128, 4, 4), strides=[2, 2])
    ),
    "unknown rank, a layer": lambda n: layer(of_unknown_rank(floats(2 * n, 512))),
    "unknown rank, a QDQ layer": lambda n: rounded(
        op.MatMul(rounded(of_unknown_rank(floats(2 * n, 512))), byte_weights(512, 512))
    ),
    "unknown rank, a convolution": lambda n: op.Relu(
        op.Conv(of_unknown_rank(floats(2 * n, 32, 14, 14)), weights(32, 32, 3, 3))
    ),
    "sequence, then a QDQ layer": lambda n: rounded(
        op.MatMul(rounded(from_sequence(floats(n, 512))), byte_weights(512, 512))
    ),
    "Loop, appending": lambda n: op.ConcatFromSequence(
        loop(APPENDING, 500 * n, op.SequenceEmpty(), floats(64), outputs=2)[0], axis=0
    ),
    "Loop, writing rows": lambda n: loop(WRITING, 200 * n, floats(200 * n, 64), floats(1, 64), outputs=2),
    "Loop, stacking": lambda n: loop(COUNTING, 100 * n, floats(16), outputs=2),
    "Scan": lambda n: op.Scan(
        floats(16), floats(100 * n, 16), body=parser.parse_graph(SCANNING), num_scan_inputs=1, outputs=2
    ),
}
