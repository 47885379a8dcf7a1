"""Distances, inverses, crops, word embeddings and 8-bit images with their channels last, against ONNX Runtime."""

import numpy as np
import pytest

from support.arrays import random_array
from support.graphs import Graph, Plan
from support.microsoft import check, floats, microsoft, refuses
from support.models import assert_close, open_session


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean"])
def test_distances(dtype, metric):
    check("CDist", floats(7, 5).astype(dtype), floats(20, 5).astype(dtype), metric=metric)
    check("CDist", floats(0, 5).astype(dtype), floats(1, 5).astype(dtype), metric=metric)
    points = floats(50, 9).astype(dtype)
    distances = microsoft("CDist", metric=metric).plain_and_optimised(points, points)[1]
    assert (distances >= 0).all()
    assert distances.diagonal().max() < 0.01


def test_distances_to_fixed_points_are_one_product():
    model, _ = microsoft("CDist", metric="euclidean").model(floats(7, 5), floats(20, 5), constants=True)
    assert Plan(open_session(model)).work == ["ReduceSumSquare", "Linear"]


def test_distance_errors():
    refuses("cityblock", "CDist", floats(2, 3), floats(2, 3), metric="cityblock")
    refuses("must have 2 axes", "CDist", floats(3), floats(2, 3))
    refuses("sizes 3 and 4", "CDist", floats(2, 3), floats(2, 4))


@pytest.mark.parametrize("shape", [(1, 1), (2, 3, 4, 4), (33, 33), (0, 2, 2)])
def test_inverse(shape):
    x, inverse = floats(*shape), microsoft("Inverse")
    assert_close(inverse(x), np.linalg.inv(x.astype("f8")).astype("f4"))
    assert_close(inverse(x.astype("f8")), inverse.onnxruntime(x.astype("f8")), rtol=1e-9, atol=1e-11)


def test_special_inverses():
    check("Inverse", np.float16([[0, 2, 0], [0, 0, 4], [8, 0, 0]]))
    assert not np.isfinite(microsoft("Inverse")(np.float32([[1, 2], [2, 4]]))).any()
    refuses("only square matrices have an inverse", "Inverse", floats(2, 3))


BOXES = np.float32([[0, 0, 1, 1], [0.1, 0.3, 0.7, 0.9], [0.9, 1, 0.2, 0], [-0.3, 0.5, 0.6, 1.4], [np.nan, 0, 1, 1]])


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("size", [(1, 1), (3, 7), (14, 1)])
def test_crop_and_resize(mode, size):
    inputs = floats(2, 3, 6, 11), BOXES, np.int32([0, 1, 1, 0, 1]), np.int32(size)
    check("CropAndResize", *inputs, mode=mode, extrapolation_value=-5.0)


def test_crop_errors():
    image = floats(2, 3, 6, 11)
    refuses("names sample 2", "CropAndResize", image, BOXES[:1], np.int32([2]), np.int32([2, 2]))
    refuses("positive height and width", "CropAndResize", image, BOXES[:1], np.int32([0]), np.int32([2, -1]))


@pytest.mark.parametrize("window", [1, 3, 5])
def test_word_embedding(window):
    words = np.int32([[1, 2, 3, 4, 5], [6, 0, 0, 0, 0], [2, 6, 1, 3, 0], [3, 0, 4, 0, 0], [5, -1, -3, -1, -1]])
    weights = floats(4, 1, window, 3) / 3, floats(4), floats(7, 3)
    check("WordConvEmbedding", words, *weights, embedding_size=4, conv_window_size=window, char_embedding_size=3)
    assert not microsoft("WordConvEmbedding").plain_and_optimised(words * np.int32([0, 1, 1, 1, 1]), *weights)[1].any()


def image_bytes(dtype, *shape):
    return (random_array(shape, "u1") * 25).view(dtype)


@pytest.mark.parametrize("dtype", ["u1", "i1"])
def test_max_pool_with_channels_last(dtype):
    x = image_bytes(dtype, 2, 9, 8, 5)
    check("NhwcMaxPool", x, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1], ceil_mode=1)
    check("NhwcMaxPool", x, kernel_shape=[2, 2], dilations=[2, 1])
    check("NhwcMaxPool", x[0], kernel_shape=[3], auto_pad="SAME_UPPER")


def conv_parameters(dtype, filters, *kernel):
    """Those after the image. The scales are powers of two, so that every engine rounds alike."""
    zero, bias = np.array(3, dtype), random_array((filters,), "i4") * 50
    weights = random_array((filters, *kernel), "i1"), np.full(filters, 2**-6, "f4"), np.zeros(filters, "i1")
    return np.float32(0.5), zero, *weights, np.float32(0.25), zero, bias


@pytest.mark.parametrize("dtype", ["u1", "i1"])
@pytest.mark.parametrize("channels_last", [0, 1])
def test_quantized_conv(dtype, channels_last):
    x = image_bytes(dtype, 2, 6, 6, 6)
    options = {"channels_last": channels_last}
    check("QLinearConv", x, *conv_parameters(dtype, 5, 6, 3, 2), pads=[1, 0, 1, 1], strides=[1, 2], **options)
    check("QLinearConv", x, *conv_parameters(dtype, 6, 1, 3, 3)[:-1], group=6, **options)
    check("QLinearConv", x[0], *conv_parameters(dtype, 4, 6, 2), dilations=[2], **options)


def test_channels_stay_last():
    g, last = Graph(opset=21), {"domain": "com.microsoft", "channels_last": 1}
    x = g.QLinearConv(g.input(image_bytes("u1", 1, 12, 12, 4), [0]), *conv_parameters("u1", 8, 4, 3, 3), **last)
    x = g.NhwcMaxPool(x, kernel_shape=[2, 2], strides=[2, 2], domain="com.microsoft")
    plan = g.check(g.QLinearConv(x, *conv_parameters("u1", 8, 8, 3, 3), **last))
    assert plan.steps == ["ChannelsLastInt8Conv", "ChannelsLastMaxPool", "ChannelsLastInt8Conv"]
