import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ortolan
from support.arrays import random_array
from support.models import Op, assert_close, open_session, run_in_place

HEADS, KV_HEADS, SIZE = 6, 2, 32


def operator(outputs=3, **attributes):
    return Op(
        "GroupQueryAttention",
        domain="com.microsoft",
        opset=21,
        outputs=outputs,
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


def cast(inputs, dtype, positions=(0, 1, 2, 3, 4, 7, 8)):
    return [x.astype(dtype) if k in positions else x for k, x in enumerate(inputs)]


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
    pairs, window = pick(0, 8, 16), pick(-1, 4, 0, -2)
    op = operator(
        do_rotary=pairs > 0,
        rotary_interleaved=pick(0, 1),
        local_window_size=window,
        softcap=pick(0.0, 2.0),
        scale=pick(0.0, 0.3),
        smooth_softmax=pick(0, 1),
    )
    inputs = step(*sizes, packed) + (tables(100, pairs) if pairs else [None, None])
    inputs.append(pick(None, abs(random_array((len(totals), length + pick(0, 3)), "i8"))) if pairs else None)
    inputs.append(pick(None, random_array((len(totals), pick(1, HEADS), length, max(totals)))))
    inputs.append(pick(None, random_array(HEADS)))
    got, expected = op(*inputs), op.onnxruntime(*inputs)
    assert [x.shape for x in got] == [x.shape for x in expected]
    for b, total in enumerate(totals):
        # ONNX Runtime's own kernels differ in the window that they give to padding.
        tokens = total if window > 0 else length
        assert_close(got[0][b, :tokens], expected[0][b, :tokens], atol=1e-5)
        assert_close([x[b, :, :total] for x in got[1:]], [x[b, :, :total] for x in expected[1:]])


@pytest.mark.parametrize("sizes", STEPS)
def test_a_window_of_no_keys_gives_zeros_and_still_fills_the_cache(sizes):
    y, *cache = operator(local_window_size=0)(*step(*sizes))
    assert_close(y, operator(local_window_size=0).onnxruntime(*step(*sizes))[0], rtol=0, atol=0)
    assert not y.any()
    assert_close(cache, operator()(*step(*sizes))[1:], rtol=0, atol=0)


@pytest.mark.parametrize("sizes", [(3, 0, [3, 3]), (1, 4, [5, 5]), (2, 4, [6])])
def test_takes_more_position_ids_than_tokens(sizes):
    ids = np.arange(7 * len(sizes[2])).reshape(-1, 7) * 2 + 1
    ids[-1, -1] = 1000
    inputs = *step(*sizes), *tables(50), ids
    assert_close(operator(do_rotary=1)(*inputs), operator(do_rotary=1).onnxruntime(*inputs), atol=1e-5)


def test_padded_chunks_equal_unpadded_ones():
    inputs = step(8, 20, [15, 9]) + tables(20)
    padded = operator(do_rotary=1)(*inputs, *[None] * 7, np.array([8, 3], "i4"))[0]
    alone = [x[1:, :3] for x in inputs[:3]] + [x[1:] for x in inputs[3:6]] + [np.array(9, "i4"), *inputs[7:]]
    assert_close(padded[1:, :3], operator(do_rotary=1)(*alone)[0])


def test_takes_the_defaults_that_onnxruntime_fills_in():
    defaults = {"smooth_softmax": -1, "causal": 1, "sliding_window_cache": 0, "qk_norm_epsilon": 1e-6, "qk_output": 0}
    op = operator(k_quant_type="NONE", v_quant_type="NONE", local_window_size=-1, **defaults)
    assert_close(op(*step(1, 4, [5])), operator()(*step(1, 4, [5])), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("sizes", STEPS)
def test_half_floats(dtype, sizes):
    inputs = cast(step(*sizes) + tables(100), dtype)
    expected = operator(do_rotary=1)(*cast(inputs, "f4"))
    step_size = float(ml_dtypes.finfo(dtype).eps)
    assert_close(operator(do_rotary=1)(*inputs), cast(expected, dtype), rtol=step_size, atol=4 * step_size)


@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize("length", [1, 9])
def test_a_bound_cache_grows_in_place(dtype, length):
    model, feeds = operator(do_rotary=1).model(*cast(step(length, 200, [140]) + tables(200), dtype))
    session = open_session(model, threads=2)
    expected = session.run(None, feeds)
    y, keys, _ = run_in_place(ortolan, session, feeds, {"y1": "x3", "y2": "x4"})
    assert_close([y, keys[:, :, :140]], [expected[0], expected[1][:, :, :140]], rtol=0, atol=0)
    # A copy would have zeros here.
    np.testing.assert_array_equal(keys[:, :, 140:], feeds["x3"][:, :, 140:])


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("granularity", ["PER_TENSOR", "PER_CHANNEL"])
@pytest.mark.parametrize("sizes", [(1, 70, [20, 71]), (5, 66, [71])])
def test_quantized_cache(bits, granularity, sizes):
    inputs, random = step(*sizes) + tables(100) + [None] * 3, np.random.default_rng(0)
    shape = (*inputs[3].shape[:3], SIZE * bits // 8)
    inputs[3:5] = random.integers(0, 256, (2, *shape), "u1").view("i1" if bits == 8 else "u1")
    scales = random.uniform(2, 4, (2, 1) if granularity == "PER_TENSOR" else (2, 1, KV_HEADS, 1, SIZE)) / 2**bits
    op = operator(do_rotary=1, k_quant_type=granularity, v_quant_type=granularity, kv_cache_bit_width=bits)
    got, expected = (run(*inputs, *scales.astype("f4")) for run in (op, op.onnxruntime))
    assert_close(got[0], expected[0], atol=1e-5)
    for b, total in enumerate(sizes[2]):
        assert_close([x[b, :, :total] for x in got[1:]], [x[b, :, :total] for x in expected[1:]])


@pytest.mark.parametrize("capacity", [5, 8])
@pytest.mark.parametrize(("length", "totals"), [(1, [3, 9]), (1, [10, 40]), (3, [3]), (20, [20]), (11, [30])])
def test_windowed_cache(capacity, length, totals):
    op = operator(do_rotary=1, local_window_size=5, sliding_window_cache=1)
    inputs = step(length, capacity, totals) + tables(40) + [None, random_array((len(totals), 1, length, max(totals)))]
    got, expected = op(*inputs), op.onnxruntime(*inputs)
    assert_close(got[0], expected[0], atol=1e-5)
    for b, total in enumerate(totals):
        rows = total if total <= capacity else total + (capacity - total) // (capacity - 4) * (capacity - 4)
        assert_close([x[b, :, :rows] for x in got[1:]], [x[b, :, :rows] for x in expected[1:]])


@pytest.mark.parametrize("mode", [1, 2])
@pytest.mark.parametrize("sizes", [(9, 0, [9]), (1, 100, [71, 3])])
def test_shows_its_scores(mode, sizes):
    op = operator(outputs=4, qk_output=mode, softcap=2.0, local_window_size=6)
    inputs = step(*sizes) + [None] * 3 + [random_array((1, HEADS, sizes[0], max(sizes[2]))), random_array(HEADS)]
    assert_close(op(*inputs)[3], op.onnxruntime(*inputs)[3], atol=1e-5)


def test_normalises_queries_and_keys():
    inputs, weights = step(3, 4, [7]) + tables(7), [random_array(SIZE, seed=seed) for seed in (6, 7)]
    got = operator(do_rotary=1, qk_norm_epsilon=0.5, k_norm_epsilon=0.25)(*inputs, *[None] * 5, *weights)
    for k, epsilon in enumerate([0.5, 0.25]):
        x = inputs[k].reshape(-1, SIZE)
        inputs[k] = (x / np.sqrt((x * x).mean(1, keepdims=True) + epsilon) * weights[k]).reshape(inputs[k].shape)
    assert_close(got, operator(do_rotary=1)(*inputs), atol=1e-5)


@pytest.mark.parametrize("length", [1, 9])
def test_reads_the_cache_of_another_layer(length):
    inputs = step(length, 70, [70]) + tables(70)
    inputs[1:3] = [x[:, :0] for x in inputs[1:3]]
    assert_close(operator(do_rotary=1)(*inputs), operator(do_rotary=1).onnxruntime(*inputs), atol=1e-5)


@pytest.mark.parametrize(
    ("attributes", "inputs", "message"),
    [
        ({}, step(1, 4, [9]), "a length of 9, as 8 cached and 1 new tokens, but the past holds 4"),
        ({}, step(1, 4, [-3]), "a length of -3"),
        ({"do_rotary": 1}, step(1, 4, [5]) + tables(4), "table 'x7' has 4 rows"),
        ({"do_rotary": 1}, [*step(3, 4, [7]), *tables(9), np.int64([[4, 5]])], r"'x9'.*\[1, 3\]"),
        ({"do_rotary": 1}, [*step(2, 4, [6]), *tables(9), np.int64([[4, 9, 0]])], "from 9, but table 'x7' has 9 rows"),
        ({"do_rotary": 1}, step(1, 4, [5]), "lacks a table"),
        ({"k_quant_type": "PER_TENSOR"}, step(1, 4, [5]), "'k_quant_type' is PER_TENSOR, but input 12 is missing"),
        ({}, cast(step(1, 4, [5]), "i1", [3, 4]), "its cache has type int8, but input 12 is missing"),
        ({"sliding_window_cache": 1}, step(1, 4, [5]), "lacks a window"),
        ({"sliding_window_cache": 1, "local_window_size": 5}, step(1, 4, [5]), "4 rows, too few for a window of 5"),
        ({"qk_output": 3}, step(1, 4, [5]), "'qk_output' is 3"),
    ],
)
def test_errors(attributes, inputs, message):
    with pytest.raises(ortolan.Error, match=message):
        operator(**attributes)(*inputs)
