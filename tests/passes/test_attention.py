import numpy as np
import pytest

from support.arrays import random_array
from support.graphs import LOWEST, Graph
from support.models import open_session

BATCH, HEADS, QUERIES, KEYS, SIZE = 2, 4, 5, 7, 8


class Parts:
    def __init__(self, kv_heads=HEADS):
        g = self.g = Graph()
        self.q = g.input((BATCH, HEADS, QUERIES, SIZE), dynamic=(0, 2))
        self.k, self.v = (g.input((BATCH, kv_heads, KEYS, SIZE), dynamic=(0, 2)) for _ in range(2))
        self.bias = g.input((1, HEADS, QUERIES, KEYS), dynamic=(2, 3))
        keep = random_array((BATCH, 1, QUERIES, KEYS), "bool")
        keep[0, 0, 1] = False
        self.keep = g.input(keep, dynamic=(0, 2, 3))

    def product(self):
        return self.q @ self.k.transpose(0, 1, 3, 2)

    def attend(self, scores):
        return self.g.Softmax(scores) @ self.v


def batched_as_one_axis(g, p):
    q, k, v = (x.reshape(x.size(0) * [HEADS], -1, SIZE) for x in (p.q, p.k, p.v))
    scores = (q @ k.transpose(0, 2, 1)).reshape(p.q.size(0), HEADS, p.q.size(2), p.k.size(2)) + p.bias
    return g.Softmax(scores.reshape(-1, p.q.size(2), p.k.size(2))) @ v


def biased_as_one_axis(g, p):
    """As BLOOM and DeBERTa add their position terms."""
    q, k = (x.reshape(x.size(0) * [HEADS], -1, SIZE) for x in (p.q, p.k))
    scores = g.ReduceMax(k, [2]).transpose(0, 2, 1) + q @ k.transpose(0, 2, 1) * 0.5
    return p.attend(g.Where(p.keep, scores.reshape(-1, HEADS, p.q.size(2), p.k.size(2)), LOWEST))


def guarded_against_nan(g, p):
    weights = g.Softmax(p.product() + g.Where(p.keep, 0, -np.inf))
    return g.Where(g.IsNaN(weights), 0, weights) @ p.v


def with_weights_kept(g, p):
    weights = g.Softmax(p.product())
    return weights @ p.v + g.ReduceMax(weights)


SPELLINGS = {
    "plain": lambda g, p: p.attend(p.product()),
    "scaled and biased": lambda g, p: p.attend(p.bias + p.product() / 3),
    "scaled after the bias": lambda g, p: p.attend((p.product() + p.bias) * 0.3),
    "both operands scaled": lambda g, p: p.attend((p.q * 0.6) @ (p.k.transpose(0, 1, 3, 2) * 0.6)),
    "kept where": lambda g, p: p.attend(g.Where(p.keep, p.product(), LOWEST) + p.bias),
    "filled where": lambda g, p: p.attend(g.Where(g.Not(p.keep), -np.inf, p.product())),
    "low temperature": lambda g, p: p.attend(p.product() / 0.1),
    "small fill": lambda g, p: p.attend(g.Where(p.keep, p.product(), -3)),
    "filled twice": lambda g, p: p.attend(g.Where(p.keep, g.Where(g.Less(p.bias, 0), p.product(), LOWEST), LOWEST)),
    "filled over a mask": lambda g, p: p.attend(
        g.Where(p.keep, p.product() + g.Where(g.Less(p.bias, 1), 0, -np.inf), LOWEST)
    ),
    "biased as one axis": biased_as_one_axis,
    "finite mask": lambda g, p: p.attend(p.product() + g.Where(p.keep, 0, LOWEST)),
    "capped": lambda g, p: p.attend(g.Tanh(p.product() * 0.5 / 3) * 3 + p.bias),
    "guarded against nan": guarded_against_nan,
    "batched as one axis": batched_as_one_axis,
    "standard": lambda g, p: g.Attention(p.q, p.k, p.v, p.keep, scale=0.2),
    "standard, causal": lambda g, p: g.Attention(p.k, p.k, p.v, is_causal=1),
}
NEAR_MISSES = {
    "softmax over queries": (lambda g, p: g.Softmax(p.product(), axis=2) @ p.v, "not over the last axis"),
    "sum magnified": (lambda g, p: p.attend((p.product() + p.bias) * 9), "more than a product"),
    "multiplied mask": (lambda g, p: p.attend(p.product() * p.bias), "more than a product"),
    "mask adds an axis": (lambda g, p: p.attend(p.product() + g.weight(3, 1, 1, 1, 1)), "do not share a batch"),
    "weights kept": (with_weights_kept, "needed elsewhere"),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings_reach_the_kernel(name):
    p = Parts()
    plan = p.g.check(SPELLINGS[name](p.g, p))
    assert len(plan.of("Attention")) == 1
    assert "kv_heads=4" in plan.of("Attention")[0]
    assert not {"Softmax", "MatMul", "Tanh"} & set(plan.steps)


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses_are_turned_down_with_a_reason(name):
    p = Parts()
    spell, reason = NEAR_MISSES[name]
    plan = p.g.check(spell(p.g, p))
    assert "Attention" not in plan.steps
    assert reason in plan.text


@pytest.mark.parametrize(("axis", "kv_heads"), [(2, 2), (1, 4)])
def test_heads_are_grouped_only_if_each_is_repeated_in_place(axis, kv_heads):
    p = Parts(kv_heads=2)
    g = p.g
    past = g.input((BATCH, 2, 3, SIZE), dynamic=(0, 2))
    keys, values = g.Concat(past, p.k, axis=2), g.Concat(past, p.v, axis=2)
    p.k, p.v = (
        g.Expand(g.Unsqueeze(x, [axis]), g.vector(x.size(0), 2, 2, x.size(2), SIZE)).reshape(x.size(0), HEADS, -1, SIZE)
        for x in (keys, values)
    )
    plan = g.check(p.attend(p.product()), keys, also=[{past.name: np.ones((BATCH, 2, 0, SIZE), "f4")}])
    assert f"kv_heads={kv_heads}" in plan.of("Attention")[0]


@pytest.mark.parametrize("past_length", [0, 3, 200])
@pytest.mark.parametrize(("queries", "read_elsewhere"), [(1, False), (QUERIES, False), (1, True)])
def test_attention_joins_the_past_itself(past_length, queries, read_elsewhere):
    g = Graph()
    q, k, v = (g.input((BATCH, queries, HEADS * SIZE)).reshape(0, 0, HEADS, SIZE).transpose(0, 2, 1, 3) for _ in "qkv")
    keys, values = (g.Concat(g.input((BATCH, HEADS, past_length, SIZE), (0, 2)), x, axis=2) for x in (k, v))
    others = [g.Relu(keys)] if read_elsewhere else []
    plan = g.check(g.Softmax(q @ keys.transpose(0, 1, 3, 2)) @ values, keys, values, *others)
    assert plan.work.count("Attention") == 1
    assert plan.work.count("Concat") == (2 if read_elsewhere else 0)


def test_heads_are_found_after_strided_convolutions():
    g = Graph()
    x = g.input((BATCH, 32, 90), dynamic=(0, 2))
    for taps in (10, 3, 3, 2):
        x = g.Conv(x, g.weight(32, 32, taps) / np.float32(taps), strides=[2])
    x = x.transpose(0, 2, 1)
    heads = x.reshape(x.size(0), x.size(1), -1, SIZE).transpose(0, 2, 1, 3)
    plan = g.check(g.Softmax(heads @ heads.transpose(0, 1, 3, 2)) @ heads)
    assert "heads=4" in plan.of("Attention")[0]
    assert "floor((floor" not in plan.text


def test_a_call_that_broadcasts_where_the_plan_assumed_equal_sizes():
    p = Parts()
    one = {x.name: p.g.feeds[x.name][:1] for x in (p.q, p.k, p.keep)}
    calls = [{name: one[name]} for name in one] + [{p.bias.name: random_array((1, HEADS, 1, KEYS))}]
    p.g.check(p.attend(p.product() + p.bias + p.g.Where(p.keep, 0, LOWEST)), also=calls)


@pytest.mark.parametrize("precision", ["high", "medium"])
def test_a_lower_precision_rounds_attention_to_16_bits(precision):
    g = Graph()
    q, k, v = (g.input((BATCH, HEADS, 200, 64), dynamic=(0, 2)) for _ in "qkv")
    model = g.model(g.Softmax(q @ k.transpose(0, 1, 3, 2) * 0.125) @ v)
    exact, rounding = open_session(model), open_session(model, precision=precision)
    assert "integer_bits" not in exact.explain()
    assert "integer_bits=16" in rounding.explain()
    expected, got = (session.run(None, g.feeds)[0] for session in (exact, rounding))
    assert np.linalg.norm(got - expected) < 2e-4 * np.linalg.norm(expected)


def test_scores_that_tf2onnx_spells_with_three_axes():
    g = Graph()
    q, k, v = (g.input((2, 4, 9, 16), dynamic=()) for _ in range(3))
    q, k = (x.reshape(-1, 9, 4, 1, 16).transpose(0, 2, 1, 3, 4).reshape(-1, 9, 16) for x in (q, k))
    scores = (q @ k.transpose(0, 2, 1)).reshape(-1, 4, 9, 9)
    assert "Attention" in g.check(g.Softmax(scores * 0.25) @ v).steps
