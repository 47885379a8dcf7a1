"""Convolutions, pools and resampling, each alone between channels-first images."""

from functools import partial

import numpy as np

from jobs.formula import Constant, floats, indices, ints, microsoft, number, op, positive, weights

#: The image, the number of output channels, the kernel, and attributes.
CONVOLUTIONS = {
    "3 x 3": ((32, 28, 28), 32, (3, 3), {}),
    "3 x 3 at stride 2": ((32, 28, 28), 64, (3, 3), {"strides": [2, 2]}),
    "1 x 1": ((64, 28, 28), 64, (1, 1), {}),
    "depthwise": ((32, 28, 28), 32, (3, 3), {"group": 32}),
    "depthwise 7 x 7": ((32, 28, 28), 32, (7, 7), {"group": 32}),
    "groups of 2": ((32, 28, 28), 32, (3, 3), {"group": 16}),
    "groups of 4": ((32, 28, 28), 32, (3, 3), {"group": 8}),
    "groups of 16": ((64, 28, 28), 64, (3, 3), {"group": 4}),
    "a stem": ((3, 112, 112), 32, (3, 3), {"strides": [2, 2]}),
    "a 7 x 7 stem": ((3, 112, 112), 64, (7, 7), {"strides": [2, 2]}),
    "patches": ((3, 112, 112), 96, (16, 16), {"strides": [16, 16], "pads": [0] * 4}),
    "from 1 channel": ((1, 64, 64), 16, (3, 3), {}),
    "to 1 channel": ((16, 64, 64), 1, (3, 3), {}),
    "to 3 channels": ((16, 64, 64), 3, (3, 3), {}),
    "a colour matrix": ((3, 96, 96), 3, (1, 1), {}),
    "a scale for each channel": ((32, 28, 28), 32, (1, 1), {"group": 32}),
    "depthwise of 8": ((8, 48, 48), 8, (3, 3), {"group": 8}),
    "depthwise, 4 for each": ((16, 28, 28), 64, (3, 3), {"group": 16}),
    "a blur": ((3, 64, 96), 3, (11, 11), {"group": 3}),
    "an edge filter": ((1, 128, 128), 2, (3, 3), {}),
    "1-D": ((64, 500), 64, (5,), {"dilations": [2]}),
    "1-D filter": ((1, 16000), 1, (31,), {}),
    "1-D filter bank": ((1, 16000), 64, (10,), {"strides": [5]}),
    "3-D": ((16, 8, 16, 16), 16, (3, 3, 3), {}),
    "3-D from 1 channel": ((1, 8, 32, 32), 16, (3, 3, 3), {}),
    "3-D of 1 x 3 x 3": ((32, 4, 16, 16), 32, (1, 3, 3), {}),
}
IN_BYTES = [
    "3 x 3",
    "1 x 1",
    "groups of 4",
    "a stem",
    "from 1 channel",
    "to 3 channels",
    "an edge filter",
    "1-D filter",
]
IN_BYTES += [label for label in CONVOLUTIONS if label.startswith("depthwise")]
TRANSPOSED = {
    "2 x 2": ((32, 28, 28), 16, (2, 2), {"strides": [2, 2]}),
    "4 x 4": ((64, 8, 8), 64, (4, 4), {"strides": [2, 2]}),
    "to 3 channels": ((16, 32, 32), 3, (4, 4), {"strides": [2, 2]}),
    "depthwise": ((16, 28, 28), 16, (4, 4), {"strides": [2, 2], "group": 16}),
    "1-D": ((64, 100), 32, (16,), {"strides": [8]}),
    "1-D of 1 channel": ((1, 8000), 1, (12,), {"strides": [2]}),
    "1-D overlap-add": ((130, 100), 1, (128,), {"strides": [32]}),
}
POOLS = {
    "3 x 3": ((32, 56, 56), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}),
    "2 x 2": ((32, 56, 56), {"kernel_shape": [2, 2], "strides": [2, 2]}),
    "5 x 5": ((32, 20, 20), {"kernel_shape": [5, 5], "pads": [2] * 4}),
    "the whole image": ((512, 7, 7), {"kernel_shape": [7, 7]}),
    "1 channel": ((1, 160, 160), {"kernel_shape": [3, 3], "pads": [1] * 4}),
    "3 wide": ((24, 500, 3), {"kernel_shape": [3, 3]}),
    "7 x 1": ((64, 300, 1), {"kernel_shape": [7, 1]}),
    "1-D": ((32, 1000), {"kernel_shape": [4], "strides": [4]}),
    "3-D": ((8, 16, 16, 16), {"kernel_shape": [2, 2, 2], "strides": [2, 2, 2]}),
}


def image(n):
    return floats(n, 32, 28, 28)


def convolve(x, filters, in_bytes, **attributes):
    if not in_bytes:
        return op.Conv(x, weights(*filters), weights(filters[0]), **attributes)
    w = Constant(indices(128, *filters, dtype="i1") - 64), number(0.001), number(0, "i1")
    return op.QLinearConv(x, number(0.02), number(128, "u1"), *w, number(0.05), number(128, "u1"), **attributes)


def pixels(in_bytes, *shape):
    return indices(256, *shape, dtype="u1") if in_bytes else floats(*shape)


def conv(shape, channels, kernel, attributes, n, in_bytes=False):
    filters = (channels, shape[0] // attributes.get("group", 1), *kernel)
    attributes = {"pads": [size // 2 for size in kernel] * 2, **attributes}
    return convolve(pixels(in_bytes, n, *shape), filters, in_bytes, **attributes)


def between_layers(group_size, n, in_bytes=False):
    """A grouped convolution whose neighbours have their channels last."""
    x = pixels(in_bytes, n, 16, 28, 28)
    for inputs, outputs, kernel, group in ((16, 64, 1, 1), (64, 64, 3, 64 // group_size), (64, 16, 1, 1)):
        x = convolve(x, (outputs, inputs // group, kernel, kernel), in_bytes, group=group, pads=[kernel // 2] * 4)
    return x


def conv_transpose(shape, channels, kernel, attributes, n):
    filters = weights(shape[0], channels // attributes.get("group", 1), *kernel)
    return op.ConvTranspose(floats(n, *shape), filters, **attributes)


def pool(name, shape, attributes, n):
    return getattr(op, name)(floats(n, *shape), **attributes)


def resize(shape, factor, mode, n, **attributes):
    return op.Resize(floats(n, *shape), None, number([1, 1, factor, factor]), mode=mode, **attributes)


def boxes(count):
    return np.sort(positive(count, 2, 2) * 24, 1).reshape(count, 4)


JOBS = {f"Conv, {label}": partial(conv, *layer) for label, layer in CONVOLUTIONS.items()}
JOBS |= {f"QLinearConv, {label}": partial(conv, *CONVOLUTIONS[label], in_bytes=True) for label in IN_BYTES}
JOBS |= {f"ConvTranspose, {label}": partial(conv_transpose, *layer) for label, layer in TRANSPOSED.items()}
for size in (2, 4, 8):
    JOBS[f"Conv, groups of {size} between layers"] = partial(between_layers, size)
    JOBS[f"QLinearConv, groups of {size} between layers"] = partial(between_layers, size, in_bytes=True)
for name in ("MaxPool", "AveragePool", "LpPool"):
    JOBS |= {f"{name}, {label}": partial(pool, name, *layer) for label, layer in POOLS.items()}
    JOBS[f"Global{name}"] = partial(pool, f"Global{name}", (512, 7, 7), {})
for mode in ("nearest", "linear", "cubic"):
    JOBS[f"Resize, {mode} up"] = partial(resize, (16, 28, 28), 2, mode)
    JOBS[f"Resize, {mode} down"] = partial(resize, (3, 200, 200), 0.37, mode)
JOBS |= {
    "Resize, antialiased": partial(resize, (3, 200, 200), 0.37, "linear", antialias=1),
    "Resize, a signal": lambda n: op.Resize(floats(1, 1, 6000 * n), None, number([1, 1, 1.5]), mode="linear"),
    "Conv, a fed filter": lambda n: op.Conv(floats(n, 1, 128, 128), floats(1, 1, 3, 3)),
    "Conv, fed weights": lambda n: op.Conv(image(n), floats(32, 32, 3, 3) / 16),
    "ConvInteger, 3 channels": lambda n: op.ConvInteger(
        indices(256, n, 3, 64, 64, dtype="u1"), Constant(indices(128, 16, 3, 3, 3, dtype="u1"))
    ),
    "MaxPool, with indices": lambda n: op.MaxPool(image(n), kernel_shape=[2, 2], strides=[2, 2], outputs=2),
    "MaxPool, uint8": lambda n: op.MaxPool(
        indices(256, n, 32, 56, 56, dtype="u1"), kernel_shape=[2, 2], strides=[2, 2]
    ),
    "MaxUnpool": lambda n: op.MaxUnpool(
        image(n), 4 * np.arange(n * 32 * 784).reshape(n, 32, 28, 28), kernel_shape=[2, 2], strides=[2, 2]
    ),
    "Col2Im": lambda n: op.Col2Im(floats(n, 8 * 9, 784), ints(28, 28), ints(3, 3), pads=[1] * 4),
    "Col2Im, patches": lambda n: op.Col2Im(floats(n, 3 * 64, 144), ints(96, 96), ints(8, 8), strides=[8, 8]),
    "GridSample": lambda n: op.GridSample(image(n), floats(n, 28, 28, 2) / 2),
    "GridSample, 3 channels": lambda n: op.GridSample(floats(n, 3, 64, 64), floats(n, 64, 64, 2) / 2),
    "AffineGrid": lambda n: op.AffineGrid(floats(n, 2, 3), ints(n, 3, 96, 96)),
    "DeformConv": lambda n: op.DeformConv(image(n), weights(32, 32, 3, 3), floats(n, 18, 26, 26)),
    "RoiAlign": lambda n: op.RoiAlign(
        image(1), boxes(10 * n), np.zeros(10 * n, "i8"), output_height=7, output_width=7, sampling_ratio=2
    ),
    "CropAndResize": lambda n: microsoft.CropAndResize(
        image(1), boxes(10 * n) / 28, np.zeros(10 * n, "i4"), number([14, 14], "i4")
    ),
}
