"""How long a call may go on once it has been asked to stop, for single operators on very large inputs.

A signal's handler runs at the first check for cancellation in each tenth of a second, so the longest silence is the
longest wait, to within that tenth.
"""

import argparse
import fnmatch
import signal
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import helper

import ortolan

N = 2**27
MICROSOFT, ML = {"domain": "com.microsoft"}, {"domain": "ai.onnx.ml"}
WORDS = {**MICROSOFT, "mark": 0, "mincharnum": 1, "pad_value": ""}
#: RE2 cannot make a table of its states.
HARD = "[ab]*a[ab]{40}c?"


def ones(*shape: int, dtype: str = "f4") -> Any:
    return np.ones(shape, dtype)


def noise(*shape: int, dtype: str = "f4") -> Any:
    return np.resize(np.random.default_rng(0).random(2**22 + 1).astype(dtype), shape)


def indices(*shape: int, below: int) -> Any:
    return np.resize(np.random.default_rng(0).integers(0, below, 2**22 + 1), shape)


def texts(count: int, length: int, letters: bytes = b"ab") -> Any:
    return np.array([np.random.default_rng(0).choice(list(letters), length).astype("u1").tobytes()] * count, object)


def region(size: int) -> list[Any]:
    return [np.float32([[0, 0, size, size]]), np.int64([0])]


#: The inputs and the attributes of a node, whose type is the first word of the name.
CASES: dict[str, Callable[[], tuple[list[Any], dict[str, Any]]]] = {
    "MaxPool indices": lambda: ([noise(1, 1, 1000, 1000)], {"kernel_shape": [200, 200], "outputs": 2}),
    "MaxPool indices 1-D": lambda: ([noise(1, 1, 200000)], {"kernel_shape": [100000], "outputs": 2}),
    "MaxPool 1-D": lambda: ([noise(1, 1, 4000000)], {"kernel_shape": [100000]}),
    "AveragePool strided": lambda: ([ones(1, 1, 300, 100000)], {"kernel_shape": [1, 20000], "strides": [1, 4]}),
    "AveragePool long": lambda: ([ones(1, 1, N)], {"kernel_shape": [3]}),
    "ConvTranspose": lambda: ([ones(1, 16, 600, 600), ones(16, 16, 300, 300)], {}),
    "ConvTranspose 1-D": lambda: ([ones(1, 512, 20000), ones(512, 8, 4000)], {}),
    "ConvTranspose depthwise": lambda: ([ones(1, 8, 200000), ones(8, 1, 30000)], {"group": 8}),
    "Conv float64": lambda: ([ones(1, 1, 1000, 1000, dtype="f8"), ones(1, 1, 200, 200, dtype="f8")], {}),
    "Conv wide": lambda: ([ones(1, 64, 9000), ones(256, 64, 6000)], {}),
    "Conv depthwise": lambda: ([ones(1, 16, 2500, 2500), ones(16, 1, 2000, 2000)], {"group": 16}),
    "ConvInteger depthwise": lambda: (
        [ones(1, 8, 2000, 2000, dtype="u1"), ones(8, 1, 900, 900, dtype="u1")],
        {"group": 8},
    ),
    "ConvInteger": lambda: ([ones(1, 16, 600, 600, dtype="u1"), ones(64, 16, 200, 200, dtype="u1")], {}),
    "DeformConv": lambda: ([ones(1, 1, 509, 509), ones(1, 1, 500, 500), ones(1, 500000, 10, 10)], {}),
    "CausalConvWithState": lambda: ([ones(1, 1, 500000), ones(1, 1, 50000)], {}),
    "Col2Im": lambda: ([ones(1, 2**14, 2**13), np.int64([2**14 + 2**13 - 1, 1]), np.int64([2**14, 1])], {}),
    "RoiAlign": lambda: (
        [ones(1, 1024, 32, 32), *region(32)],
        {"sampling_ratio": 256, "output_height": 7, "output_width": 7},
    ),
    "RoiAlign one bin": lambda: ([ones(1, 8, 3000, 3000), *region(3000)], {}),
    "MaxRoiPool": lambda: ([ones(1, 8, 100, 100000), np.float32([[0, 0, 0, 100000, 0]])], {"pooled_shape": [20000, 1]}),
    "Resize antialias": lambda: ([ones(N // 8), None, None, np.int64([3])], {"mode": "cubic", "antialias": 1}),
    "Resize long": lambda: ([ones(9), None, None, np.int64([N // 8])], {"mode": "cubic"}),
    "GridSample": lambda: ([ones(1, 200000, 4, 4, 4), noise(1, 8, 8, 8, 3)], {"mode": "cubic"}),
    "AffineGrid": lambda: ([ones(1, 2, 3), np.int64([1, 1, 1, N])], {}),
    "DynamicTimeWarping": lambda: ([noise(2**14, 2**14)], MICROSOFT),
    "NGramRepeatBlock": lambda: ([ones(1, 2**18, dtype="i8"), ones(1, 2)], {**MICROSOFT, "ngram_size": 2**17}),
    "LRN": lambda: ([noise(1, 1, 1, N)], {"size": 3, "beta": 0.6}),
    "BatchNormalization": lambda: ([ones(N, 1), *[ones(1)] * 4], {"training_mode": 1, "outputs": 3}),
    "LayerNormalization": lambda: ([ones(2 * N), ones(1)], {}),
    "LpNormalization": lambda: ([ones(N // 2, 2)], {"axis": 0}),
    "Softmax row": lambda: ([ones(2 * N)], {}),
    "Softmax columns": lambda: ([ones(N // 2, 2)], {"axis": 0}),
    "Softmax float64": lambda: ([noise(N // 256, 256, dtype="f8")], {"axis": 0}),
    "GroupNormalization": lambda: ([ones(1, 2, N), ones(2), ones(2)], {"num_groups": 1}),
    "Trilu": lambda: ([ones(1, 2 * N)], {}),
    "Pad": lambda: ([ones(3), np.int64([N, N])], {"mode": "reflect"}),
    "Einsum": lambda: ([ones(N // 4, 2), ones(N // 4, 2)], {"equation": "ij,ij->i"}),
    "GRU": lambda: ([ones(1, N // 16, 1), ones(1, 3, 1), ones(1, 3, 1)], {}),
    "Scaler": lambda: ([ones(1, 2 * N)], {**ML, "scale": [2.0]}),
    "GatherBlockQuantized": lambda: (
        [ones(1, 2**13, 2**13, dtype="u1"), np.int64([0]), ones(1, 2**13, 2**7)],
        {**MICROSOFT, "quantize_axis": 2},
    ),
    "Hardmax": lambda: ([ones(N // 2, 2)], {}),
    "ArgMax": lambda: ([noise(N, 2)], {}),
    "CumSum": lambda: ([ones(2 * N), np.int64(0)], {}),
    "CumProd": lambda: ([ones(N // 2, 2), np.int64(0)], {}),
    "TopK all": lambda: ([noise(N // 2), np.int64([N // 2])], {"outputs": 2}),
    "TopK rising": lambda: ([np.arange(N, dtype="i4"), np.int64([16])], {"outputs": 2}),
    "Unique": lambda: ([noise(N // 2)], {"outputs": 4}),
    "Unique strings": lambda: ([texts(500000, 1000)], {}),
    "NonZero": lambda: ([ones(N // 2, 1, 1, dtype="?")], {}),
    "Compress": lambda: ([ones(N), ones(N, dtype="?")], {}),
    "Gather": lambda: ([ones(N), indices(N // 2, below=N)], {}),
    "GatherND": lambda: ([ones(N), indices(N // 2, 1, below=N)], {}),
    "ScatterElements": lambda: ([ones(N), indices(N // 2, below=N), ones(N // 2)], {"reduction": "add"}),
    "ScatterND mean": lambda: ([ones(N), indices(N // 4, 1, below=N), ones(N // 4)], {"reduction": "mean"}),
    "TensorScatter": lambda: ([ones(N // 4, 2, 1), ones(N // 4, 1, 1)], {}),
    "ReverseSequence": lambda: ([ones(2, N // 4), ones(N // 4, dtype="i8")], {}),
    "OneHot": lambda: ([indices(N // 2, below=4), np.int64(4), np.float32([0, 1])], {}),
    "SplitToSequence": lambda: ([ones(3000000)], {}),
    "Mod": lambda: ([noise(N // 8, dtype="f8") * 1e300, np.float64(1e-300)], {"fmod": 1}),
    "Sin": lambda: ([noise(N // 4, dtype="f8") * 1e300], {}),
    "Cast float8": lambda: ([noise(N)], {"to": 17}),
    "Cast to text": lambda: ([noise(N // 8, dtype="f8")], {"to": 8}),
    "Cast from text": lambda: ([texts(5000, 100000, b"12")], {"to": 1}),
    "HannWindow": lambda: ([np.int64(N)], {}),
    "MelWeightMatrix": lambda: ([*np.int64([8192, 32768, 16000]), *np.float32([0, 8000])], {}),
    "DFT": lambda: ([ones(1, 8000009, 1)], {}),
    "Multinomial": lambda: ([noise(1, 100000)], {"sample_size": N // 2}),
    "Det": lambda: ([noise(9000, 9000)], {}),
    "Inverse": lambda: ([noise(4000, 4000)], MICROSOFT),
    "CropAndResize": lambda: ([ones(1, 1, 2, 2), ones(1, 4), np.int32([0]), np.int32([N // 64, 64])], MICROSOFT),
    "MurmurHash3": lambda: ([texts(5000, 100000)], MICROSOFT),
    "MatMulBnb4": lambda: (
        [ones(500, 32768), ones(2**29, dtype="u1"), ones(2**24)],
        {**MICROSOFT, "K": 32768, "N": 32768, "block_size": 64, "quant_type": 1},
    ),
    "MatMul": lambda: ([ones(2000, 60000), ones(60000, 2000)], {}),
    "MatMul int64": lambda: ([ones(256, 400000, dtype="i8"), ones(400000, 16, dtype="i8")], {}),
    "MatMulInteger": lambda: ([ones(2000, 20000, dtype="u1"), ones(20000, 25000, dtype="i1")], {}),
    "MatMulInteger tiny": lambda: ([ones(N // 8, 1, 1, dtype="u1")] * 2, {}),
    "MatMulNBits": lambda: (
        [ones(500, 32768), ones(32768, 1024, 16, dtype="u1"), ones(2**25)],
        {**MICROSOFT, "K": 32768, "N": 32768, "bits": 4, "block_size": 32},
    ),
    "Attention": lambda: ([ones(1, 1, 2000, 16), *[ones(1, 1, N // 32, 16)] * 2], {}),
    "Attention float64": lambda: ([ones(1, 1, 10000, 4, dtype="f8")] * 3, {"softcap": 2.0}),
    "LinearAttention": lambda: (
        [ones(1, 30000, 1024)] * 3,
        {"q_num_heads": 1, "kv_num_heads": 1, "update_rule": "linear"},
    ),
    "RotaryEmbedding": lambda: ([ones(1, 1, N // 2, 2), ones(1, 1), ones(1, 1), indices(1, N // 2, below=1)], {}),
    "NegativeLogLikelihoodLoss": lambda: ([ones(N // 2, 2), indices(N // 2, below=2)], {}),
    "NonMaxSuppression": lambda: ([noise(1, N // 4, 4), noise(1, 1, N // 4), np.int64([N]), np.float32([1])], {}),
    "Tokenizer many": lambda: ([texts(2000, 20000)], {**WORDS, "tokenexp": HARD}),
    "Tokenizer one": lambda: ([texts(1, 50000000)], {**WORDS, "separators": [HARD]}),
    "Tokenizer quadratic": lambda: ([texts(1, 100000)], {**WORDS, "tokenexp": ".*c|."}),
    "Tokenizer letters": lambda: ([texts(1, 20000000)], {**WORDS, "tokenexp": "."}),
    "RegexFullMatch many": lambda: ([texts(2000, 20000)], {"pattern": HARD}),
    "RegexFullMatch one": lambda: ([texts(1, 50000000)], {"pattern": HARD}),
    "StringSplit": lambda: ([texts(1, 50000000, b"a ")], {"outputs": 2}),
    "StringNormalizer": lambda: ([np.array(["Ä" * 50000000] * 2, object)], {"case_change_action": "LOWER"}),
    "Equal": lambda: ([texts(2000, 100000)[:, None], texts(2000, 100000)], {}),
    "Tile": lambda: ([texts(1, 20), np.int64([N // 8])], {}),
    "TfIdfVectorizer": lambda: (
        [ones(50000, dtype="i8")],
        {
            "mode": "TF",
            "min_gram_length": 2,
            "max_gram_length": 2,
            "max_skip_count": 50000,
            "ngram_counts": [0, 0],
            "ngram_indexes": [0],
            "pool_int64s": [1, 1],
        },
    ),
    "ZipMap": lambda: ([ones(1500000, 1)], {**ML, "classlabels_int64s": [0]}),
    "OneHotEncoder": lambda: ([noise(N)], {**ML, "cats_int64s": [0]}),
    "LinearRegressor": lambda: ([noise(N // 2, 1)], {**ML, "coefficients": [1.0], "post_transform": "PROBIT"}),
}


def session_for(op_type: str, inputs: list[Any], outputs: int = 1, **attributes: Any) -> ortolan.InferenceSession:
    """Its results are scalars, so that no time goes into making Python's objects."""
    names = ["" if x is None else f"x{k}" for k, x in enumerate(inputs)]
    results = [f"y{k}" for k in range(outputs)]
    nodes = [helper.make_node(op_type, names, results, **attributes)]
    size = "SequenceLength" if op_type in ("SplitToSequence", "ZipMap") else "Size"
    nodes += [helper.make_node(size, [name], [f"size of {name}"]) for name in results]
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in zip(names, inputs, strict=True)
        if name
    ]
    graph = helper.make_graph(
        nodes, "g", declared, [helper.make_empty_tensor_value_info(n.output[0]) for n in nodes[1:]]
    )
    opsets = [helper.make_opsetid(*pair) for pair in (("", 29), ("ai.onnx.ml", 1), ("com.microsoft", 1))]
    options = ortolan.SessionOptions()
    options.intra_op_num_threads = 1
    options.memory_limit = 4 * 10**9
    options.graph_optimization_level = ortolan.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ortolan.InferenceSession(helper.make_model(graph, opset_imports=opsets).SerializeToString(), options)


def longest_wait(call: Callable[[], object], seconds: float) -> float:
    """The call is stopped after `seconds`, and the time that it takes to end counts too."""
    times = [time.monotonic()]

    def note(*_: object) -> None:
        times.append(time.monotonic())
        if times[-1] > times[0] + seconds:
            raise TimeoutError
        signal.setitimer(signal.ITIMER_REAL, 0.01)

    signal.signal(signal.SIGALRM, note)
    note()
    try:
        call()
    except TimeoutError:
        pass
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
    return float(np.diff([*times, time.monotonic()]).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["*"], help="patterns, such as 'MaxPool*'")
    parser.add_argument("--seconds", type=float, default=3, help="how long each call may run")
    arguments = parser.parse_args()
    for name, make in CASES.items():
        if not any(fnmatch.fnmatch(name, pattern) for pattern in arguments.cases):
            continue
        inputs, attributes = make()
        feeds = {f"x{k}": x for k, x in enumerate(inputs) if x is not None}
        try:
            session = session_for(name.split()[0], inputs, **attributes)
            print(f"{name:28}{longest_wait(partial(session.run, None, feeds), arguments.seconds):6.2f} s", flush=True)
        except ortolan.Error as error:
            print(f"{name:28}{error}", flush=True)


if __name__ == "__main__":
    main()
