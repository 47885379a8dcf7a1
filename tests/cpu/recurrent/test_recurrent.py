import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.arrays import random_array, seeds
from support.models import Op, assert_close

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
each_kind = pytest.mark.parametrize("kind", GATES)


def layer(kind, size=5, opset=22, **attributes):
    return Op(kind, opset=opset, outputs=3 if kind == "LSTM" else 2, hidden_size=size, **attributes)


def make_inputs(kind, steps=4, batch=3, features=6, size=5, directions=1, seed=0):
    """All inputs of the layer, with full lengths."""
    width, state = GATES[kind] * size, (directions, batch, size)
    shapes = [
        (steps, batch, features),
        (directions, width, features),
        (directions, width, size),
        (directions, 2 * width),
    ]
    shapes += [state, state, (directions, 3 * size)] if kind == "LSTM" else [state]
    inputs = [0.4 * random_array(shape, seed=seed + i) for i, shape in enumerate(shapes)]
    return [*inputs[:4], np.full(batch, steps, "int32"), *inputs[4:]]


def check(op, inputs):
    assert_close(op(*inputs), op.onnxruntime(*inputs), rtol=1e-4, atol=2e-5)


@each_kind
@given(
    st.integers(1, 5),
    st.sampled_from([1, 2, 9]),
    st.sampled_from([1, 5, 16, 35]),
    st.sampled_from(["forward", "reverse", "bidirectional"]),
    st.sets(st.integers(3, 7)),
    st.sampled_from([None, 0.5]),
    st.integers(0, 1),
    st.sampled_from([7, 14, 22]),
    seeds,
)
def test_agrees_with_onnxruntime(kind, steps, batch, size, direction, omitted, clip, variant, opset, seed):
    inputs = make_inputs(kind, steps, batch, 7, size, 2 if direction == "bidirectional" else 1, seed)
    inputs[4] = np.random.default_rng(seed).integers(1, steps + 1, batch, "int32")
    own = {"GRU": {"linear_before_reset": variant}, "LSTM": {"input_forget": variant}}.get(kind, {})
    op = layer(kind, size, opset, direction=direction, clip=clip, **own)
    check(op, [None if i in omitted else x for i, x in enumerate(inputs)])


@pytest.mark.parametrize(
    ("name", "alpha", "beta"),
    [
        ("Relu", None, None),
        ("Affine", [0.5, 0.25], [0.1, 0.2]),
        ("LeakyRelu", [0.1, 0.3], None),
        ("ThresholdedRelu", [0.2, 0.1], None),
        ("ScaledTanh", [0.5, 0.7], [2.0, 1.5]),
        ("HardSigmoid", [0.3, 0.4], [0.4, 0.6]),
        ("Elu", [0.7, 0.2], None),
        ("Softsign", None, None),
        ("Softplus", None, None),
    ],
)
def test_activations(name, alpha, beta):
    op = layer("LSTM", activations=["Sigmoid", name, name], activation_alpha=alpha, activation_beta=beta)
    inputs = make_inputs("LSTM")
    check(op, inputs)
    wide = op(*[x.astype("f8") if x.dtype.kind == "f" else x for x in inputs])
    assert_close([y.astype("f4") for y in wide], op(*inputs), atol=1e-5)


@each_kind
def test_batch_first_only_moves_axes(kind):
    inputs = make_inputs(kind, directions=2)
    inputs[4] = np.array([2, 4, 0], "int32")
    y, *states = layer(kind, direction="bidirectional")(*inputs)
    moved = [x.swapaxes(0, 1) if i in (0, 5, 6) else x for i, x in enumerate(inputs)]
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    assert_close(layer(kind, direction="bidirectional", layout=1)(*moved), expected, rtol=0, atol=0)
    assert not y[:, :, 2].any()


@each_kind
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-5), ("float16", 5e-3)])
def test_other_types(kind, dtype, tolerance):
    inputs = make_inputs(kind, directions=2)
    op = layer(kind, direction="bidirectional")
    got = op(*[x.astype(dtype) if x.dtype.kind == "f" else x for x in inputs])
    assert_close(got, [y.astype(dtype) for y in op(*inputs)], atol=tolerance)


@each_kind
@pytest.mark.parametrize(("batch", "size"), [(1, 300), (17, 64)])
def test_layers_large_enough_for_threads(kind, batch, size):
    x, w, r, *rest = make_inputs(kind, 5, batch, 9, size)
    check(layer(kind, size), [x, w, r / 8, *rest])


@each_kind
@pytest.mark.parametrize(("steps", "batch"), [(0, 2), (2, 0)])
def test_empty(kind, steps, batch):
    y, hidden, *_ = layer(kind)(*make_inputs(kind, steps, batch))
    assert y.shape == (steps, 1, batch, 5)
    assert_close(hidden, np.zeros((1, batch, 5), "float32"))


@pytest.mark.parametrize(
    ("attributes", "lengths", "message"),
    [
        ({}, [4, 5, 1], r"x4\[1\] is 5.*0\.\.4"),
        ({}, [4, 4], "x4"),
        ({"size": 6}, [4, 4, 4], "x2"),
        ({"direction": "up"}, [4, 4, 4], "bidirectional"),
        ({"activations": ["Tanh"]}, [4, 4, 4], "lists 1 activations, but needs 2"),
        ({"activations": ["Tanh", "Swish"]}, [4, 4, 4], "'Swish' is unknown"),
        ({"clip": -1.0}, [4, 4, 4], "clip is -1"),
    ],
)
def test_errors(attributes, lengths, message):
    with pytest.raises(Exception, match=message):
        layer("GRU", **attributes)(*make_inputs("GRU")[:4], np.array(lengths, "int32"))
