"""Times one call of a one-node model, which is nearly all the cost of the call itself.

usage: call.py [ENGINE...]     modules with ONNX Runtime's Python API; by default onnxruntime and ortolan
"""

import functools
import importlib
import os
import sys
import timeit

import numpy as np
import onnx.parser

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

MODEL = """
    <ir_version: 10, opset_import: ["": 21]>
    add (float[n] a, float[n] b) => (float[n] sum) { sum = Add(a, b) }
"""
CALLS = 5000
ROUNDS = 15


def main():
    model = onnx.parser.parse_model(MODEL).SerializeToString()
    engines = sys.argv[1:] or ["onnxruntime", "ortolan"]
    sessions = [importlib.import_module(engine).InferenceSession(model) for engine in engines]
    for size in (4, 1024):
        feeds = {"a": np.ones(size, "f4"), "b": np.ones(size, "f4")}
        calls = [functools.partial(session.run, None, feeds) for session in sessions]
        rounds = [[timeit.timeit(call, number=CALLS) / CALLS for call in calls] for _ in range(ROUNDS)]
        for engine, seconds in zip(engines, np.median(rounds, axis=0), strict=True):
            print(f"Add of {size:4} floats  {engine:12} {1e6 * seconds:6.2f} µs")


if __name__ == "__main__":
    main()
