"""The operators that a decoder, or a search that a graph spells out, takes its steps with."""

import numpy as np
import onnx
import pytest

import ortolan
from support.microsoft import microsoft
from support.models import assert_close, run_onnxruntime, run_ortolan, without_shapes

RANDOM = np.random.default_rng(0)
HEADS, SIZE, CAPACITY, FILLED, ROWS = 2, 8, 7, 4, 6
WIDTH = HEADS * SIZE


def floats(*shape):
    return RANDOM.normal(size=shape).astype("f4")


@pytest.mark.parametrize("size", [1, 2, 3, 9, 10, 11])
def test_ngram_repeat_block(size):
    op = microsoft("NGramRepeatBlock", ngram_size=size)
    inputs = RANDOM.integers(0, 3, (8, 9)), floats(8, 5)
    assert_close(op(*inputs), op.onnxruntime(*inputs), rtol=0, atol=0)


@pytest.mark.parametrize("token", [-1, 5])
def test_a_repeated_token_without_a_score(token):
    with pytest.raises(ortolan.InvalidArgument, match=f"holds the token {token}"):
        microsoft("NGramRepeatBlock", ngram_size=1)(np.array([[token]]), floats(1, 5))


@pytest.mark.parametrize(("shortest", "longest"), [(1, 3), (2, 2), (2, 9)])
def test_bifurcation_detector(shortest, longest):
    op = microsoft("BifurcationDetector", outputs=2, min_ngram_size=shortest, max_ngram_size=longest)
    for trial in range(24):
        source, start = RANDOM.integers(0, 4, 9), RANDOM.integers(0, 10, 1)
        predicted = np.append(source[start[0] :], 0)
        predicted[RANDOM.integers(len(predicted))] = RANDOM.integers(4)
        inputs = source, RANDOM.integers(0, 4, 1 + trial % 4), start, predicted if trial % 3 else None
        assert_close(op(*inputs), op.onnxruntime(*inputs))


@pytest.mark.parametrize(
    ("start", "message"), [(-1, "outside the source"), (4, "outside the source"), (1, r"shape \[3\]")]
)
def test_predictions_that_do_not_suit_the_source(start, message):
    with pytest.raises(ortolan.InvalidArgument, match=message):
        microsoft("BifurcationDetector", outputs=2)(np.arange(3), np.arange(2), np.array(start), np.arange(5))


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("biased", [False, True])
def test_decoder_masked_cross_attention(masked, biased):
    op = microsoft("DecoderMaskedMultiHeadAttention", num_heads=HEADS, mask_filter_value=-3.0, scale=0.2)
    mask = RANDOM.integers(0, 2, (ROWS, 5), "i4") if masked else None
    inputs = [floats(ROWS, 1, WIDTH), floats(ROWS, HEADS, 5, SIZE), floats(ROWS, HEADS, 5, SIZE), mask]
    inputs += [*[None] * 6, floats(3 * WIDTH) if biased else None]
    expected = op.onnxruntime(*inputs)
    assert_close(op.plain_and_optimised(*inputs), [expected] * 2)
    assert_close(run_ortolan(*without_shapes(*op.model(*inputs))), [expected])


def self_attention_inputs(beams):
    caches = [floats(ROWS, HEADS, CAPACITY, SIZE) for _ in range(2)]
    mask, bias = RANDOM.integers(0, 2, (ROWS, FILLED + 1), "i4"), floats(1, HEADS, 1, FILLED + 1)
    mask[:, -1] = 1
    sources = RANDOM.integers(0, beams, (ROWS // beams, beams, CAPACITY), "i4")
    searching = [np.array([beams], "i4"), sources] if beams > 1 else [None, None]
    new = [floats(ROWS, 1, WIDTH) for _ in range(3)]
    return [*new, mask, bias, *caches, np.array([FILLED], "i4"), *searching, floats(3 * WIDTH)]


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("outputs", [3, 4])
def test_decoder_masked_self_attention(beams, outputs):
    settings = {"num_heads": HEADS, "past_present_share_buffer": 1, "output_qk": outputs - 3}
    op = microsoft("DecoderMaskedMultiHeadAttention", outputs=outputs, **settings)
    inputs = self_attention_inputs(beams)
    model, feeds = op.model(*inputs)
    model.graph.output[-1].type.tensor_type.elem_type = onnx.TensorProto.FLOAT  # ONNX Runtime infers none for qk.
    assert_close(op.plain_and_optimised(*inputs), [run_onnxruntime(model, feeds)] * 2, atol=1e-5)


def test_decoder_masked_attention_takes_its_projections_packed():
    op = microsoft("DecoderMaskedMultiHeadAttention", outputs=3, num_heads=HEADS, past_present_share_buffer=1)
    inputs = self_attention_inputs(beams=2)
    packed = [np.concatenate(inputs[:3], -1), None, None, *inputs[3:]]
    assert_close(op.plain_and_optimised(*packed), [op.onnxruntime(*inputs)] * 2, atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (6, 1), (7, 19), (1, 23, 5), (0, 3)])
def test_dynamic_time_warping(shape):
    op = microsoft("DynamicTimeWarping")
    with_nan = np.where(RANDOM.random(shape) < 0.1, np.nan, floats(*shape))
    for costs in floats(*shape), floats(*shape).round(), with_nan:
        assert_close(op(costs), op.onnxruntime(costs))


def test_dynamic_time_warping_takes_one_matrix():
    with pytest.raises(ortolan.InvalidArgument, match=r"has shape \[2, 3, 4\]"):
        microsoft("DynamicTimeWarping")(floats(2, 3, 4))


@pytest.mark.parametrize(("dim", "size", "step"), [(-1, 3, 1), (0, 2, 2), (1, 3, 2), (1, 8, 1), (2, 1, 2**30)])
def test_unfold_tensor(dim, size, step):
    op = microsoft("UnfoldTensor", dim=dim, size=size, step=step)
    x = floats(5, 8, 4)
    windows = np.lib.stride_tricks.sliding_window_view(x, size, dim)
    expected = np.take(windows, range(0, x.shape[dim] - size + 1, step), dim % 3)
    assert_close(op(x), expected, rtol=0, atol=0)
    assert_close(op.onnxruntime(x), expected, rtol=0, atol=0)
    assert_close(op(x.astype(str).astype(object)), expected.astype(str).astype(object))


def test_a_window_longer_than_its_axis():
    with pytest.raises(ortolan.InvalidArgument, match="holds no window of 5"):
        microsoft("UnfoldTensor", size=5)(floats(6, 4))
