"""A failed call is explained in the model's own nodes and shapes, with the advice that would mend it."""

import re

import numpy as np
import onnx.parser
import pytest

import ortolan

HEADER = '<ir_version: 10, opset_import: ["": 21]>'


def error_of(text, feeds, **weights):
    model = onnx.parser.parse_model(HEADER + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    session = ortolan.InferenceSession(model.SerializeToString())
    with pytest.raises(ortolan.InvalidArgument) as caught:
        session.run(None, feeds)
    return str(caught.value)


@pytest.mark.parametrize(
    ("declared", "fed", "advice"),
    [
        ("n, 3, 8, 8", (1, 8, 8, 3), "x.transpose(0, 3, 1, 2)."),
        ("n, 3, h, w", (5, 7, 3), "x[None].transpose(0, 3, 1, 2)."),
        ("n, 3, 8, 8", (1, 5, 7, 3), "x.transpose(0, 3, 1, 2), and then resize"),
        ("n, 8, 8, 3", (1, 3, 8, 8), "x.transpose(0, 2, 3, 1)."),
        ("n, 3, 8, 8", (1, 3, 5, 7), "Resize or pad"),
        ("n, 1", (2,), "axis at the end"),
        ("n, 2", (2,), "batch axis in front"),
        ("n, 2", (3,), "Reshape it"),
    ],
)
def test_the_advice_for_a_feed_of_another_shape(declared, fed, advice):
    text = f"g (float[{declared}] x) => (float[{declared}] y) {{ y = Relu(x) }}"
    assert advice in error_of(text, {"x": np.ones(fed, "f4")})


def test_a_clash_shows_the_models_layout():
    text = """g (float[1, 16, h, w] x) => (float[1, 16, ?, ?] y) {
        full = Conv<pads = [1, 1, 1, 1]>(x, weight)
        less = Conv(x, weight)
        [join] both = Add(full, less)
        y = Conv(both, weight)
    }"""
    message = error_of(text, {"x": np.ones((1, 16, 9, 11), "f4")}, weight=np.ones((16, 16, 3, 3), "f4"))
    assert re.match(r"Add 'join'.*\[1, 16, 9, 11\].*\[1, 16, 7, 9\]", message)


def test_a_fused_node_is_not_called_by_an_internal_name():
    text = "g (int64[n] ids) => (float[n, 256] y) { [embed] y = Gather(table, ids) }"
    message = error_of(text, {"ids": np.array([5000])}, table=np.ones((4096, 256), "f4"))
    assert re.match("(Gather|Node) 'embed'.*5000", message)
