import numpy as np
import onnxruntime
import pytest

import ortolan
from support.arrays import random_array
from support.microsoft import microsoft
from support.models import assert_close, run_in_place

HEADS, KV_HEADS, SIZE, BLOCK, BLOCKS = 4, 2, 16, 16, 6
CAPACITY = BLOCK * BLOCKS


def operator(**attributes):
    attributes = {"num_heads": HEADS, "kv_num_heads": KV_HEADS, "sparse_block_size": BLOCK} | attributes
    return microsoft("SparseAttention", outputs=3, **attributes)


def layouts(count):
    """As in Phi-3-small: a block sees itself, and every third block, which differ from layout to layout."""
    query, key = np.indices((BLOCKS, BLOCKS))
    seen = [(query == key) | ((key < query) & (key % 3 == layout)) for layout in range(count)]
    starts = [np.r_[0, each.sum(1).cumsum()] for each in seen]
    columns = [np.pad(key[each], (0, BLOCKS * 3 - each.sum()), constant_values=-1) for each in seen]
    return [np.int32(starts), np.int32(columns)]


def step(length, totals, layout_count=2, packed=False):
    batch, angles = len(totals), random_array((CAPACITY, SIZE // 2), seed=5)
    qkv = [random_array((batch, length, n * SIZE), seed=k) for k, n in enumerate([HEADS, KV_HEADS, KV_HEADS])]
    cache = [random_array((batch, KV_HEADS, CAPACITY, SIZE), seed=k) for k in (3, 4)]
    lengths = [np.array(max(totals), "i4"), np.int32(totals)]
    qkv = [np.concatenate(qkv, 2), None, None] if packed else qkv
    return [*qkv, *cache, *layouts(layout_count), *lengths, np.cos(angles), np.sin(angles)]


def in_place(runtime, op, inputs):
    """ONNX Runtime runs it in no other way."""
    model, feeds = op.model(*inputs)
    return run_in_place(runtime, runtime.InferenceSession(model.SerializeToString()), feeds, {"y1": "x3", "y2": "x4"})


def assert_same_tokens(got, expected, totals, **tolerances):
    """Padding is not compared."""
    for b, total in enumerate(totals):
        assert_close(
            *([x[0][b, :total], x[1][b, :, :total], x[2][b, :, :total]] for x in (got, expected)), **tolerances
        )


@pytest.mark.parametrize(
    ("attributes", "layout_count", "packed"),
    [({}, 1, False), ({"do_rotary": 1}, 2, True), ({"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.1}, 4, False)],
)
@pytest.mark.parametrize(("length", "totals"), [(5, [5]), (70, [70, 70]), (96, [96]), (1, [96]), (1, [17, 17])])
def test_agrees_with_onnxruntime(length, totals, attributes, layout_count, packed):
    op, inputs = operator(**attributes), step(length, totals, layout_count, packed)
    expected = in_place(onnxruntime, op, inputs)
    assert_same_tokens(op(*inputs), expected, totals, atol=1e-5)
    assert_same_tokens(in_place(ortolan, op, inputs), expected, totals, atol=1e-5)


def test_decodes_sequences_of_different_lengths():
    """ONNX Runtime misreads such a batch, so it runs each sequence alone."""
    op, totals = operator(do_rotary=1), [17, 64, 1]
    inputs = step(1, totals)
    got = op(*inputs)
    for b, total in enumerate(totals):
        expected = in_place(onnxruntime, op, [x[b : b + 1] for x in inputs[:5]] + step(1, [total])[5:])
        assert_same_tokens([x[b:] for x in got], expected, [total], atol=1e-5)


def test_a_later_chunk_continues_a_prompt():
    op, inputs = operator(do_rotary=1), step(70, [70])
    y, keys, values = op(*inputs)
    chunk = op(*(x[:, 27:] for x in inputs[:3]), keys, values, *inputs[5:])
    assert_close(chunk, [y[:, 27:], keys, values], atol=1e-5)


def test_a_padded_prompt_equals_the_prompt_alone():
    op, inputs = operator(do_rotary=1), step(70, [70, 20, 0])
    alone = [x[1:2, :20] for x in inputs[:3]] + step(20, [20])[3:]
    assert_same_tokens([x[1:] for x in op(*inputs)], op(*alone), [20], atol=1e-5)


def test_a_block_that_sees_none_attends_evenly():
    inputs = step(40, [40], 1)
    inputs[5] = np.int32([[0, 1, 1, 3, 5, 8, 11]])
    assert_same_tokens(operator()(*inputs), in_place(onnxruntime, operator(), inputs), [40], atol=1e-5)


@pytest.mark.parametrize(("length", "totals"), [(40, [40]), (1, [50])])
def test_float16(length, totals):
    op = operator(do_rotary=1)
    inputs = [x.astype("f2") if x.dtype == "f4" else x for x in step(length, totals)]
    expected = in_place(onnxruntime, op, [x.astype("f4") if x.dtype == "f2" else x for x in inputs])
    assert_same_tokens(op(*inputs), [x.astype("f2") for x in expected], totals, atol=4e-3)


STARTS, COLUMNS = layouts(2)


@pytest.mark.parametrize(
    ("attributes", "layout", "message"),
    [
        ({"sparse_block_size": 0}, (STARTS, COLUMNS), "'sparse_block_size' is 0"),
        ({"sparse_block_size": 4}, (STARTS, COLUMNS), "6 blocks of 4 tokens, but a sequence has 40"),
        ({}, (STARTS * 9, COLUMNS), "gives row . of layout 0 the entries"),
        ({}, (STARTS, COLUMNS - 1), r"'x6' has -1 at \[0, 0\]"),
        ({}, (STARTS, COLUMNS[:1]), "'x6'"),
        ({}, (STARTS[:0], COLUMNS[:0]), "'x5'"),
    ],
)
def test_errors(attributes, layout, message):
    inputs = step(40, [40])
    with pytest.raises(ortolan.Error, match=message):
        operator(**attributes)(*inputs[:5], *layout, *inputs[7:])
