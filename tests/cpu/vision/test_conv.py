import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ortolan
from support.arrays import layouts, random_array, seeds, with_layout
from support.models import Op, assert_close, run_ortolan


def taps(windows, kernel, strides, dilations):
    """Each tap, and the slices of the padded image that it meets."""
    for tap in np.ndindex(*kernel):
        axes = zip(tap, windows, strides, dilations, strict=True)
        yield (..., *tap), (..., *(slice(t * d, t * d + n * s, s) for t, n, s, d in axes))


def convolve(x, w, b=None, *, group=1, strides=None, dilations=None, pads=None):
    rank = x.ndim - 2
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, pads or [0] * 2 * rank
    x = np.pad(x.astype("f8"), [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    sizes = (np.array(x.shape[2:]) - (np.array(w.shape[2:]) - 1) * dilations - 1) // strides + 1
    y = np.zeros((len(x), group, len(w) // group, sizes.prod()))
    for tap, pixels in taps(sizes, w.shape[2:], strides, dilations):
        matrix = w[tap].astype("f8").reshape(group, len(w) // group, w.shape[1])
        y += matrix @ x[pixels].reshape(len(x), group, w.shape[1], sizes.prod())
    y = y.reshape(len(x), len(w), *sizes)
    return (y if b is None else y + b.astype("f8").reshape(-1, *[1] * rank)).astype(w.dtype)


def convolve_transposed(x, w, b, *, group, strides, dilations, pads, output_padding):
    rank = x.ndim - 2
    full = (np.array(x.shape[2:]) - 1) * strides + (np.array(w.shape[2:]) - 1) * dilations + 1 + output_padding
    y = np.zeros((len(x), w.shape[1] * group, *full))
    for tap, pixels in taps(x.shape[2:], w.shape[2:], strides, dilations):
        matrix = w[tap].astype("f8").reshape(group, -1, w.shape[1]).swapaxes(1, 2)
        y[pixels] += (matrix @ x.reshape(len(x), group, len(w) // group, -1)).reshape(*y.shape[:2], *x.shape[2:])
    y = y[(..., *(slice(pads[k], full[k] - pads[rank + k]) for k in range(rank)))]
    return (y + b.reshape(-1, *[1] * rank)).astype(w.dtype)


def assert_sums_close(got, expected):
    assert_close(got, expected, rtol=0, atol=1e-5 * np.abs(expected).max(initial=1))


def per_axis(data, rank, low, high):
    return data.draw(st.lists(st.integers(low, high), min_size=rank, max_size=rank))


@pytest.mark.parametrize("rank", [1, 2, 3, 4])
@given(st.data(), st.sampled_from([1, 1, 2, 9]), st.sampled_from(["float32", "float32", "float64"]), layouts, seeds)
def test_conv(rank, data, group, dtype, layout, seed):
    inputs, outputs = (data.draw(st.sampled_from([1, 3, 17, 33] if group < 9 else [1, 1, 2])) for _ in range(2))
    kernel, pads = per_axis(data, rank, 1, 4 - rank // 3), per_axis(data, 2 * rank, 0, 3 - rank // 2)
    strides, dilations = per_axis(data, rank, 1, 3), per_axis(data, rank, 1, 2)
    spare = per_axis(data, rank, 0, 24 // rank**2)
    sizes = [max((kernel[k] - 1) * dilations[k] + 1 + spare[k] - pads[k] - pads[rank + k], 1) for k in range(rank)]
    x = with_layout(random_array((data.draw(st.integers(1, 2)), group * inputs, *sizes), dtype, seed), layout)
    w = random_array((group * outputs, inputs, *kernel), dtype, seed + 1)
    b = random_array(group * outputs, dtype, seed + 2) if seed % 2 else None
    attributes = {"group": group, "strides": strides, "dilations": dilations, "pads": pads}
    for y in Op("Conv", **attributes).each_way(x, w, b):
        assert_sums_close(y, convolve(x, w, b, **attributes))


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "attributes"),
    [
        # Winograd and Toom-Cook, by tiles and by columns.
        ((2, 19, 30, 27), (21, 19, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((3, 70, 7, 7), (90, 70, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((3, 150, 7, 7), (96, 150, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((2, 80, 5, 11), (48, 80, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((1, 40, 300), (40, 40, 6), {"pads": [10, 0], "dilations": [2]}),
        ((1, 130, 45, 41), (100, 130, 3, 3), {"pads": [0, 2, 1, 0]}),
        ((1, 32, 31, 37), (32, 32, 3, 3), {"pads": [9, 9, 2, 3], "dilations": [2, 3]}),
        ((1, 32, 20, 20), (40, 32, 5, 5), {"pads": [2, 2, 2, 2]}),
        ((1, 48, 20, 31), (40, 48, 2, 2), {"pads": [0, 0, 1, 1]}),
        ((2, 33, 500), (35, 33, 3), {"pads": [1, 1]}),
        ((1, 32, 700), (32, 32, 5), {"pads": [12, 12], "dilations": [6]}),
        ((2, 64, 900), (64, 64, 7), {"pads": [72, 0], "dilations": [12]}),
        ((2, 64, 200, 1), (48, 64, 5, 1), {"pads": [2, 0, 1, 0]}),
        ((2, 96, 17, 17), (80, 96, 7, 1), {"pads": [3, 0, 3, 0]}),
        ((2, 96, 24, 3, 5), (80, 96, 3, 1, 1), {"pads": [2, 0, 0, 1, 0, 0], "dilations": [2, 1, 1]}),
        ((2, 48, 5, 60), (64, 48, 1, 7), {"pads": [0, 3, 0, 3]}),
        ((2, 32, 3, 20, 17), (40, 32, 1, 3, 3), {"pads": [0, 1, 1] * 2}),
        ((2, 32, 3, 20, 17), (40, 32, 1, 3, 3), {"pads": [1, 1, 1] * 2}),
        ((1, 200, 90), (150, 200, 7), {"pads": [3, 3]}),
        # The same with a stride, and in groups.
        ((2, 96, 37, 42), (100, 96, 3, 3), {"pads": [1, 0, 1, 1], "strides": [2, 2]}),
        ((2, 48, 24, 29), (70, 48, 4, 4), {"pads": [1, 1, 1, 1], "strides": [2, 2]}),
        ((2, 260, 303), (250, 260, 3), {"strides": [2]}),
        ((2, 130, 36), (128, 130, 4), {"pads": [2, 0], "strides": [2]}),
        ((2, 72, 19, 22), (99, 24, 3, 3), {"pads": [1, 1, 1, 1], "group": 3}),
        ((2, 200, 150), (160, 100, 5), {"pads": [4, 4], "dilations": [2], "group": 2}),
        # Volumes, also with frames that are strided, dilated or all padding.
        ((2, 150, 3, 9, 10), (80, 150, 3, 3, 3), {"pads": [1, 1, 1] * 2}),
        ((2, 19, 7, 18, 13), (35, 19, 2, 3, 3), {"pads": [5, 1, 0] * 2, "strides": [2, 1, 1], "dilations": [3, 2, 1]}),
        ((2, 19, 7, 18, 13), (35, 19, 2, 3, 3), {"pads": [5, 1, 0] * 2, "strides": [2, 1, 1], "dilations": [1, 2, 1]}),
        ((1, 70, 5, 18, 24), (130, 70, 3, 3, 3), {"pads": [1, 1, 1] * 2, "strides": [2, 2, 2]}),
        ((1, 48, 4, 12, 16), (64, 24, 3, 3, 3), {"pads": [1, 1, 1] * 2, "group": 2}),
        ((1, 24, 4, 12, 16), (32, 24, 3, 3, 3), {"pads": [2, 2, 2] * 2, "dilations": [2, 2, 2]}),
        # Weights that do not fit the cache, few pixels, and taps that meet only padding.
        ((1, 300, 15, 15), (200, 300, 1, 1), {}),
        ((2, 40, 24, 24), (70, 40, 3, 3), {"pads": [12] * 4, "dilations": [12, 12]}),
        ((1, 40, 9, 9), (70, 40, 3, 3), {"pads": [24] * 4, "dilations": [24, 24]}),
        ((1, 129, 1), (128, 129, 3), {"pads": [1, 1]}),
        ((1, 3, 32, 48), (40, 3, 16, 16), {"strides": [16, 16]}),
        # Few outputs.
        ((2, 32, 301), (1, 32, 7), {"pads": [3, 3]}),
        ((1, 19, 13, 11), (3, 19, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((1, 70, 5, 5), (2, 70, 1, 1), {}),
        # Depthwise.
        *[((2, 21, 19, 23), (21, 1, k, k), {"group": 21, "pads": [k // 2] * 4, "strides": [s, s]})
          for k in (3, 5, 7) for s in (1, 2)],
        ((1, 16, 700), (48, 1, 3), {"group": 16, "dilations": [9]}),
        # Empty.
        ((0, 2, 5), (3, 2, 3), {}),
        ((1, 0, 5), (3, 0, 3), {}),
        ((1, 2, 0), (3, 2, 3), {"pads": [2, 2]}),
        ((1, 2, 2), (3, 2, 3), {}),
    ],
)  # fmt: skip
def test_each_algorithm_and_that_the_batch_changes_no_bit(x_shape, w_shape, attributes):
    x, w, b = random_array(x_shape), random_array(w_shape, seed=1), random_array(w_shape[0], seed=2)
    conv = Op("Conv", **attributes).each_way
    results = conv(x, w, b)
    for y in results:
        assert_sums_close(y, convolve(x, w, b, **attributes))
    assert_close(run_ortolan(*Op("Conv", **attributes).model(x, w, b))[0], results[2], rtol=0, atol=0)
    if len(x) > 1:
        assert_close(conv(x[-1:], w, b), [y[-1:] for y in results], rtol=0, atol=0)


@pytest.mark.parametrize(("auto_pad", "pads"), [("SAME_UPPER", [1, 2]), ("SAME_LOWER", [2, 1]), ("VALID", [0, 0])])
def test_automatic_padding_counts_the_dilation(auto_pad, pads):
    x, w, attributes = random_array((1, 2, 8)), random_array((3, 2, 3)), {"strides": [2], "dilations": [2]}
    assert_sums_close(
        Op("Conv", opset=7, auto_pad=auto_pad, **attributes)(x, w), convolve(x, w, pads=pads, **attributes)
    )


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_floats(dtype):
    x, w = random_array((1, 8, 6, 6), dtype), random_array((8, 8, 3, 3), dtype)
    assert_close(Op("Conv")(x, w), convolve(x, w), rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize("rank", [1, 2, 3])
@given(st.data(), st.sampled_from([1, 1, 3]), st.sampled_from(["float32", "float32", "float64"]), seeds)
def test_conv_transpose(rank, data, group, dtype, seed):
    inputs, outputs = (data.draw(st.sampled_from([1, 3, 17])) for _ in range(2))
    strides = per_axis(data, rank, 1, 3)
    attributes = {
        "group": group,
        "strides": strides,
        "dilations": per_axis(data, rank, 1, 2),
        "pads": per_axis(data, 2 * rank, 0, 1),
        "output_padding": [data.draw(st.integers(0, stride - 1)) for stride in strides],
    }
    x = random_array((2, group * inputs, *per_axis(data, rank, 3, 9 - rank)), dtype, seed)
    w = random_array((group * inputs, outputs, *per_axis(data, rank, 1, 4)), dtype, seed + 1)
    b = random_array(group * outputs, dtype)
    for y in Op("ConvTranspose", **attributes).each_way(x, w, b):
        assert_sums_close(y, convolve_transposed(x, w, b, **attributes))


@pytest.mark.parametrize(
    "attributes",
    [
        {"strides": [8], "pads": [4, 4]},
        {"strides": [16]},
        {"strides": [3], "auto_pad": "SAME_UPPER"},
        {"strides": [3], "auto_pad": "SAME_LOWER"},
        {"strides": [2], "output_shape": [1011]},
    ],
)
def test_conv_transpose_of_long_rows(attributes):
    x, w = random_array((1, 5, 500)), random_array((5, 6, 16))
    op = Op("ConvTranspose", opset=11, **attributes)
    assert_sums_close(op(x, w), op.onnxruntime(x, w))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("group", "offset_group"), [(1, 1), (2, 3), (6, 2)])
def test_deform_conv(dtype, group, offset_group):
    x, w, b = random_array((2, 6, 9, 12), dtype), random_array((12, 6 // group, 3, 2), dtype), random_array(12, dtype)
    offset, mask = (random_array((2, k * 6 * offset_group, 5, 12), dtype, k) for k in (2, 1))
    op = Op(
        "DeformConv", opset=19, group=group, offset_group=offset_group, strides=[2, 1], pads=[1] * 4, dilations=[1, 2]
    )
    assert_sums_close(op(x, w, offset * 3, b, mask), op.onnxruntime(x, w, offset * 3, b, mask))


def test_deform_conv_without_offsets_is_conv():
    x, w = random_array((1, 2, 4, 5, 6)), random_array((3, 2, 2, 2, 2))
    assert_sums_close(Op("DeformConv")(x, w, np.zeros((1, 24, 3, 4, 5), "f4")), convolve(x, w))


@pytest.mark.parametrize(
    ("op", "x_shape", "w_shape", "message"),
    [
        (Op("Conv"), (1, 4, 8), (2, 3, 3), r"has 4 channels, but the weight \[2, 3, 3\] with group 1 takes 3"),
        (Op("Conv"), (1, 3, 8, 8), (2, 3, 3), "same number of axes"),
        (Op("Conv"), (1, 3, 2), (2, 3, 5), "has size 2 .* but the window spans 5"),
        (Op("Conv"), (1, 3, 2), (2, 3, 0), "at least one tap"),
        (Op("Conv", group=2), (1, 4, 8), (3, 2, 3), "3 filters, which do not divide into 2 groups"),
        (Op("Conv", group=0), (1, 4, 8), (3, 2, 3), "'group' is 0"),
        (Op("Conv", strides=[0]), (1, 2, 8), (3, 2, 3), r"'strides' is \[0\]"),
        (Op("Conv", dilations=[2**62]), (1, 2, 8), (3, 2, 3), "'dilations' is"),
        (Op("Conv", pads=[1, 1, 1, 1]), (1, 2, 8), (3, 2, 3), "'pads' has 4 items"),
        (Op("Conv", pads=[1, 1], auto_pad="VALID"), (1, 2, 8), (3, 2, 3), "exclude each other"),
        (
            Op("Conv", kernel_shape=[2]),
            (1, 2, 8),
            (3, 2, 3),
            r"'kernel_shape' is \[2\], but the weight's kernel is \[3\]",
        ),
        (Op("ConvTranspose"), (1, 2, 8), (3, 2, 3), "does not suit the weight"),
        (Op("ConvTranspose", pads=[9, 9]), (1, 2, 8), (2, 2, 3), "leaves -8 after the padding is cut"),
    ],
)
def test_errors(op, x_shape, w_shape, message):
    with pytest.raises(ortolan.Error, match=message):
        op(random_array(x_shape), random_array(w_shape))


@pytest.mark.parametrize(("dilation", "weight"), [(1, np.inf), (1, -1e-10), (2, -1e-10)])
def test_passing_over_padding_changes_no_bit(dilation, weight):
    x, w = np.full((2, 2, 1 + dilation, 5), 1e-30, "f4"), np.full((1, 2, 3, 1), weight, "f4")
    w[:, :, 2] = 1e-10
    op = Op("Conv", pads=[dilation, 0, dilation, 0], dilations=[dilation, 1])
    assert op(x, w)[1:].tobytes() == op(x[1:], w).tobytes()


@pytest.mark.parametrize(
    ("sizes", "kernel", "attributes"),
    [
        ((37, 50), (3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 0]}),
        ((150, 131), (5, 3), {"dilations": [1, 2], "pads": [2, 3, 0, 1]}),
        ((9, 10), (3, 3), {}),
        ((6, 9, 14), (2, 3, 2), {"strides": [1, 1, 2], "pads": [1] * 6}),
        ((9000,), (10,), {"strides": [5]}),
    ],
)
def test_many_filters_on_few_channels(sizes, kernel, attributes):
    arguments = random_array((2, 2, *sizes)), random_array((45, 2, *kernel), seed=1), random_array((45,), seed=2)
    conv = Op("Conv", opset=22, **attributes)
    assert_close(conv(*arguments), conv.onnxruntime(*arguments), 1e-4, 1e-4)


@pytest.mark.parametrize(("kernel", "stride", "dilation"), [(1, 3, 2), (2, 5, 1), (3, 4, 2), (3, 4, 4), (2, 6, 4)])
def test_a_stride_that_leaves_pixels_unread(kernel, stride, dilation):
    x, w = random_array((2, 3, 50, 61)), random_array((2, 3, kernel, kernel), seed=1)
    attributes = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": [1, 2, 3, 0]}
    for y in Op("Conv", **attributes).each_way(x, w):
        assert_sums_close(y, convolve(x, w, **attributes))


@pytest.mark.parametrize(("kernel", "filters"), [((1, 1), 22), ((3, 2), 2), ((5,), 6)])
@pytest.mark.parametrize("length", [9, 70, 1500])
def test_an_image_without_padding(kernel, filters, length):
    x = random_array((2, 10, length, 13)[: 2 + len(kernel)])
    w, b = random_array((filters, 5, *kernel), seed=1), random_array((filters,), seed=2)
    for y in Op("Conv", group=2).each_way(x, w, b):
        assert_sums_close(y, convolve(x, w, b, group=2))


@pytest.mark.parametrize("sizes", [(37, 41), (400, 50), (30001,)])
@pytest.mark.parametrize(("kernel", "stride", "pad"), [(2, 2, 0), (3, 2, 1), (4, 3, 1), (4, 4, 0), (1, 2, 0)])
def test_conv_transpose_of_few_channels(sizes, kernel, stride, pad):
    rank = len(sizes)
    arguments = random_array((2, 3, *sizes)), random_array((3, 5, *[kernel] * rank), seed=1), random_array((5,), seed=2)
    op = Op("ConvTranspose", opset=11, strides=[stride] * rank, pads=[pad] * 2 * rank)
    for y in op.each_way(*arguments):
        assert_sums_close(y, op.onnxruntime(*arguments))
