"""The layers that carry a state from call to call, in models such as Qwen3.5, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ortolan
from support.arrays import random_array
from support.microsoft import microsoft
from support.models import assert_close, open_session, run_in_place

TOKENS, KEY_HEADS, HEADS, KEY_SIZE, VALUE_SIZE = 12, 2, 4, 10, 70
OFFSETS = np.int32([0, 5, 5, 12])
COUNTS = np.int32([2, 1, 9])


def floats(*shape):
    return random_array(shape, seed=sum(shape) + len(shape)) / 4


def delta_inputs(tokens=(TOKENS,), offsets=OFFSETS, decays=()):
    """GatedDeltaNet's first seven, for three sequences."""
    q, v = floats(*tokens, KEY_HEADS, KEY_SIZE), floats(*tokens, HEADS, VALUE_SIZE)
    gates = -abs(floats(*tokens, HEADS, *decays)), abs(floats(*tokens, HEADS))
    return [q, q[..., ::-1], v, offsets, *gates, floats(3, HEADS, VALUE_SIZE, KEY_SIZE)]


def packed(inputs):
    return [np.concatenate([x.reshape(*x.shape[:-2], -1) for x in inputs[:3]], -1), None, None, *inputs[3:]]


def replaced(inputs, **changes):
    return [changes.get(f"x{k}", x) for k, x in enumerate(inputs)]


@settings(max_examples=3 * settings().max_examples)
@given(st.data())
def test_gated_delta_net(data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    rule, gate = pick("gated_delta", "gated", "delta", "linear"), pick("none", "softplus", "qwen", "sigmoid", "kda")
    tokens, offsets = pick(((TOKENS,), OFFSETS), ((TOKENS,), None), ((3, 4), None), ((3, 1), None))
    by_key, capacity = "gated" in rule and pick(False, True), pick(0, 3)
    inputs = delta_inputs(tokens, offsets, (KEY_SIZE,) if by_key else ())
    if pick(False, True):
        inputs = packed(inputs)
    elif offsets is not None or len(tokens) == 2:
        inputs[6] = pick(inputs[6], None)
    inputs[4:6] = inputs[4] if "gated" in rule else None, inputs[5] if "delta" in rule else None
    bias = pick((HEADS,), (HEADS, KEY_SIZE), (HEADS * KEY_SIZE,)) if by_key else (HEADS,)
    inputs += [None, None] if gate == "none" else [floats(HEADS), -floats(*bias)]
    inputs += [COUNTS, pick(None, np.int32([0]), np.int32([1]))] if capacity else []
    op = microsoft(
        "GatedDeltaNet",
        outputs=3,
        update_rule=rule,
        gate_activation=gate,
        gate_lower_bound=-2.0,
        beta_activation=pick("none", "sigmoid"),
        qk_l2_norm=pick(0, 1),
        scale=pick(0.0, 0.7),
        state_update_capacity=capacity,
        chunk_size=32,
    )
    assert_close(op(*inputs), op.onnxruntime(*inputs), atol=1e-5)


@pytest.mark.parametrize("gate", ["softplus", "sigmoid"])
def test_tiny_keys_are_normalised_with_the_epsilon_of_their_gate(gate):
    inputs = [*delta_inputs(), floats(HEADS), floats(HEADS)]
    inputs[1] = inputs[1] * np.float32([[1e-3], [1e-6]])
    op = microsoft("GatedDeltaNet", outputs=2, gate_activation=gate, qk_l2_norm=1)
    assert_close(op(*inputs), op.onnxruntime(*inputs), atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_floats_keep_a_float32_state(dtype):
    inputs, op = delta_inputs(), microsoft("GatedDeltaNet", outputs=2)
    inputs[:3] = [x.astype(dtype) for x in inputs[:3]]
    y, state = op.onnxruntime(*(x.astype("f4") for x in inputs[:3]), *inputs[3:])
    got = op(*inputs)
    assert_close(got[0], y.astype(dtype), rtol=float(ml_dtypes.finfo(dtype).eps))
    assert_close(got[1], state)


def test_no_tokens_leave_the_state_as_it_was():
    inputs = delta_inputs((0,), np.zeros(4, "i4"))
    y, state = microsoft("GatedDeltaNet", outputs=2)(*inputs)
    assert y.shape == (0, HEADS, VALUE_SIZE)
    np.testing.assert_array_equal(state, inputs[6])


def conv_inputs(offsets=OFFSETS, taps=4, dilation=1):
    """VarlenCausalConvWithState's first five."""
    return [floats(offsets[-1], 6), floats(6, 1, taps), offsets, floats(6), floats(3, 6, (taps - 1) * dilation)]


@pytest.mark.parametrize("offsets", [OFFSETS, np.int32([0, 1, 2, 4])])
@pytest.mark.parametrize(("taps", "dilation"), [(4, 1), (2, 1), (1, 1), (3, 2)])
def test_ragged_causal_conv(offsets, taps, dilation):
    inputs = conv_inputs(offsets, taps, dilation)
    op = microsoft(
        "VarlenCausalConvWithState", outputs=3, activation="silu", dilation=dilation, state_update_capacity=3
    )
    assert_close(op(*inputs, COUNTS), op.onnxruntime(*inputs, COUNTS))
    op, inputs = microsoft("VarlenCausalConvWithState", outputs=2, dilation=dilation), replaced(inputs, x3=None)
    assert_close(op(*inputs), op.onnxruntime(*inputs))


def linear_attention_inputs(length):
    q, gates = floats(3, length, KEY_HEADS * KEY_SIZE), abs(floats(3, length, HEADS))
    return [
        q,
        q[..., ::-1],
        floats(3, length, HEADS * VALUE_SIZE),
        floats(3, HEADS, KEY_SIZE, VALUE_SIZE),
        -gates,
        gates,
    ]


LINEAR_ATTENTION = microsoft("LinearAttention", outputs=2, q_num_heads=KEY_HEADS, kv_num_heads=HEADS)
CAUSAL_CONV = microsoft("CausalConvWithState", outputs=2, activation="silu")


@pytest.mark.parametrize(
    ("op", "inputs", "state"),
    [
        (microsoft("GatedDeltaNet", outputs=2), delta_inputs(), "x6"),
        (microsoft("VarlenCausalConvWithState", outputs=2), conv_inputs(), "x4"),
        *[(LINEAR_ATTENTION, linear_attention_inputs(length), "x3") for length in (1, 5)],
        *[(CAUSAL_CONV, [floats(3, 6, n), floats(6, 1, 4), None, floats(3, 6, 3)], "x3") for n in (1, 2, 5)],
    ],
)
def test_a_bound_state_is_updated_where_it_lies(op, inputs, state):
    model, feeds = op.model(*inputs)
    got = run_in_place(ortolan, open_session(model, threads=2), feeds, {"y1": state})
    assert_close(got, op.onnxruntime(*inputs))


@pytest.mark.parametrize(
    ("op", "inputs", "time_axes"),
    [
        (LINEAR_ATTENTION, linear_attention_inputs(5), {0: 1, 1: 1, 2: 1, 4: 1, 5: 1}),
        (CAUSAL_CONV, [floats(3, 6, 5), floats(6, 1, 4), floats(6), floats(3, 6, 3)], {0: 2}),
    ],
)
def test_decoding_gives_the_bits_of_a_prompt(op, inputs, time_axes):
    y, last_state = op(*inputs)
    state = inputs[3]
    for token in range(5):
        step = [x.take([token], time_axes[k]) if k in time_axes else x for k, x in enumerate(inputs)]
        got, state = op(*replaced(step, x3=state))
        np.testing.assert_array_equal(got, y.take([token], time_axes[0]))
    np.testing.assert_array_equal(state, last_state)


def test_keys_of_no_size_retrieve_zeros():
    q, _, v, state, *gates = linear_attention_inputs(5)
    y, _ = LINEAR_ATTENTION(q[..., :0], q[..., :0], v, state[:, :, :0], *gates)
    np.testing.assert_array_equal(y, np.zeros_like(v))


DELTA, CONV = delta_inputs(), conv_inputs()


@pytest.mark.parametrize(
    ("attributes", "inputs", "message"),
    [
        ({}, replaced(DELTA, x3=np.int32([0, 7, 5, 12])), "'x3' has 5 at position 2, but offsets rise from 0"),
        ({}, replaced(DELTA, x3=np.int32([0, 1, 2, 13])), "has 13 at position 3.* the 12 tokens"),
        ({}, replaced(DELTA, x3=np.int32([-1, 1, 2, 12])), "has -1 at position 0"),
        ({}, replaced(DELTA, x3=np.int32([])), "'x3' is empty"),
        ({}, replaced(DELTA, x3=np.int32([0, 12])), r"'x6'.*\[1, 4, 70, 10\]"),
        ({}, replaced(DELTA, x3=None, x6=None), "nothing tells where its sequences end"),
        ({}, delta_inputs((7,), None), "7 tokens, which 3 sequences cannot share"),
        ({}, replaced(DELTA, x2=None), "lacks keys or values"),
        ({}, replaced(DELTA, x2=floats(TOKENS, 3, VALUE_SIZE)), "3 heads cannot be shared"),
        ({}, replaced(packed(DELTA), x0=floats(TOKENS, 99)), r"'x0'.*\[12, 99\]"),
        ({}, replaced(DELTA, x4=floats(TOKENS, HEADS, 3)), r"'x4'.*\[12, 4, 10\]"),
        ({"update_rule": "delta"}, DELTA, "has no use for the input 'decay'"),
        ({"gate_activation": "softplus"}, DELTA, "Give both a_log and dt_bias"),
        ({"gate_activation": "kda"}, [*DELTA, floats(HEADS), floats(HEADS, KEY_SIZE)], "'x8'"),
        (
            {"gate_activation": "kda"},
            [*delta_inputs(decays=(KEY_SIZE,)), floats(HEADS), floats(KEY_SIZE, HEADS)],
            r"'x8'.*\[4, 10\]",
        ),
        ({"state_update_capacity": 2}, DELTA, "'capture_count' is missing"),
    ],
)
def test_errors_of_gated_delta_net(attributes, inputs, message):
    with pytest.raises(ortolan.Error, match=message):
        microsoft("GatedDeltaNet", **attributes)(*inputs)


@pytest.mark.parametrize(
    ("attributes", "inputs", "message"),
    [
        ({}, replaced(CONV, x2=np.int32([0, 1, 2, 3])), "'x2' has 3 at position 3"),
        ({"dilation": 2}, CONV, r"'x4'.*\[3, 6, 6\]"),
        ({"state_update_capacity": 2}, [*CONV, COUNTS[:2]], "'x5'"),
        ({}, [*CONV, None, floats(TOKENS, 2, 6), floats(TOKENS, 1)], "kernel_delta"),
    ],
)
def test_errors_of_ragged_causal_conv(attributes, inputs, message):
    with pytest.raises(ortolan.Error, match=message):
        microsoft("VarlenCausalConvWithState", **attributes)(*inputs)
