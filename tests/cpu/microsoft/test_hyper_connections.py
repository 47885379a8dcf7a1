"""The layers of models with hyper-connections and Engram memories, and their router, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest

from support.microsoft import check, floats, microsoft, refuses
from support.models import assert_close, run_onnxruntime, run_ortolan

BRANCHES, HIDDEN = 3, 8
STREAMS = floats(2, 5, BRANCHES, HIDDEN)
GATE_SHAPES = [(BRANCHES,), (BRANCHES, 1), (BRANCHES, HIDDEN)]
HALF = {"rtol": 2e-3, "atol": 1e-3}

each_form = pytest.mark.parametrize(
    ("x", "form"),
    [(STREAMS, {}), (STREAMS.reshape(2, 5, -1), {"num_branches": BRANCHES})],
    ids=["grouped", "flattened"],
)


@each_form
def test_branchwise_norm(x, form):
    check("BranchwiseRMSNorm", x, **form)
    check("BranchwiseRMSNorm", x[:0], floats(HIDDEN), **form)
    for shape in [(HIDDEN,), (BRANCHES, HIDDEN), (BRANCHES * HIDDEN,)]:
        check("BranchwiseRMSNorm", x, floats(*shape), epsilon=0.1, **form)
    check("BranchwiseRMSNorm", x.astype("f2"), floats(HIDDEN), **form, **HALF)


@each_form
def test_pre_mix(x, form):
    for shape in GATE_SHAPES + [(BRANCHES * HIDDEN,)] * bool(form):
        check("HyperConnectionPreMix", x, floats(2, 5, *shape), reduction_scale=0.5, **form)
    check("HyperConnectionPreMix", x.astype("f2"), floats(2, 5, BRANCHES), **form, **HALF)


@each_form
def test_post_mix(x, form):
    block, mix = floats(2, 5, HIDDEN), floats(2, 5, BRANCHES, BRANCHES)
    for shape in GATE_SHAPES:
        check("HyperConnectionPostMix", x, block, floats(2, 5, *shape), **form)
        check("HyperConnectionPostMix", x, block, floats(2, 5, *shape), mix, **form)
    check("HyperConnectionPostMix", x.astype("f2"), block.astype("f2"), floats(2, 5, BRANCHES), mix, **form, **HALF)


def test_streams_of_the_wrong_shape():
    refuses(r"\[\.\.\., branches, hidden\]", "BranchwiseRMSNorm", floats(HIDDEN))
    refuses("cannot reshape", "BranchwiseRMSNorm", STREAMS, num_branches=3)
    refuses("must have 3 axes", "HyperConnectionPreMix", STREAMS, floats(BRANCHES))


def test_scaled_silu():
    check("ScaledSiLU", STREAMS)
    check("ScaledSiLU", STREAMS, alpha=0.25)
    check("ScaledSiLU", STREAMS, np.float16(-3), alpha=0.25)
    check("ScaledSiLU", STREAMS.astype("f2"), np.float32(0.3), **HALF)
    x = STREAMS.astype(ml_dtypes.bfloat16)
    expected = microsoft("ScaledSiLU").onnxruntime(2 * x.astype("f4")).astype(x.dtype)
    assert_close(microsoft("ScaledSiLU", alpha=2.0)(x), expected, rtol=2**-7)


def test_engram_gate():
    keys = -STREAMS[::-1]
    keys[0, 0] = 0
    inputs = keys, STREAMS, floats(2, 5, HIDDEN), *floats(3, BRANCHES, HIDDEN)
    check("EngramGate", *inputs[:5])
    check("EngramGate", *inputs, epsilon=0.1, outputs=2)
    check("EngramGate", *(x.astype("f2") for x in inputs), outputs=2, **HALF)
    refuses("no conv_norm_scale", "EngramGate", *inputs[:5], outputs=2)


@pytest.mark.parametrize(
    "attributes",
    [
        {"top_k": 3},
        {"top_k": 4, "n_group": 4, "topk_group": 2},
        {"top_k": 2, "n_group": 3, "topk_group": 2, "group_topk": 1, "router_sentinel": -7.0},
        {"top_k": 5, "n_group": 6, "group_topk": 9},
    ],
)
def test_group_router(attributes):
    logits, bias = 2 * floats(3, 7, 12), floats(12) / 4
    check("MoEGroupRouter", logits, bias, **attributes)
    check("MoEGroupRouter", logits.astype("f2"), bias, **attributes, **HALF)
    ties = np.where(logits > 0, 1, -80).astype("f4")
    check("MoEGroupRouter", ties, 0 * bias, **attributes)


@pytest.mark.parametrize("inputs", [(floats(2, 3, 6), floats(6)), (floats(4, 256), floats(6), floats(6, 256) / 16)])
def test_a_router_that_gives_all_scores(inputs):
    model, feeds = microsoft("MoEGroupRouter", top_k=2, outputs=3).model(*inputs)
    model.graph.node[0].output[0] = ""
    del model.graph.output[0]
    assert_close(run_ortolan(model, feeds), run_onnxruntime(model, feeds))


def test_impossible_groups():
    refuses("'topk_group' is 3", "MoEGroupRouter", floats(2, 6), floats(6), top_k=1, n_group=2, topk_group=3)
    refuses("cannot reshape", "MoEGroupRouter", floats(2, 6), floats(6), top_k=1, n_group=4)
