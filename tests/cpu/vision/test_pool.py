import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ortolan
from support.arrays import random_array, seeds
from support.graphs import Graph
from support.models import Op, assert_close


@st.composite
def windows(draw):
    """The shape of an image, and the attributes of a window that always meets it."""
    rank = draw(st.integers(1, 3))
    kernel = [draw(st.integers(1, 4)) for _ in range(rank)]
    dilations = [draw(st.integers(1, 2)) for _ in range(rank)]
    sizes = [k * d + draw(st.integers(0, 40 // rank**2)) for k, d in zip(kernel, dilations, strict=True)]
    return (draw(st.integers(1, 2)), draw(st.sampled_from([1, 3, 9, 35])), *sizes), {
        "kernel_shape": kernel,
        "dilations": dilations,
        "strides": [draw(st.integers(1, 4)) for _ in range(rank)],
        "pads": [draw(st.integers(0, k - 1)) for k in kernel * 2],
        "ceil_mode": draw(st.integers(0, 1)),
    }


@given(windows(), st.sampled_from(["float32", "float64", "int8", "uint8"]), st.integers(0, 1), seeds)
def test_max_pool(window, dtype, storage_order, seed):
    x = random_array(window[0], dtype, seed)
    with_indices = Op("MaxPool", opset=22, outputs=2, storage_order=storage_order, **window[1])
    expected = with_indices.onnxruntime(x)
    assert_close(with_indices(x), expected, rtol=0, atol=0)
    assert_close(Op("MaxPool", **window[1])(x), expected[0], rtol=0, atol=0)


@given(windows(), st.sampled_from(["float32", "float64"]), st.integers(0, 1), seeds)
def test_average_pool(window, dtype, count_include_pad, seed):
    x = random_array(window[0], "float32", seed)
    op = Op("AveragePool", opset=22, count_include_pad=count_include_pad, **window[1])
    assert_close(op(x.astype(dtype)), op.onnxruntime(x).astype(dtype))


@given(windows(), st.integers(1, 3), seeds)
def test_lp_pool(window, p, seed):
    x, op = random_array(window[0], "float32", seed), Op("LpPool", opset=22, p=p, **window[1])
    assert_close(op(x), op.onnxruntime(x))


@pytest.mark.parametrize("opset", [18, 22])
@pytest.mark.parametrize(
    "placing", [{}, {"ceil_mode": 1}, {"pads": [0, 1, 0, 0]}, {"auto_pad": "VALID", "ceil_mode": 1}]
)
@pytest.mark.parametrize("name", ["MaxPool", "LpPool", "AveragePool", "padded AveragePool"])
def test_a_window_may_exceed_the_input(name, placing, opset):
    counting = {"count_include_pad": 1} if " " in name else {}
    op = Op(name.split()[-1], opset=opset, kernel_shape=[3, 5], strides=[2, 3], **placing, **counting)
    for sizes in (2, 9), (6, 3), (2, 4), (1, 9):
        x = random_array((2, 3, *sizes))
        assert_close(op(x), op.onnxruntime(x))


def test_a_wide_window_after_a_convolution():
    g = Graph(opset=18)
    image = g.Relu(g.Conv(g.input((1, 4, 5, 9), dynamic=(2, 3)), g.weight(8, 4, 1, 1)))
    pooled = g.AveragePool(image, kernel_shape=[3, 4], strides=[3, 4], count_include_pad=1)
    assert (
        "ChannelsLastAveragePool" in g.check(pooled, g.Shape(pooled), also=[{"x0": random_array((1, 4, 2, 1))}]).steps
    )


def test_the_average_of_padding_alone_is_zero():
    op = Op("AveragePool", kernel_shape=[2], dilations=[3], pads=[1, 1])
    assert_close(op(np.ones((1, 1, 2), "f4")), np.zeros((1, 1, 1), "f4"))


def test_the_part_of_a_window_that_rounding_up_adds_is_not_padding():
    op = Op("AveragePool", kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1, count_include_pad=1)
    assert_close(op(np.full((1, 1, 4), 6, "f4")), np.array([[[4, 6, 3]]], "f4"))


def test_max_pool_keeps_nan_and_infinity():
    x = np.array([[[1, np.nan, 2, -np.inf, -np.inf] * 4]], "f4")
    y, indices = Op("MaxPool", outputs=2, kernel_shape=[2])(x)
    assert_close(y, np.maximum(x[..., :-1], x[..., 1:]))
    assert_close(x.ravel()[indices], y)


@pytest.mark.parametrize("shape", [(2, 3, 33), (1, 17, 5, 7), (2, 2, 1, 3, 4), (0, 2, 3, 3)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_global_pools(shape, dtype):
    x, over = random_array(shape, dtype), {"axis": tuple(range(2, len(shape))), "keepdims": True}
    assert_close(Op("GlobalMaxPool")(x), x.max(**over))
    assert_close(Op("GlobalAveragePool")(x), x.mean(**over))
    for p in (1, 2, 3):
        assert_close(Op("GlobalLpPool", p=p)(x), (np.abs(x) ** p).sum(**over) ** (1 / p))


@pytest.mark.parametrize("shape", [None, np.array([2, 3, 6, 8])])
def test_max_unpool_puts_each_maximum_back(shape):
    x, window = random_array((2, 3, 6, 8)), {"kernel_shape": [2, 2], "strides": [2, 2]}
    y, indices = Op("MaxPool", outputs=2, **window)(x)
    assert_close(Op("MaxUnpool", **window)(y, indices, shape), np.where(x == y.repeat(2, 2).repeat(2, 3), x, 0))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint64", "complex64", "bool"])
def test_col2im(dtype):
    x, sizes = np.abs(random_array((2, 12, 12), "int8")), (np.array([5, 6]), np.array([2, 3]))
    op = Op("Col2Im", opset=18, strides=[2, 1], dilations=[1, 2], pads=[1, 1, 0, 1])
    assert_close(op(x.astype(dtype), *sizes), op.onnxruntime(x.astype("f4"), *sizes).astype(dtype))


IMAGE = np.ones((1, 1, 2, 2), "f4")


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        (Op("MaxPool"), [IMAGE], "'kernel_shape' is missing"),
        (Op("MaxPool", kernel_shape=[2]), [IMAGE], "has 1 items, but the input has 2 spatial axes"),
        (Op("AveragePool", kernel_shape=[2]), [IMAGE[0, 0]], "at least 3 axes"),
        (Op("LpPool", kernel_shape=[1, 1], p=0), [IMAGE], "'p' is 0"),
        (Op("MaxUnpool", kernel_shape=[1, 1]), [IMAGE, np.full(IMAGE.shape, 4)], "index 4 at .* is outside the output"),
        (Op("Col2Im"), [IMAGE[0], np.array([4]), np.array([2])], r"an image of \[4\] holds 3 blocks"),
    ],
)
def test_errors(op, inputs, message):
    with pytest.raises(ortolan.Error, match=message):
        op(*inputs)


@pytest.mark.parametrize("name", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("sizes", [(40,), (9, 12), (4, 5, 6), (900, 3)])
def test_many_planes_have_the_bits_of_each_alone(name, sizes):
    rank = len(sizes)
    pool = Op(name, kernel_shape=[3] * rank, strides=[2] * rank, pads=[1] * 2 * rank)
    x = random_array((3, 13, *sizes))
    assert_close(pool(x), np.concatenate([pool(sample[None]) for sample in x]), 0, 0)


@pytest.mark.parametrize("name", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("width", [1, 3])
def test_a_window_that_slides_down_alone(name, width):
    pool = Op(name, kernel_shape=[5, 1], strides=[2, 1], pads=[2, 0, 1, 0])
    x = random_array((2, 19, 40, width))
    assert_close(pool(x), pool.reference(x))


@pytest.mark.parametrize(("image", "block"), [([12], [4]), ([6, 8], [3, 2]), ([2, 4, 6], [2, 1, 3])])
def test_col2im_of_tiles(image, block):
    columns = random_array((2, 3 * int(np.prod(block)), int(np.prod(image) // np.prod(block))))
    col2im, sizes = Op("Col2Im", strides=block), (np.array(image), np.array(block))
    assert_close(col2im(columns, *sizes), col2im.reference(columns, *sizes), 0, 0)


@pytest.mark.parametrize("name", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(("width", "pad"), [(3, 0), (3, 1), (5, 0), (10, 0), (29, 1)])
@pytest.mark.parametrize("stride", [1, 2])
def test_tall_images(name, width, pad, stride):
    pool = Op(name, opset=22, kernel_shape=[3, 3], strides=[1, stride], pads=[pad, 0, 1, pad])
    x = random_array((1, 17, 800, width))
    assert_close(pool(x), pool.onnxruntime(x))
