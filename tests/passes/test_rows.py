import numpy as np
import pytest
from onnx import TensorProto

from support.graphs import LOWEST, Graph
from support.models import assert_close, open_session
from support.transformers import additive_mask, encoder_layer

MASKS = {
    "right padding": ["111111", "111000", "100000"],
    "left padding": ["111111", "000111", "000001"],
    "holes": ["101101", "010010", "111011"],
    "a row that is all masked": ["110000", "000000", "111100"],
    "no padding": ["111111"] * 3,
}
MASKS = {name: np.array([[int(bit) for bit in row] for row in rows]) for name, rows in MASKS.items()}
EACH_MASK = [{"x1": mask} for mask in MASKS.values()]


def encoder(fill=LOWEST):
    g = Graph()
    x, mask = g.input((3, 6, 16)), g.input(MASKS["right padding"])
    for _ in range(2):
        x = encoder_layer(g, x, additive_mask(g, mask, fill))
    return g, x, mask


def dense_products(plan):
    return sum("-> float[x0[0], x0[1], " in line for line in plan.of("Linear"))


SELECTIONS = {
    "first": lambda g, x: g.Gather(x, np.int64(0), axis=1),
    "several": lambda g, x: g.Gather(x, [-1, 2, 2], axis=-2),
    "last, by a slice": lambda g, x: g.Slice(x, [-1], [2**63 - 1], [1]),
    "all but the first": lambda g, x: g.Slice(x, [1], [2**63 - 1], [1]),
}


@pytest.mark.parametrize("name", SELECTIONS)
@pytest.mark.parametrize("fill", [LOWEST, -10000])
def test_a_classifier_computes_no_padded_row(name, fill):
    g, x, _ = encoder(fill)
    # Scores keep three decimals beside -10000, so a row that is all masked is that sensitive.
    plan = g.check(SELECTIONS[name](g, x), also=EACH_MASK, atol=2e-5 if fill == LOWEST else 5e-3)
    assert dense_products(plan) == 0
    assert ("-> float[x0[0], 1, 24]" in plan.text) == (name in ("first", "last, by a slice"))


def test_rows_are_selected_from_a_mask_that_has_them():
    g = Graph()
    x = encoder_layer(g, g.input((3, 6, 16)), g.input((3, 1, 6, 6), dynamic=(0, 2, 3)))
    plan = g.check(g.Gather(x, np.int64(4), axis=1), also=[{"x1": np.ones((3, 1, 1, 6), "f4")}])
    assert "-> float[x0[0], 1, 16]" in plan.of("Attention")[0]


@pytest.mark.parametrize("by_mask", [True, False])
def test_a_weighted_sum_needs_the_rows_that_have_weight(by_mask):
    g, x, mask = encoder()
    weights = g.Cast(mask if by_mask else g.input(MASKS["holes"]), to=TensorProto.FLOAT)
    plan = g.check(g.ReduceSum(x * g.Expand(g.Unsqueeze(weights, [2]), g.Shape(x)), [1]), also=EACH_MASK)
    assert dense_products(plan) == 0


def test_weights_that_come_from_the_rows_keep_them():
    g, x, _ = encoder()
    assert dense_products(g.check(g.ReduceSum(x * g.ReduceMax(x, [2]), [1]), also=EACH_MASK)) > 0


@pytest.mark.parametrize("reduce", [False, True])
def test_rows_that_reach_an_output_stay_but_are_no_keys(reduce):
    g, x, _ = encoder()
    plan = g.check(g.ReduceMean(x, [1]) if reduce else x, also=EACH_MASK)
    assert dense_products(plan) == 8
    assert [line.count("-> float[1, n") for line in plan.of("Linear") if "layer_inputs" in line] == [2, 2]


@pytest.mark.parametrize("name", MASKS)
def test_skip_padding_returns_zeros_there(name):
    g, x, _ = encoder()
    feeds = g.feeds | {"x1": MASKS[name]}
    (whole,) = open_session(g.model(x), optimize=False).run(None, feeds)
    live = (MASKS[name] == 1) | ~MASKS[name].any(axis=1, keepdims=True)
    (skipped,) = open_session(g.model(x), skip_padding=True).run(None, feeds)
    assert_close(skipped, whole * live[..., None], rtol=1e-4, atol=2e-5)
    assert not skipped[~live].any()


def test_a_sample_has_the_same_bits_in_any_batch():
    g, x, _ = encoder()
    session = open_session(g.model(g.Gather(x, np.int64(0), axis=1)), threads=2)
    (together,) = session.run(None, g.feeds)
    alone = [session.run(None, {name: value[k : k + 1] for name, value in g.feeds.items()})[0] for k in range(3)]
    np.testing.assert_array_equal(np.concatenate(alone), together)


def test_an_output_that_is_not_asked_for_is_not_computed():
    g, x, _ = encoder()
    pooled = g.Gather(x, np.int64(0), axis=1)
    session = open_session(g.model(x, pooled))
    assert_close(session.run([pooled.name], g.feeds)[0], session.run(None, g.feeds)[1], atol=2e-5)

    def multiply_adds(outputs):
        return sum(step.multiply_adds for step in session.profile(g.feeds, output_names=outputs, runs=1).steps())

    assert multiply_adds([pooled.name]) < 0.6 * multiply_adds(None)
