"""Arithmetic, logic and conversions, in every type."""

from functools import partial

import numpy as np
from onnx import helper

from jobs.formula import Constant, floats, indices, microsoft, number, numbers, op, positive, weights

FLOATS = ["float32", "float64", "float16"]
INTEGERS = ["int64", "int32", "uint8"]
FUNCTIONS = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish
IsInf IsNaN LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt
Tan Tanh ThresholdedRelu"""
ARITHMETIC = "Add Sub Mul Div Min Max Pow Equal Less GreaterOrEqual PRelu"
SECOND_OPERANDS = {"by a number": (), "by a row": (200,), "by a column": (None, 1)}


def unary(name, dtype, n):
    x = numbers(dtype, 100 * n, 200)
    if x.dtype.kind == "f":
        x = x + 1 if name == "Acosh" else x - 0.1 if name in ("Log", "Sqrt", "Reciprocal") else (x - 0.6) * 1.9
    return getattr(op, name)(x)


def binary(name, dtype, n, shape=(None, 200), **attributes):
    y = np.asarray(numbers(dtype, 1)[0]) if not shape else numbers(dtype, *(size or 100 * n for size in shape))
    y = np.asarray(y % 4 + 1, dtype) if name in ("Pow", "BitShift") and y.dtype.kind != "f" else y
    return getattr(op, name)(numbers(dtype, 100 * n, 200), y, **attributes)


def outer(name, dtype, n):
    return getattr(op, name)(numbers(dtype, 100 * n, 1), numbers(dtype, 1, 1000))


def short_rows(name, dtype, n):
    return getattr(op, name)(numbers(dtype, 5000 * n, 3), Constant(numbers(dtype, 3)))


def power(dtype, exponent, n):
    return op.Pow(numbers(dtype, 20000 * n), number(exponent, dtype))


def cast(source, target, n):
    return op.Cast(numbers(source, 20000 * n), to=helper.np_dtype_to_tensor_dtype(np.dtype(target)))


def quantizing(dtype, channels, n):
    scale, zero = Constant(positive(*channels or [1]).reshape(channels) / 30), Constant(np.zeros(channels, dtype))
    return op.QuantizeLinear(floats(10 * n, 16, 200), scale, zero)


def dequantizing(dtype, channels, n):
    scale, zero = Constant(positive(*channels or [1]).reshape(channels)), Constant(np.zeros(channels, dtype))
    return op.DequantizeLinear(numbers(dtype, 10 * n, 16, 200), scale, zero)


def where(dtype, n):
    return op.Where(*(numbers(each, 100 * n, 200) for each in ("bool", dtype, dtype)))


def clip(dtype, n):
    return op.Clip(numbers(dtype, 20000 * n), number(1, dtype), number(6, dtype))


def quantized(n):
    return indices(256, 100 * n, 200, dtype="u1"), number(0.05), number(128, "u1")


JOBS = {f"{name}, {dtype}": partial(unary, name, dtype) for name in FUNCTIONS.split() for dtype in FLOATS}
for dtype in INTEGERS:
    JOBS |= {f"{name}, {dtype}": partial(unary, name, dtype) for name in ("Abs", "Neg", "Sign", "BitwiseNot")}
    JOBS |= {f"{name}, {dtype}": partial(binary, name, dtype) for name in ("Mod", "BitwiseAnd", "BitwiseXor")}
    JOBS[f"Mod, {dtype} by a number"] = partial(binary, "Mod", dtype, shape=())
for dtype in FLOATS + INTEGERS:
    JOBS |= {f"{name}, {dtype}": partial(binary, name, dtype) for name in ARITHMETIC.split()}
    for label, shape in SECOND_OPERANDS.items():
        JOBS |= {
            f"{name}, {dtype} {label}": partial(binary, name, dtype, shape=shape) for name in ("Mul", "Div", "Less")
        }
    JOBS |= {f"{name}, {dtype} outer": partial(outer, name, dtype) for name in ("Sub", "Equal")}
    JOBS[f"Add, {dtype} rows of 3"] = partial(short_rows, "Add", dtype)
    JOBS[f"Mod, {dtype} truncated"] = partial(binary, "Mod", dtype, fmod=1)
    JOBS |= {f"Pow, {dtype} to {exponent}": partial(power, dtype, exponent) for exponent in (2, 3)}
    JOBS |= {f"Where, {dtype}": partial(where, dtype), f"Clip, {dtype}": partial(clip, dtype)}
for name in ("And", "Or", "Xor", "Equal"):
    JOBS |= {f"{name}, bool": partial(binary, name, "bool"), f"{name}, bool outer": partial(outer, name, "bool")}
    JOBS[f"{name}, bool by a column"] = partial(binary, name, "bool", shape=(None, 1))
TYPES = [*FLOATS, *INTEGERS, "bool"]
JOBS |= {f"Cast, {a} to {b}": partial(cast, a, b) for a in TYPES for b in TYPES if a != b}
for dtype in ("uint8", "int8", "uint16", "int16"):
    for label, channels in {"": (), " by channel": (16,)}.items():
        JOBS[f"QuantizeLinear, {dtype}{label}"] = partial(quantizing, dtype, channels)
        JOBS[f"DequantizeLinear, {dtype}{label}"] = partial(dequantizing, dtype, channels)
JOBS |= {
    "Not": partial(unary, "Not", "bool"),
    "BitShift": partial(binary, "BitShift", "uint32", direction="RIGHT"),
    "Sum, of 4": lambda n: op.Sum(*(floats(100 * n, 200) for _ in range(4))),
    "Mean, of 4": lambda n: op.Mean(*(floats(100 * n, 200) for _ in range(4))),
    "Mul, by channel": lambda n: op.Mul(floats(n, 64, 28, 28), weights(64, 1, 1)),
    "Where, a mask": lambda n: op.Where(floats(1, 1, 64, 64) > 0, floats(n, 12, 64, 64), number(-1e9)),
    "DynamicQuantizeLinear": lambda n: op.DynamicQuantizeLinear(floats(100 * n, 200), outputs=3),
    "BiasGelu": lambda n: microsoft.BiasGelu(floats(100 * n, 200), weights(200)),
    "FastGelu": lambda n: microsoft.FastGelu(floats(100 * n, 200)),
    "QuickGelu": lambda n: microsoft.QuickGelu(floats(100 * n, 200)),
    "QLinearAdd": lambda n: microsoft.QLinearAdd(*quantized(n), *quantized(n), number(0.11), number(128, "u1")),
    "QLinearMul": lambda n: microsoft.QLinearMul(*quantized(n), *quantized(n), number(0.3), number(128, "u1")),
    "QLinearSigmoid": lambda n: microsoft.QLinearSigmoid(*quantized(n), number(1 / 256), number(0, "u1")),
    "MurmurHash3": lambda n: microsoft.MurmurHash3(indices(2**30, 10000 * n)),
}
