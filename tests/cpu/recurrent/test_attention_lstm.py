"""AttnLSTM, against ONNX Runtime."""

import numpy as np
import pytest

from support.microsoft import floats, microsoft, refuses
from support.models import assert_close

STEPS, BATCH, FEATURES, HIDDEN, MEMORY_STEPS, MEMORY, ATTENTION = 5, 3, 4, 6, 7, 2, 9


def layer_inputs(directions, mapped=None, complete=True):
    """With `mapped`, a layer maps what is attended to onto that many features."""

    def weight(*shape):
        return floats(directions, *shape) / 2

    weights = weight(4 * HIDDEN, FEATURES + (mapped or MEMORY)), weight(4 * HIDDEN, HIDDEN)
    state = weight(BATCH, HIDDEN)
    options = [weight(8 * HIDDEN), np.int32([5, 2, 4]), state, -state, weight(3 * HIDDEN)] if complete else [None] * 5
    attention = weight(HIDDEN, ATTENTION), weight(MEMORY, ATTENTION), weight(ATTENTION)
    memory = floats(BATCH, MEMORY_STEPS, MEMORY), np.int32([7, 1, 4]) if complete else None
    layer = weight(HIDDEN + MEMORY, mapped) if mapped else None
    return [floats(STEPS, BATCH, FEATURES), *weights, *options, *attention, *memory, layer]


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("mapped", "complete"), [(None, False), (None, True), (5, True)])
def test_attention_lstm(direction, mapped, complete):
    op = microsoft("AttnLSTM", hidden_size=HIDDEN, direction=direction, outputs=3)
    inputs = layer_inputs(2 if direction == "bidirectional" else 1, mapped, complete)
    expected = op.onnxruntime(*inputs)
    assert_close(op(*inputs), expected, atol=1e-5)
    wide = op(*[x.astype("f8") if x is not None and x.dtype.kind == "f" else x for x in inputs])
    assert_close([y.astype("f4") for y in wide], expected, atol=1e-5)


def test_the_options_of_the_cell():
    options = {"clip": 0.8, "input_forget": 1, "activations": ["Sigmoid", "Relu", "Softsign"]}
    op = microsoft("AttnLSTM", hidden_size=HIDDEN, outputs=3, **options)
    assert_close(op(*layer_inputs(1)), op.onnxruntime(*layer_inputs(1)), atol=1e-5)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (1, floats(1, 4 * HIDDEN, FEATURES), r"Give it shape \[1, 24, 6\]"),
        (11, floats(2, MEMORY_STEPS, MEMORY), r"Give it shape \[3, 7, 2\]"),
        (12, np.int32([7, 0, 4]), "Valid lengths are 1..7"),
        (12, np.int32([8, 1, 4]), "Valid lengths are 1..7"),
    ],
)
def test_errors(position, value, message):
    inputs = layer_inputs(1)
    inputs[position] = value
    refuses(message, "AttnLSTM", *inputs, hidden_size=HIDDEN)
