"""Reductions, searches and norms, along long and short axes."""

from functools import partial

from jobs.formula import Constant, floats, indices, ints, microsoft, number, numbers, op, positive, weights

#: The sizes after a first axis that grows with the scale, and the axis that is worked along.
AXES = {
    "rows": (50, (400,), 1),
    "rows of 3": (5000, (3,), 1),
    "rows of 6": (3000, (6,), 1),
    "rows of 20": (1000, (20,), 1),
    "columns": (50, (400,), 0),
    "3 columns": (5000, (3,), 0),
    "channels": (1, (21, 1000), 1),
}
RARE = ["ReduceMin", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp"]


def along(name, dtype, layout, n):
    first, rest, axis = AXES[layout]
    x, operator = numbers(dtype, first * n, *rest), getattr(op, name)
    if name.startswith("Reduce"):
        return operator(x, ints(axis))
    if name == "TopK":
        return operator(x, ints(min(x.shape[axis] - 1, 10)), axis=axis, outputs=2)
    return operator(x, number(axis, "i8")) if name == "CumSum" else operator(x, axis=axis)


def whole(name, dtype, n):
    return getattr(op, name)(numbers(dtype, 100 * n, 200))


def norm(name, dtype, size, n):
    return getattr(op, name)(numbers(dtype, 20000 * n // size, size), Constant(numbers(dtype, size)))


def by_channel(name, parameters, shape, n, **attributes):
    return getattr(op, name)(
        floats(shape[0] * n, *shape[1:]), *[Constant(positive(shape[1]))] * parameters, **attributes
    )


JOBS = {}
for layout in AXES:
    COMMON = ["ReduceSum", "ReduceMean", "ReduceMax", "ArgMax", "TopK", "CumSum", "Softmax"]
    for name in [*COMMON, *RARE, "LogSoftmax", "Hardmax", "LpNormalization"]:
        JOBS[f"{name}, {layout}"] = partial(along, name, "float32", layout)
    for dtype in ("float64", "int64") if layout in ("rows", "rows of 3", "columns") else ():
        JOBS |= {f"{name}, {dtype} {layout}": partial(along, name, dtype, layout) for name in COMMON}
for dtype in ("float32", "float64", "int64", "int32"):
    JOBS |= {f"{name}, all {dtype}": partial(whole, name, dtype) for name in ("ReduceSum", "ReduceMax")}
for name in ("LayerNormalization", "RMSNormalization"):
    JOBS |= {f"{name}, of {size}": partial(norm, name, "float32", size) for size in (4, 20, 384)}
    JOBS |= {f"{name}, {dtype}": partial(norm, name, dtype, 384) for dtype in ("float64", "float16")}
for label, shape in {"image": (1, 32, 28, 28), "of 4": (16, 256, 4), "of 49": (1, 512, 7, 7)}.items():
    JOBS[f"BatchNormalization, {label}"] = partial(by_channel, "BatchNormalization", 4, shape)
    JOBS[f"InstanceNormalization, {label}"] = partial(by_channel, "InstanceNormalization", 2, shape)
    JOBS[f"GroupNormalization, {label}"] = partial(by_channel, "GroupNormalization", 2, shape, num_groups=8)
JOBS |= {
    "BatchNormalization, table": partial(by_channel, "BatchNormalization", 4, (1000, 16)),
    "BatchNormalization, few rows": partial(by_channel, "BatchNormalization", 4, (1, 4096)),
    "LRN": lambda n: op.LRN(floats(n, 32, 28, 28), size=5),
    "MeanVarianceNormalization": lambda n: op.MeanVarianceNormalization(floats(n, 32, 28, 28)),
    "SkipLayerNormalization": lambda n: microsoft.SkipLayerNormalization(
        floats(n, 50, 384), floats(n, 50, 384), weights(384), weights(384)
    ),
    "ArgMax, logits": lambda n: op.ArgMax(floats(n, 32000), axis=-1),
    "TopK, logits": lambda n: op.TopK(floats(n, 32000), ints(50), outputs=2),
    "TopK, a sort": lambda n: op.TopK(floats(n, 2000), ints(2000), outputs=2),
    "LogSoftmax, logits": lambda n: op.LogSoftmax(floats(n, 32000)),
    "SoftmaxCrossEntropyLoss": lambda n: op.SoftmaxCrossEntropyLoss(floats(50 * n, 400), indices(400, 50 * n)),
    "NegativeLogLikelihoodLoss": lambda n: op.NegativeLogLikelihoodLoss(floats(500 * n, 40), indices(40, 500 * n)),
    "Unique": lambda n: op.Unique(indices(1000, 5000 * n), outputs=4),
    "NonZero": lambda n: op.NonZero(floats(100 * n, 200) > 1),
    "NonMaxSuppression": lambda n: op.NonMaxSuppression(
        positive(1, 500 * n, 4), positive(1, 2, 500 * n), ints(100), number([0.5])
    ),
}
