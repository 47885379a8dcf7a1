"""Operators that move elements or make them."""

from functools import partial

import numpy as np
from onnx import numpy_helper

from jobs.formula import RANDOM, Constant, floats, indices, ints, number, numbers, op, weights

ORDERS = {
    "a matrix": ((100, 200), (1, 0)),
    "heads": ((1, 64, 12, 32), (0, 2, 1, 3)),
    "to channels last": ((1, 32, 28, 28), (0, 2, 3, 1)),
    "to 3 channels last": ((1, 3, 96, 96), (0, 2, 3, 1)),
    "from 3 channels last": ((1, 96, 96, 3), (0, 3, 1, 2)),
    "windows": ((1, 4, 7, 4, 7, 24), (0, 1, 3, 2, 4, 5)),
}


def image(n):
    return floats(n, 32, 28, 28)


def transpose(dtype, shape, order, n):
    return op.Transpose(numbers(dtype, shape[0] * n, *shape[1:]), perm=order)


def pad(mode, n):
    return op.Pad(image(n), ints(0, 0, 2, 2, 0, 0, 2, 2), mode=mode)


def scatter_elements(axis, reduction, n):
    places = np.argsort(floats(100 * n, 200), axis)
    return op.ScatterElements(floats(100 * n, 200), places, floats(100 * n, 200), axis=axis, reduction=reduction)


def sum_by_segment(n):
    places = np.repeat(indices(100 * n, 400 * n, 1), 64, 1)
    return op.ScatterElements(floats(100 * n, 64), places, floats(400 * n, 64), reduction="add")


def scatter_points(n):
    places = np.stack(np.divmod(RANDOM.permutation(20000 * n)[: 5000 * n], 200), 1)
    return op.ScatterND(floats(100 * n, 200), places, floats(5000 * n))


JOBS = {
    f"Transpose, {dtype} {label}": partial(transpose, dtype, *order)
    for label, order in ORDERS.items()
    for dtype in ("float32", "int64", "uint8")
}
JOBS |= {f"Pad, {mode}": partial(pad, mode) for mode in ("constant", "reflect", "edge", "wrap")}
JOBS |= {
    f"ScatterElements, axis {axis}, {reduction}": partial(scatter_elements, axis, reduction)
    for axis in (0, 1)
    for reduction in ("none", "add", "max")
}
JOBS |= {
    "ScatterElements, segments": sum_by_segment,
    "ScatterND, rows": lambda n: op.ScatterND(
        floats(200 * n, 128), RANDOM.permutation(200 * n)[: 50 * n, None], floats(50 * n, 128)
    ),
    "ScatterND, points": scatter_points,
    "Gather, rows": lambda n: op.Gather(weights(30000, 384), indices(30000, 64 * n)),
    "Gather, rows of 4": lambda n: op.Gather(floats(1000, 4), indices(1000, 5000 * n)),
    "Gather, numbers": lambda n: op.Gather(floats(1000), indices(1000, 10000 * n)),
    "Gather, columns": lambda n: op.Gather(floats(100 * n, 200), indices(200, 100), axis=1),
    "Gather, one column": lambda n: op.Gather(floats(5000 * n, 4), number(2, "i8"), axis=1),
    "GatherElements, axis 0": lambda n: op.GatherElements(floats(100, 200), indices(100, 100 * n, 200)),
    "GatherElements, axis 1": lambda n: op.GatherElements(floats(100 * n, 200), indices(200, 100 * n, 200), axis=1),
    "GatherND, points": lambda n: op.GatherND(floats(200, 200), indices(200, 5000 * n, 2)),
    "GatherND, rows": lambda n: op.GatherND(floats(50, 50, 32), indices(50, 500 * n, 2)),
    "Compress": lambda n: op.Compress(floats(2000 * n, 10), numbers("bool", 2000 * n), axis=0),
    "Concat, channels": lambda n: op.Concat(image(n), image(n), axis=1),
    "Concat, columns": lambda n: op.Concat(*(floats(5000 * n, 1) for _ in range(4)), axis=1),
    "Concat, of 40": lambda n: op.Concat(*(floats(30 * n, 16) for _ in range(40)), axis=1),
    "Split, thirds": lambda n: op.Split(floats(50 * n, 384), outputs=3, axis=-1, num_outputs=3),
    "Split, columns": lambda n: op.Split(floats(5000 * n, 4), outputs=4, axis=-1, num_outputs=4),
    "Slice, stepped": lambda n: op.Slice(image(n), ints(0, 0), ints(28, 28), ints(2, 3), ints(2, 2)),
    "Slice, reversed": lambda n: op.Slice(floats(100 * n, 200), ints(-1), ints(-999), ints(1), ints(-1)),
    "Slice, columns": lambda n: op.Slice(floats(4000 * n, 6), ints(0), ints(4), ints(1)),
    "Pad, rows of 3": lambda n: op.Pad(floats(5000 * n, 3), ints(0, 0, 0, 1)),
    "Expand, rows": lambda n: op.Expand(floats(n, 1, 1, 128), ints(1, 2, 128, 128)),
    "Expand, columns": lambda n: op.Expand(floats(5000 * n, 1), ints(1, 4)),
    "Tile": lambda n: op.Tile(floats(20 * n, 64), ints(4, 4)),
    "Tile, rows of 2": lambda n: op.Tile(floats(2000 * n, 2), ints(1, 4)),
    "DepthToSpace": lambda n: op.DepthToSpace(image(n), blocksize=2),
    "DepthToSpace, CRD": lambda n: op.DepthToSpace(image(n), blocksize=4, mode="CRD"),
    "SpaceToDepth": lambda n: op.SpaceToDepth(image(n), blocksize=2),
    "CenterCropPad": lambda n: op.CenterCropPad(image(n), ints(24, 32), axes=[2, 3]),
    "ReverseSequence": lambda n: op.ReverseSequence(
        floats(4 * n, 50, 100), indices(50, 4 * n) + 1, batch_axis=0, time_axis=1
    ),
    "Trilu": lambda n: op.Trilu(floats(n, 150, 150)),
    "OneHot": lambda n: op.OneHot(indices(20, 1000 * n), number(20, "i8"), number([0, 1])),
    "Range": lambda n: op.Range(number(0, "i8"), np.array(20000 * n), number(1, "i8")),
    "ConstantOfShape": lambda n: op.ConstantOfShape(
        np.array([100 * n, 200]), value=numpy_helper.from_array(np.ones(1, "f4"))
    ),
    "EyeLike": lambda n: op.EyeLike(floats(100 * n, 200)),
    "Reshape": lambda n: op.Reshape(image(n), ints(-1, 784)),
    "Dropout": lambda n: op.Dropout(image(n)),
    "Shape": lambda n: op.Shape(image(n)),
    "SplitToSequence": lambda n: op.ConcatFromSequence(op.SplitToSequence(floats(100 * n, 200)), axis=1),
    "Gather, strings": lambda n: op.Gather(Constant(np.array(["one", "two"], object)), indices(2, 500 * n)),
}
