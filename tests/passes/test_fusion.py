import numpy as np
import pytest
from onnx import TensorProto

from support.graphs import Graph
from support.models import open_session
from support.transformers import encoder_layer, gelu, layer_norm, linear

SLOPE = 0.7978845608
ACTIVATIONS = {
    "erf gelu": ("Gelu", gelu),
    "erf gelu, halved first": ("Gelu", lambda g, x: 0.5 * x * (1 + g.Erf(x * 0.70710678))),
    "tanh gelu": ("Gelu", lambda g, x: 0.5 * x * (1 + g.Tanh(SLOPE * (x + 0.044715 * g.Pow(x, 3))))),
    "tanh gelu, cubed by hand": ("Gelu", lambda g, x: 0.5 * (x * (1 + g.Tanh(SLOPE * (x + 0.044715 * (x * x * x)))))),
    "fast gelu": ("Gelu", lambda g, x: 0.5 * x * (1 + g.Tanh(x * SLOPE * (1 + 0.044715 * x * x)))),
    "silu": ("Swish", lambda g, x: g.Sigmoid(x) * x),
    "quick gelu": ("Swish", lambda g, x: x * g.Sigmoid(1.702 * x)),
    "hard swish": ("HardSwish", lambda g, x: x * g.HardSigmoid(x, alpha=1 / 6)),
    "hard swish by clip": ("HardSwish", lambda g, x: x * g.Clip(x + 3, 0, 6) / 6),
    "another divisor": ("Elementwise", lambda g, x: x * (g.Erf(x / 1.4143) + 1) * 0.5),
    "another gate": ("Elementwise", lambda g, x: x * g.Sigmoid(g.Neg(x))),
    "another slope": ("Elementwise", lambda g, x: x * g.HardSigmoid(x)),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(name):
    g = Graph()
    step, spell = ACTIVATIONS[name]
    assert g.check(spell(g, g.input((3, 37)))).steps == [step]


def mean_square(g, x, axis=-1, **attributes):
    return g.ReduceMean(x * x, [axis], **attributes) + 1e-6


NORMS = {
    "layer": (["LayerNormalization"], lambda g, x: g.weight(6) + layer_norm(g, x) * g.weight(6)),
    "layer, no scale": (["LayerNormalization"], lambda g, x: layer_norm(g, x, 2) + g.weight(1, 1, 6)),
    "rms by division": (["RMSNormalization"], lambda g, x: x / g.Sqrt(mean_square(g, x)) * g.weight(6)),
    "rms by one over": (["RMSNormalization"], lambda g, x: g.weight(6) * (x * (1 / g.Sqrt(mean_square(g, x))))),
    "rms by reciprocal": (["RMSNormalization"], lambda g, x: x * g.Reciprocal(g.Sqrt(mean_square(g, x)))),
    "centered, then rms": (
        ["LayerNormalization"],
        lambda g, x: g.RMSNormalization(x - g.ReduceMean(x, [-1]), g.weight(6)) + g.weight(6),
    ),
    "centered on another axis": (
        ["ReduceMean", "Sub", "RMSNormalization"],
        lambda g, x: g.RMSNormalization(x - g.ReduceMean(x, [1]), g.weight(6)),
    ),
    "residual": (["AddNorm"], lambda g, x: layer_norm(g, x + g.input((6, 6, 6))) * g.weight(6)),
    "scale along rows": (["LayerNormalization", "Mul"], lambda g, x: layer_norm(g, x) * g.weight(6, 1)),
    "scale adds an axis": (
        ["RMSNormalization", "Mul"],
        lambda g, x: x / g.Sqrt(mean_square(g, x)) * g.weight(1, 1, 1, 6),
    ),
    "bias before scale": (["LayerNormalization", "Mul"], lambda g, x: (layer_norm(g, x) + g.weight(6)) * g.weight(6)),
    "middle axis": (None, lambda g, x: layer_norm(g, x, 1)),
    "axis dropped": (None, lambda g, x: x / g.Sqrt(mean_square(g, x, keepdims=0))),
    "of another value": (None, lambda g, x: g.Relu(x) / g.Sqrt(mean_square(g, x))),
}


@pytest.mark.parametrize("name", NORMS)
def test_normalisations(name):
    g = Graph()
    steps, spell = NORMS[name]
    plan = g.check(spell(g, g.input((6, 6, 6))))
    assert plan.steps == steps if steps else "Norm" not in " ".join(plan.steps)


def test_an_inner_value_that_is_needed_keeps_most_of_the_gain_and_is_named():
    g = Graph()
    x = g.input((2, 3, 6))
    centered = x - g.ReduceMean(x, [-1])
    plan = g.check(centered / g.Sqrt(mean_square(g, centered)), centered)
    assert plan.steps == ["ReduceMean", "Sub", "RMSNormalization"]
    assert f"its inner value '{centered.name}' is needed elsewhere" in plan.text


def test_a_residual_that_is_read_earlier_and_later_is_a_second_output():
    g = Graph()
    total = g.input((2, 3, 6)) + g.input((2, 3, 6))
    early = g.Softmax(total)
    assert g.check(early, layer_norm(g, total), total).steps == ["AddNorm", "Softmax"]


def test_doubles_are_not_fused_into_float_kernels():
    g = Graph()
    x = g.Cast(g.input((2, 3)), to=TensorProto.DOUBLE)
    assert g.check(x * g.Sigmoid(x), atol=0).steps == ["Cast", "Sigmoid", "Mul"]


def test_bias_activation_and_residual_are_an_epilogue():
    g = Graph()
    x = g.input((2, 5, 20))
    plan = g.check(gelu(g, linear(g, x, 20, 20)) * 0.3 + x)
    assert plan.steps == ["Linear"]
    assert all(node.name in plan.text for node in g.nodes)


def test_a_gated_mlp_is_two_steps():
    g = Graph()
    x = g.input((2, 5, 20))
    gate = x @ g.weight(20, 33)
    assert g.check(gate * g.Sigmoid(gate) * (x @ g.weight(20, 33)) @ g.weight(33, 20) + x).steps == ["Linear"] * 2


def test_an_epilogue_neither_enlarges_nor_hides_a_product():
    g = Graph()
    product = g.input((5, 20)) @ g.weight(20, 8)
    assert g.check(product + g.weight(3, 1, 8)).steps == ["Linear", "Add"]
    assert g.check(g.Relu(product), product).steps == ["Linear", "Relu"]


@pytest.mark.parametrize("attributes", [{}, {"transA": 1}, {"transB": 1, "alpha": 0.5}, {"beta": 2.0}, {"beta": 0.0}])
@pytest.mark.parametrize("addend", [(8,), (8, 1), (8, 8), (1,)])
def test_gemm_is_linear(attributes, addend):
    g = Graph()
    transposed = g.Transpose(g.weight(8, 8), perm=[0, 1])
    assert g.check(g.Gemm(g.input((8, 8), dynamic=()), transposed, g.weight(*addend), **attributes)).work == ["Linear"]


def test_a_weight_is_packed_from_behind_its_transpose():
    g = Graph()
    plan = g.check(g.input((3, 40), dynamic=(0,)) @ g.Transpose(g.weight(30, 40)))
    assert plan.steps == ["Linear"]
    assert "transposed=1" in plan.text


def test_a_chain_is_one_pass_but_is_not_repeated_across_a_broadcast():
    g = Graph()
    x, column = g.input((4, 50)), g.input((4, 1), dynamic=(0,))
    shared = g.Tanh(x)
    assert g.check(g.Max(shared * shared - x, g.Abs(shared) / 3)).steps == ["Elementwise"]
    assert g.check(g.Exp(column) * x + 1).steps == ["Exp", "Elementwise"]


def test_a_long_chain_is_cut_into_programs_that_fit():
    g = Graph()
    x = g.input((3, 9))
    for k in range(40):
        x = g.Tanh(x * (1 + k / 40))
    assert 2 <= len(g.check(x).steps) <= 10


def test_an_encoder_layer_is_seven_steps():
    g = Graph()
    plan = g.check(encoder_layer(g, g.input((2, 5, 16)), None), also=[{"x0": np.ones((1, 1, 16), "f4")}])
    norm = "LayerNormalization"
    assert plan.steps == ["Linear", "Attention", "Linear", norm, "Linear", "Linear", norm]


@pytest.mark.parametrize("shape", [(3, 40), (2, 300), (1, 1)])
@pytest.mark.parametrize("widths", [(16, 9, 32), (3, 1)])
def test_elementwise_work_joins_the_concat_before_it(shape, widths):
    g = Graph()
    parts = [g.Slice(g.input((*shape, width + 2)), [2], [99], [2]) for width in widths]
    joined = g.Concat(*parts, axis=-1)
    plan = g.check(g.Relu(g.input((shape[0], 1, sum(widths)), dynamic=(0,)) - joined * g.weight(sum(widths))))
    assert plan.work == ["JoinedElementwise"]


@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize(("reduction", "width"), [("ReduceMean", 71), ("ReduceSum", 32)])
def test_gathered_rows_are_added_up_where_they_lie(reduction, width, keepdims):
    g = Graph()
    ids = np.random.default_rng(0).integers(-50, 50, (4, 3, 7))
    y = g.node(reduction, g.Gather(g.weight(50, width), g.input(ids, dynamic=(0, 2))), [2], keepdims=keepdims)
    assert g.check(y, also=[{"x0": ids[..., :0]}, {"x0": ids[:0]}], atol=0).work == ["EmbeddingBag"]
    with pytest.raises(Exception, match="index 50 .* is outside axis 0"):
        open_session(g.model(y)).run(None, {"x0": ids * 0 + 50})
