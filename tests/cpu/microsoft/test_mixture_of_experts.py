"""MoE and QMoE, against their formula and, where its CPU kernels go, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest

from support.arrays import random_array
from support.models import Op, assert_close, run_onnxruntime

EXPERTS, HIDDEN, INNER = 5, 64, 96
SWIGLU = {"activation_type": "swiglu", "activation_alpha": 1.7, "activation_beta": 1.0, "swiglu_limit": 0.8}
INTERLEAVED = SWIGLU | {"swiglu_fusion": 1}


def floats(*shape):
    return random_array(shape, seed=sum(shape) + len(shape))


X, LOGITS = floats(2, 7, HIDDEN), floats(14, EXPERTS)


def mixture(op_type, **attributes):
    return Op(op_type, opset=21, domain="com.microsoft", **attributes)


def layer(columns, depth):
    return floats(EXPERTS, columns, depth) / np.float32(depth**0.5), floats(EXPERTS, columns)


def layers(parts=1, hidden=HIDDEN, inner=INNER):
    return *layer(parts * inner, hidden), *layer(hidden, inner)


def swish(x, alpha=1.0):
    return x / (1 + np.exp(-alpha * x))


def gelu(x):
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


def formula(x, shares, weights, activation):
    """Every expert on every token. `activation` takes the results of fc1 and, if there is one, of fc3."""
    pairs = [(w.astype("f8"), b) for w, b in zip(weights[::2], weights[1::2], strict=True)]
    first = [np.einsum("tk,enk->ten", x.reshape(-1, x.shape[-1]), w) + b for w, b in pairs[::2]]
    results = np.einsum("tek,enk->ten", activation(*first), pairs[1][0]) + pairs[1][1]
    return np.einsum("te,ten->tn", shares, results).reshape(x.shape).astype(x.dtype)


def top_shares(logits, k):
    powers = np.exp(logits.astype("f8")) * (np.argsort(np.argsort(-logits)) < k)
    return powers / powers.sum(1, keepdims=True)


@pytest.mark.parametrize("routing", [{}, {"k": 2, "normalize_routing_weights": 1}, {"k": EXPERTS}])
@pytest.mark.parametrize("name", ["relu", "gelu", "silu", "identity", "swiglu"])
def test_float_experts(name, routing):
    op = mixture("MoE", **(INTERLEAVED if name == "swiglu" else {"activation_type": name}), **routing)
    inputs = X, LOGITS, *layers(2 if name == "swiglu" else 1)
    assert_close(op(*inputs), op.onnxruntime(*inputs), atol=1e-5)


def swiglu(gate, term):
    return swish(np.minimum(gate, 0.8), 1.7) * (term.clip(-0.8, 0.8) + 1)


@pytest.mark.parametrize(
    ("attributes", "parts", "has_fc3", "activation"),
    [
        (SWIGLU, 1, True, swiglu),
        (SWIGLU | {"swiglu_fusion": 2}, 2, False, lambda both: swiglu(*np.split(both, 2, -1))),
        (
            SWIGLU | {"swiglu_limit_after_activation": 1},
            1,
            True,
            lambda gate, term: np.minimum(swish(gate, 1.7), 0.8) * (term.clip(-0.8, 0.8) + 1),
        ),
        ({"activation_type": "silu"}, 1, True, lambda gate, term: swish(gate) * term),
        ({"activation_type": "geglu", "swiglu_fusion": 1}, 2, False, lambda x: gelu(x[..., ::2]) * x[..., 1::2]),
        ({"activation_type": "relu2"}, 1, False, lambda x: np.maximum(x, 0) ** 2),
    ],
)
def test_gates(attributes, parts, has_fc3, activation):
    x, weights = floats(14, 17), layers(parts, 17, 9) + (tuple(-part for part in layer(9, 17)) if has_fc3 else ())
    got = mixture("MoE", k=2, normalize_routing_weights=1, **attributes)(x, LOGITS, *weights)
    assert_close(got, formula(x, top_shares(LOGITS, 2), weights, activation), atol=1e-5)


@pytest.mark.parametrize("routing", [{}, {"normalize_routing_weights": 1}, {"use_sparse_mixer": 1}])
def test_routes_as_onnxruntime_does_among_equal_logits(routing):
    floating = mixture("MoE", k=2, **routing), layers()
    in_bits = mixture("QMoE", k=2, block_size=32, **INTERLEAVED, **routing), quantized_layers(FUSED)[0]
    for op, weights in floating, in_bits:
        assert_close(op(X, LOGITS.round(), *weights), op.onnxruntime(X, LOGITS.round(), *weights), atol=1e-4)


def test_a_token_depends_only_on_its_own_row_and_experts():
    op, weights, logits = mixture("MoE", k=2), layers(), LOGITS.copy()
    logits[0], logits[:, 4], logits[1, 2] = 0, -9, np.nan
    weights[0][4] = np.nan
    together = op(X, logits, *weights)
    assert np.isnan(together[0, 1]).all()
    assert np.isnan(together).sum() == HIDDEN
    assert_close(op(X[0, 3:4], logits[3:4], *weights), together[0, 3:4], rtol=0, atol=0)
    assert op(X[:, :0], logits[:0], *weights).shape == (2, 0, HIDDEN)


def pack(codes, bits):
    planes = np.unpackbits(codes.astype("u1")[..., None], axis=-1, count=bits, bitorder="little")
    return np.packbits(planes.reshape(*codes.shape[:-1], -1), axis=-1, bitorder="little")


def quantized(columns, depth, bits, block, has_zeros, dtype):
    """A layer's codes, scales and bias; its zero points; and the floats that they stand for."""
    random = np.random.default_rng(columns)
    shape = (EXPERTS, columns, -(-depth // block)) if block else (EXPERTS, columns)
    codes = random.integers(0, 2**bits, (EXPERTS, columns, depth))
    scales = (random.uniform(0.2, 0.5, shape) / 2**bits).astype(dtype)
    zeros = random.integers(0, 2**bits, shape) if has_zeros else np.full(shape, 2 ** (bits - 1))
    low, step = (np.repeat(a, block, -1)[..., :depth] if block else a[..., None] for a in (zeros, scales))
    bias = floats(EXPERTS, columns).astype(dtype)
    return (pack(codes, bits), scales, bias), pack(zeros, bits) if has_zeros else None, ((codes - low) * step, bias)


def quantized_layers(shapes, bits=(4, 4), block=32, has_zeros=False, dtype="f4"):
    """QMoE's inputs 2 to 13, and MoE's from 2 on."""
    made = [quantized(*shape, b, block, has_zeros, dtype) for shape, b in zip(shapes, bits, strict=True)]
    parts, zeros, weights = zip(*made, *[((None,) * 3, None, ())] * (3 - len(made)), strict=True)
    return [*sum(parts, ()), *zeros], sum(weights, ())


FUSED = (2 * INNER, HIDDEN), (HIDDEN, INNER)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("block", [0, 16, 32])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_quantized_experts(bits, block, has_zeros):
    inputs, weights = quantized_layers(FUSED, (bits, bits), block, has_zeros)
    options = INTERLEAVED | {"k": 2, "normalize_routing_weights": 1}
    op = mixture("QMoE", expert_weight_bits=bits, **options, **({"block_size": block} if block else {}))
    got = op(X, LOGITS, *inputs)
    assert_close(got, mixture("MoE", **options)(X, LOGITS, *(w.astype("f4") for w in weights)), atol=1e-5)
    # ONNX Runtime rounds the activations of some of these.
    assert_close(got, op.onnxruntime(X, LOGITS, *inputs), atol=0.05)


@pytest.mark.parametrize("block", [0, 16])
def test_quantized_layers_of_odd_sizes_and_several_widths(block):
    x = floats(14, 20)
    inputs, weights = quantized_layers([(35, 20), (20, 35), (35, 20)], (4, 8, 2), block, has_zeros=True)
    widths = {"fc2_expert_weight_bits": 8, "fc3_expert_weight_bits": 2}
    got = mixture("QMoE", k=3, block_size=block, accuracy_level=4, **widths, **SWIGLU)(x, LOGITS, *inputs)
    assert_close(got, formula(x, top_shares(LOGITS, 3), weights, swiglu), atol=1e-5)


def test_rounded_activations():
    inputs = X, LOGITS, *quantized_layers(FUSED)[0]
    rounded, exact = (mixture("QMoE", block_size=32, accuracy_level=n, **INTERLEAVED)(*inputs) for n in (4, 0))
    assert 0 < abs(rounded - exact).max() < 0.02


@pytest.mark.parametrize("normalizes", [0, 1])
def test_given_weights(normalizes):
    op = mixture("QMoE", k=2, block_size=32, normalize_routing_weights=normalizes, **INTERLEAVED)
    inputs = X, LOGITS, *quantized_layers(FUSED)[0], LOGITS[::-1] + 1
    assert_close(op(*inputs), op.onnxruntime(*inputs), atol=1e-4)


def test_float16():
    x, logits = X.astype("f2"), LOGITS.astype("f2")
    inputs, weights = quantized_layers([(INNER, HIDDEN), (HIDDEN, INNER)], dtype="f2")
    expected = formula(x, top_shares(logits, 2), weights, swish)
    options = {"k": 2, "activation_type": "silu", "normalize_routing_weights": 1}
    assert_close(mixture("QMoE", block_size=32, **options)(x, logits, *inputs), expected, atol=2e-3)
    assert_close(mixture("MoE", **options)(x, logits, *(w.astype("f2") for w in weights)), expected, atol=2e-3)


def fp4_inputs(quant_type):
    """QMoE's inputs from 2 on. The global scales are powers of two, since ONNX Runtime rounds others."""
    block, dtype = (16, ml_dtypes.float8_e4m3fn) if quant_type == "nvfp4" else (32, ml_dtypes.float8_e8m0fnu)
    random, inputs = np.random.default_rng(0), []
    for columns, depth in FUSED:
        codes = random.integers(0, 256, (EXPERTS, columns, depth // 2), "u1")
        inputs += [
            codes,
            random.uniform(0.1, 2, (EXPERTS, columns, depth // block)).astype(dtype),
            floats(EXPERTS, columns),
        ]
    return [*inputs, *[None] * 7, *np.ldexp(np.float32(1), random.integers(-6, -3, (2, EXPERTS)))]


FP4 = INTERLEAVED | {"k": 2, "weights_prepacked": 1}


@pytest.mark.parametrize("normalizes", [0, 1])
@pytest.mark.parametrize(("quant_type", "block"), [("fp4", 32), ("nvfp4", 16)])
def test_experts_of_4_bit_floats(quant_type, block, normalizes):
    op = mixture("QMoE", quant_type=quant_type, block_size=block, normalize_routing_weights=normalizes, **FP4)
    inputs = [X, LOGITS.round(), *fp4_inputs(quant_type)]
    (expected,) = run_onnxruntime(*op.model(*inputs, constants=True))  # It cannot be fed 8-bit floats.
    assert_close(op(*inputs), expected, atol=1e-5)
    inputs[2] = inputs[2].reshape(EXPERTS, HIDDEN, INNER)
    assert_close(op(*inputs), expected, atol=1e-5)
    inputs[14] = abs(LOGITS)
    assert_close([op(*inputs)], run_onnxruntime(*op.model(*inputs, constants=True)), atol=1e-5)


CODES, MXFP4 = quantized_layers(FUSED)[0], fp4_inputs("fp4")


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        (mixture("MoE", k=6), (X, LOGITS, *layers()), "'k' is 6, but 'x2' holds 5 experts"),
        (mixture("MoE"), (X, LOGITS[1:], *layers()), r"'x1'.*\[13, 5\]"),
        (mixture("MoE"), (X, LOGITS, *layers(2)), "'x4'"),
        (mixture("MoE", **SWIGLU), (X, LOGITS, *layers(2)), "'swiglu_fusion' is 0, and it has no weights for fc3"),
        (mixture("QMoE", **INTERLEAVED, block_size=16), (X, LOGITS, *CODES), "'x3'"),
        (mixture("QMoE", **INTERLEAVED), (X, LOGITS, CODES[0], None, *CODES[2:]), "scales of input 2, is missing"),
        (mixture("QMoE", expert_weight_bits=3), (X, LOGITS, *CODES), "'expert_weight_bits' is 3"),
        (mixture("QMoE", quant_type="fp8"), (X, LOGITS, *CODES), "'quant_type' is 'fp8'"),
        (mixture("QMoE", quant_type="fp4"), (X, LOGITS, *MXFP4), "'weights_prepacked' is -1"),
        (mixture("QMoE", quant_type="nvfp4", **FP4), (X, LOGITS, *MXFP4), "scales as: float8e4m3fn"),
        (mixture("QMoE", quant_type="fp4", **FP4), (X, LOGITS, MXFP4[0][..., 1:], *MXFP4[1:]), r"\[5, 192, 32\]"),
        (
            mixture("QMoE", block_size=32, **INTERLEAVED),
            (X, LOGITS, *MXFP4[:6]),
            "does not suit attribute 'quant_type'",
        ),
        (mixture("QMoE", weights_prepacked=1), (X, LOGITS, *CODES), "'weights_prepacked' is 1"),
    ],
)
def test_errors(op, inputs, message):
    with pytest.raises(Exception, match=message):
        op(*inputs)
