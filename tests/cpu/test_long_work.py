"""Work that is long enough to be cut into parts, so that it can be cancelled, gives what short work does."""

import re

import numpy as np
import pytest

from support.arrays import random_array
from support.models import Op, assert_close, run_ortolan


def run_once(op, *inputs):
    return run_ortolan(*op.model(*inputs))


def small_integers(*shape):
    """Their sums are exact in any order."""
    return np.random.default_rng(0).integers(-3, 4, shape).astype("f4")


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("sampling_ratio", [70, 256])
def test_roi_align(mode, sampling_ratio):
    op = Op("RoiAlign", opset=16, mode=mode, sampling_ratio=sampling_ratio, output_height=3, output_width=4)
    inputs = random_array((1, 5, 20, 20)), np.float32([[1, 2, 17, 19], [-4, -3, 12, 25]]), np.int64([0, 0])
    assert_close(op(*inputs), op.onnxruntime(*inputs), atol=1e-3)


@pytest.mark.parametrize(("length", "kernel", "stride"), [(6000, 3000, 1), (20, 900000, 900000)])
def test_conv_transpose(length, kernel, stride):
    x, w = small_integers(1, 1, length), small_integers(1, 1, kernel)
    op = Op("ConvTranspose", strides=[stride])
    (y,) = run_once(op, x.repeat(2, 1), w.repeat(2, 0), np.float32([1]))
    expected = np.convolve(x[0, 0], w[0, 0]) if stride == 1 else np.outer(x, w).ravel()
    assert_close(y[0, 0], 2 * expected + 1, rtol=0, atol=0)


@pytest.mark.parametrize("stride", [1, 4])
def test_pooling(stride):
    x, kernel = small_integers(1, 1, 40001), 16384
    sums = np.cumsum(np.append(0, x))
    expected = ((sums[kernel:] - sums[:-kernel]) / kernel).astype("f4")[::stride]
    assert_close(Op("AveragePool", kernel_shape=[kernel], strides=[stride])(x)[0, 0], expected)


@pytest.mark.parametrize("shape", [(1, 2, 4_200_000), (1, 3, 1_500_000), (1, 4_500_000, 1)])
def test_normalization(shape):
    x, scale = small_integers(*shape), np.arange(shape[1], dtype="f4") % 3 + 1
    expected = (x - x.mean(dtype="f8")) / x.std(dtype="f8") * scale[:, None] + scale[:, None]
    (y,) = run_once(Op("GroupNormalization", num_groups=1), x, scale, scale)
    assert abs(y - expected).max() < 1e-4


def test_deform_conv():
    x, w = small_integers(1, 2, 45, 45), small_integers(3, 2, 40, 40)
    assert_close(Op("DeformConv")(x, w, np.zeros((1, 3200, 6, 6), "f4")), Op("Conv")(x, w))


def test_a_strided_loop():
    indices = np.arange(5_000_000, dtype="i4") % 251
    assert_close(run_once(Op("Gather"), np.arange(251, dtype="u1"), indices), [indices.astype("u1")])


def test_indices():
    x, places = np.arange(15, dtype="f4").reshape(3, 5), np.arange(1_500_000).reshape(3, -1) % 7 % 5
    assert_close(run_once(Op("GatherND", batch_dims=1), x, places[..., None]), [np.take_along_axis(x, places, 1)])
    updates = small_integers(*places.shape)
    sums = x + [np.bincount(row, weights) for row, weights in zip(places, updates, strict=True)]
    assert_close(run_once(Op("ScatterElements", axis=1, reduction="add"), x, places, updates), [sums.astype("f4")])
    flags = np.arange(5_000_000) % 3 > 0
    assert_close(run_once(Op("NonZero"), flags), [np.array(flags.nonzero())])


def test_sorting():
    x = random_array((1_500_000,))
    assert_close(run_once(Op("TopK"), x, np.int64([1_200_000])), [np.sort(x)[:299_999:-1]], rtol=0, atol=0)


def test_expressions():
    pattern, text = "[ab]{2,300}", "ab abba b " * 10_000
    tokenizer = {"domain": "com.microsoft", "mark": 0, "mincharnum": 1, "pad_value": ""}
    x = np.array([text], object)
    assert Op("Tokenizer", tokenexp=pattern, **tokenizer)(x).tolist() == [re.findall(pattern, text)]
    assert Op("Tokenizer", separators=[pattern, " "], **tokenizer)(x).tolist() == [["b"] * 10_000]
    assert Op("RegexFullMatch", pattern=f"({pattern}| |b)*")(np.append(x, x + "c")).tolist() == [True, False]
