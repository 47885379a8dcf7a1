"""Runs a model with an operator that is written in Python: Shrink moves each number towards zero.

usage: custom_operator.py [MODEL.onnx]      with a path, also saves the model there. It needs the package onnx.
"""

import sys

import numpy as np
import numpy.typing as npt
import onnx

import ortolan

MODEL = """
<ir_version: 10, opset_import: ["": 21, "com.example": 1]>
shrink_and_negate (float[n] x) => (float[n] y) {
    small = com.example.Shrink <by = 0.5> (x)
    y = Neg (small)
}
"""


def shrink(x: npt.NDArray[np.float32], by: float = 1) -> npt.NDArray[np.float32]:
    return np.asarray(x - x.clip(-by, by), np.float32)


def like_input(x: ortolan.TensorType, **attributes: object) -> ortolan.TensorType:
    return x


if __name__ == "__main__":
    model = onnx.parser.parse_model(MODEL)
    if len(sys.argv) > 1:
        onnx.save(model, sys.argv[1])

    options = ortolan.SessionOptions()
    options.add_custom_operator("com.example", "Shrink", shrink, infer=like_input, pure=True)
    session = ortolan.InferenceSession(model, options)
    (y,) = session.run(None, {"x": [-2, 0.25, 3]})
    print(*(f"{number:g}" for number in y), sep="\n")
