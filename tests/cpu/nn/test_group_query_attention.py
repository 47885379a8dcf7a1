import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ortolan
from support.arrays import random_array
from support.models import Op, assert_close

HEADS, KV_HEADS, SIZE = 6, 2, 32


def operator(**attributes):
    return Op(
        "GroupQueryAttention",
        domain="com.microsoft",
        opset=21,
        outputs=3,
        num_heads=HEADS,
        kv_num_heads=KV_HEADS,
        **attributes,
    )


def step(length, past, totals, packed=False):
    """The first seven inputs."""
    batch = len(totals)
    qkv = [random_array((batch, length, n * SIZE), seed=k) for k, n in enumerate([HEADS, KV_HEADS, KV_HEADS])]
    cache = [random_array((batch, KV_HEADS, past, SIZE), seed=k) for k in (3, 4)]
    lengths = [np.array(totals, "i4") - 1, np.array(max(totals), "i4")]
    return ([np.concatenate(qkv, 2), None, None] if packed else qkv) + cache + lengths


def tables(rows, pairs=SIZE // 2):
    angles = random_array((rows, pairs), seed=5)
    return [np.cos(angles), np.sin(angles)]


STEPS = [
    (9, 0, [9]),  # A prompt.
    (30, 0, [30, 11]),  # Prompts, padded on the right.
    (1, 70, [71]),
    (1, 70, [20, 71]),
    (5, 66, [71]),  # A later chunk.
    (1, 100, [71, 3]),  # A cache with room to spare.
]


@settings(max_examples=3 * settings().max_examples)
@given(st.sampled_from(STEPS), st.booleans(), st.data())
def test_agrees_with_onnxruntime(sizes, packed, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    length, _, totals = sizes
    pairs = pick(0, 8, 16)
    op = operator(
        do_rotary=pairs > 0,
        rotary_interleaved=pick(0, 1),
        local_window_size=pick(-1, 4),
        softcap=pick(0.0, 2.0),
        scale=pick(0.0, 0.3),
        smooth_softmax=pick(0, 1),
    )
    inputs = step(*sizes, packed) + (tables(100, pairs) if pairs else [None, None])
    inputs.append(pick(None, abs(random_array((len(totals), length), "i8"))) if pairs else None)
    inputs.append(pick(None, random_array((len(totals), pick(1, HEADS), length, max(totals)))))
    inputs.append(pick(None, random_array(HEADS)))
    got, expected = op(*inputs), op.onnxruntime(*inputs)
    assert [x.shape for x in got] == [x.shape for x in expected]
    for b, total in enumerate(totals):
        assert_close(got[0][b, :total], expected[0][b, :total], atol=1e-5)
        assert_close([x[b, :, :total] for x in got[1:]], [x[b, :, :total] for x in expected[1:]])


def test_padded_chunks_equal_unpadded_ones():
    inputs = step(8, 20, [15, 9]) + tables(20)
    padded = operator(do_rotary=1)(*inputs, *[None] * 7, np.array([8, 3], "i4"))[0]
    alone = [x[1:, :3] for x in inputs[:3]] + [x[1:] for x in inputs[3:6]] + [np.array(9, "i4"), *inputs[7:]]
    assert_close(padded[1:, :3], operator(do_rotary=1)(*alone)[0])


@pytest.mark.parametrize(
    ("attributes", "inputs", "message"),
    [
        ({}, step(1, 4, [9]), "a length of 9, as 8 cached and 1 new tokens, but the past holds 4"),
        ({}, step(1, 4, [-3]), "a length of -3"),
        ({"do_rotary": 1}, step(1, 4, [5]) + tables(4), "table 'x7' has 4 rows"),
        ({"do_rotary": 1}, step(1, 4, [5]), "lacks a table"),
        ({"k_quant_type": "PER_TENSOR"}, step(1, 4, [5]), "a quantized cache"),
    ],
)
def test_errors(attributes, inputs, message):
    with pytest.raises(ortolan.Error, match=message):
        operator(**attributes)(*inputs)
