"""Times common operators, one at a time at realistic shapes, beside ONNX Runtime; and then with denormal numbers.

usage: operators.py [PATTERN...] [--threads N]

Speed is ONNX Runtime's time divided by Ortolan's, as the median of rounds in which the two take turns.
"""

import argparse
import fnmatch
import os
import statistics
import time

import numpy as np
from onnx import TensorProto, helper, numpy_helper

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

import ortolan

ROUNDS = 15
TURN_SECONDS = 0.008
RANDOM = np.random.default_rng(0)


class Constant:
    def __init__(self, value):
        self.value = np.asarray(value)


def floats(*shape):
    return RANDOM.standard_normal(shape, "f4")


def positive(*shape):
    return RANDOM.random(shape, "f4") + 0.1


def indices(limit, *shape):
    return RANDOM.integers(0, limit, shape)


def weights(*shape):
    return Constant(floats(*shape) / 16)


def ints(*values):
    return Constant(np.array(values, "i8"))


def number(value, dtype="f4"):
    return Constant(np.array(value, dtype))


def case(label, *inputs, outputs=1, **attributes):
    """The label starts with the operator's name."""
    return label, (inputs, outputs, attributes)


TOKENS, IMAGE, SCORES = floats(4, 128, 384), floats(1, 64, 56, 56), floats(1, 12, 128, 128)
MICROSOFT = {"domain": "com.microsoft"}
NF4 = Constant(indices(256, 2048 * 1024).astype("u1")), weights(2048 * 32)
NF4_ATTRIBUTES = {"K": 2048, "N": 2048, "block_size": 64, "quant_type": 1, **MICROSOFT}
UNARY = ["Relu", "LeakyRelu", "Sigmoid", "Tanh", "Erf", "Gelu", "HardSwish", "Softplus", "Exp", "Sin", "Abs", "Floor"]
CASES = dict(
    [
        *[case(name, TOKENS) for name in UNARY],
        *[case(name, positive(4, 128, 384)) for name in ("Log", "Sqrt", "Reciprocal")],
        *[case(name, TOKENS, positive(4, 128, 384)) for name in ("Add", "Div", "Max", "Less")],
        *[case(f"{name}, last axis", TOKENS, ints(-1)) for name in ("ReduceMean", "ReduceMax", "ReduceL2")],
        case("Add, bias", TOKENS, weights(384)),
        case("Mul, by channel", IMAGE, weights(64, 1, 1)),
        case("Sub, int64", indices(99, 256, 256), indices(99, 256, 256)),
        case("Equal, int64", indices(9, 256, 256), number(1, "i8")),
        case("Pow, square", TOKENS, number(2)),
        case("Clip", IMAGE, number(0), number(6)),
        case("PRelu", IMAGE, weights(64, 1, 1)),
        case("Where", floats(1, 1, 128, 128) > 0, SCORES, number(-1e9)),
        case("Cast, to float16", TOKENS, to=TensorProto.FLOAT16),
        case("Cast, from int64", indices(99, 256, 256), to=TensorProto.FLOAT),
        case("Cast, to int64", TOKENS, to=TensorProto.INT64),
        case("ReduceSum, middle axis", TOKENS, ints(1)),
        case("ArgMax", floats(8, 32000), axis=-1),
        case("TopK", floats(8, 32000), ints(50), outputs=2),
        case("CumSum", TOKENS, number(1, "i8")),
        case("Softmax", SCORES),
        case("Softmax, channels", floats(1, 21, 96, 96), axis=1),
        case("LogSoftmax", floats(8, 32000)),
        case("LayerNormalization", TOKENS, weights(384), weights(384)),
        case("BatchNormalization", IMAGE, *[Constant(positive(64))] * 4),
        case("InstanceNormalization", IMAGE, weights(64), weights(64)),
        case("GroupNormalization", IMAGE, weights(64), weights(64), num_groups=8),
        case("MatMul, weights", TOKENS, weights(384, 384)),
        case("MatMul, one row", floats(1, 768), weights(768, 3072)),
        case("MatMul, batched", floats(12, 128, 64), floats(12, 64, 128)),
        case("Gemm", floats(32, 2048), weights(1000, 2048), weights(1000), transB=1),
        case("Einsum", floats(2, 128, 6, 64), floats(2, 128, 6, 64), equation="bqhd,bkhd->bhqk"),
        case("LSTM", floats(50, 1, 128), weights(1, 512, 128), weights(1, 512, 128), hidden_size=128),
        case("GRU", floats(50, 4, 128), weights(1, 384, 128), weights(1, 384, 128), hidden_size=128),
        case("Conv, 3 x 3", IMAGE, weights(64, 64, 3, 3), weights(64), pads=[1] * 4),
        case("Conv, 1 x 1", IMAGE, weights(128, 64, 1, 1)),
        case("Conv, depthwise", IMAGE, weights(64, 1, 3, 3), group=64, pads=[1] * 4),
        case("Conv, stem", floats(1, 3, 224, 224), weights(32, 3, 3, 3), strides=[2, 2], pads=[1] * 4),
        case("Conv, 1-D", floats(1, 64, 2000), weights(64, 64, 5), dilations=[2]),
        case("Conv, 3-D", floats(1, 16, 16, 24, 24), weights(16, 16, 3, 3, 3)),
        case("ConvTranspose", IMAGE, weights(64, 32, 2, 2), strides=[2, 2]),
        case("MaxPool", IMAGE, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
        case("AveragePool", IMAGE, kernel_shape=[2, 2], strides=[2, 2]),
        case("GlobalAveragePool", floats(1, 2048, 7, 7)),
        case("Resize, nearest", IMAGE, None, Constant(np.array([1, 1, 2, 2], "f4"))),
        case("Resize, linear", IMAGE, None, Constant(np.array([1, 1, 2, 2], "f4")), mode="linear"),
        case("GridSample", IMAGE, floats(1, 56, 56, 2) / 2),
        case("NonMaxSuppression", positive(1, 2000, 4), positive(1, 2, 2000), ints(100), number([0.5])),
        case("Transpose, heads", floats(4, 128, 12, 32), perm=[0, 2, 1, 3]),
        case("Transpose, channels", IMAGE, perm=[0, 2, 3, 1]),
        case("Concat", IMAGE, IMAGE, axis=1),
        case("Split", TOKENS, outputs=3, axis=-1, num_outputs=3),
        case("Slice, stepped", IMAGE, ints(0, 0), ints(56, 56), ints(2, 3), ints(2, 2)),
        case("Pad", IMAGE, ints(0, 0, 1, 1, 0, 0, 1, 1)),
        case("Expand", floats(4, 1, 1, 128), ints(4, 4, 128, 128)),
        case("Tile", floats(128, 64), ints(4, 4)),
        case("DepthToSpace", IMAGE, blocksize=2),
        case("Gather, rows", weights(30000, 384), indices(30000, 4, 128)),
        case("GatherElements", floats(128, 512), indices(512, 128, 512), axis=1),
        case("ScatterND", floats(1024, 128), RANDOM.permutation(1024)[:256, None], floats(256, 128)),
        case("NonZero", floats(256, 256) > 1),
        case("QuantizeLinear", TOKENS, number(0.05), number(128, "u1")),
        case("DequantizeLinear", indices(255, 4, 128, 384).astype("u1"), number(0.05), number(128, "u1")),
        case("DynamicQuantizeLinear", TOKENS, outputs=3),
        case("CDist", floats(256, 64), weights(2000, 64), metric="euclidean", **MICROSOFT),
        case("CropAndResize", IMAGE, positive(50, 4) / 1.1, np.zeros(50, "i4"), number([14, 14], "i4"), **MICROSOFT),
        case("Inverse", floats(1000, 4, 4), **MICROSOFT),
        case("MatMulBnb4, one row", floats(1, 2048), *NF4, **NF4_ATTRIBUTES),
        case("MatMulBnb4, many rows", floats(128, 2048), *NF4, **NF4_ATTRIBUTES),
        case("MurmurHash3", indices(2**30, 100000), **MICROSOFT),
    ]
)
DENORMAL_CASES = ["MatMul, weights", "MatMul, batched", "Conv, 3 x 3", "Conv, depthwise", "LSTM", "Mul, by channel"]


def make_call(engine, label, threads, scale=1):
    """A function that runs the case, with its first input times `scale`."""
    inputs, output_count, attributes = CASES[label]
    inputs = [inputs[0] * np.float32(scale), *inputs[1:]] if scale != 1 else inputs
    names = ["" if value is None else f"x{k}" for k, value in enumerate(inputs)]
    feeds = {name: value for name, value in zip(names, inputs, strict=True) if isinstance(value, np.ndarray)}
    outputs = [f"y{k}" for k in range(output_count)]
    graph = helper.make_graph(
        [helper.make_node(label.split(",")[0], names, outputs, **attributes)],
        label,
        [helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for n, v in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(v.value, n) for n, v in zip(names, inputs, strict=True) if isinstance(v, Constant)],
    )
    opsets = [helper.make_opsetid("", 22), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = engine.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = engine.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, feeds)


def seconds_per_call(call):
    call()
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < TURN_SECONDS:
        call()
        count += 1
    return elapsed / count


def time_in_turns(first, second):
    """The median time of each, and the median of their ratio."""
    turns = [(seconds_per_call(first), seconds_per_call(second)) for _ in range(ROUNDS)]
    return *np.median(turns, axis=0), statistics.median(a / b for a, b in turns)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    labels = [label for label in CASES if any(fnmatch.fnmatch(label, pattern) for pattern in args.patterns)]
    speeds = {}
    for label in labels:
        calls = [make_call(engine, label, args.threads) for engine in (onnxruntime, ortolan)]
        for expected, got in zip(*(call() for call in calls), strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-3, err_msg=label)
        theirs, ours, speeds[label] = time_in_turns(*calls)
        print(
            f"{label:26} onnxruntime {1e6 * theirs:8.1f} µs   ortolan {1e6 * ours:8.1f} µs  {speeds[label]:6.2f}x",
            flush=True,
        )
    slowest = min(speeds, key=speeds.get)
    mean = statistics.geometric_mean(speeds.values())
    print(f"{len(speeds)} cases: geometric mean {mean:.2f}x, least {speeds[slowest]:.2f}x ({slowest})")
    for label in (label for label in DENORMAL_CASES if label in labels):
        *_, cost = time_in_turns(*(make_call(ortolan, label, args.threads, scale) for scale in (1e-40, 1)))
        print(f"{label:26} takes {cost:.2f} times as long on denormal numbers")


if __name__ == "__main__":
    main()
