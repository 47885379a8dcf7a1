import math

import numpy as np
import pytest
from onnx import AttributeProto, helper

import ortolan
from support.arrays import random_array
from support.graphs import Graph
from support.models import Op, assert_close, element_type, make_model, open_session, run_ortolan

COUNT = 40_001


def assert_follows(samples, cdf):
    """Kolmogorov and Smirnov's test, and one for correlation between neighbours."""
    samples = samples.astype("f8")
    for point in np.quantile(samples, np.linspace(0.001, 0.999, 41)):
        assert abs((samples <= point).mean() - cdf(point)) < 0.012
    assert abs(np.corrcoef(samples[1:], samples[:-1])[0, 1]) < 0.02


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
def test_distributions(dtype):
    like, own = [np.zeros(COUNT, dtype)], {"shape": [COUNT], "dtype": element_type(dtype)}
    for suffix, inputs, attributes in [("Like", like, {}), ("", [], own)]:
        normal = Op(f"RandomNormal{suffix}", mean=1.0, scale=2.0, seed=1.0, **attributes)(*inputs)
        uniform = Op(f"RandomUniform{suffix}", low=-1.0, high=3.0, seed=2.0, **attributes)(*inputs)
        assert normal.dtype == uniform.dtype == dtype
        assert_follows(normal, lambda x: (1 + math.erf((x - 1) / 8**0.5)) / 2)
        assert_follows(uniform, lambda x: (x + 1) / 4)


@pytest.mark.parametrize("seed", [None, 5.0])
def test_calls_differ_and_only_a_seed_repeats_them(seed):
    model, _ = Op("RandomUniform", shape=[8], seed=seed).model()
    sessions = open_session(model), open_session(model)
    first, second = ([session.run(None, {})[0].tobytes() for _ in range(3)] for session in sessions)
    assert len(set(first)) == 3
    assert (first == second) == (seed is not None)


def test_a_new_plan_goes_on_with_the_numbers():
    g = Graph()
    x = g.input((8,))
    noise = g.RandomUniformLike(x, seed=5.0)
    model = g.model(noise, g.Relu(x))
    steady, changing = open_session(model), open_session(model)
    for wanted in (None, [noise.name], None):
        assert_close(changing.run(wanted, g.feeds)[0], steady.run(None, g.feeds)[0], rtol=0, atol=0)


def test_each_call_of_a_function_has_numbers_of_its_own():
    noise = helper.make_node("RandomUniform", [], ["y"], seed=1.0)
    noise.attribute.append(helper.make_attribute_ref("shape", AttributeProto.INTS))
    calls = [helper.make_node("Noise", [], [f"y{size}"], domain="local", shape=[size]) for size in (2, 3)]
    model = make_model(calls, {}, ["y2", "y3"], domains={"local": 1})
    model.functions.append(helper.make_function("local", "Noise", [], ["y"], [noise], model.opset_import, ["shape"]))
    assert [y.shape for y in open_session(model).run(None, {})] == [(2,), (3,)]


def test_bernoulli():
    chances = np.tile(np.float32([0, 0.25, 1]), (COUNT, 1))
    draws = Op("Bernoulli", seed=0.0, dtype=element_type(bool))(chances)
    assert draws.mean(0).tolist() == [0, pytest.approx(0.25, abs=0.01), 1]


def test_multinomial():
    logits = np.float32([[-np.inf, 1000, 1000 + math.log(3), -np.inf], [0, -np.inf, -np.inf, 0]])
    classes = Op("Multinomial", seed=0.0, sample_size=COUNT)(logits)
    shares = np.array([np.bincount(row, minlength=4) / COUNT for row in classes])
    assert classes.dtype == np.int32
    assert_close(shares, np.array([[0, 0.25, 0.75, 0], [0.5, 0, 0, 0.5]]), rtol=0.04, atol=0)


@pytest.mark.parametrize(
    "opset, inputs, mask_type", [(7, [], "float32"), (10, [], bool), (12, [0.5], bool), (22, [None, False], bool)]
)
def test_dropout_outside_training(opset, inputs, mask_type):
    x = random_array((3, 5)).T
    assert_close(Op("Dropout", opset=opset)(x, *inputs), x, 0, 0)
    assert_close(Op("Dropout", opset=opset, outputs=2)(x, *inputs), [x, np.ones(x.shape, mask_type)], 0, 0)


def test_dropout_in_training():
    x = random_array(COUNT)
    y, mask = Op("Dropout", outputs=2, seed=3)(x, 0.75, True)
    assert mask.mean() == pytest.approx(0.25, abs=0.01)
    assert_close(y, x * mask * 4)


@pytest.mark.parametrize(
    "op, inputs, message",
    [
        (Op("RandomNormal"), [], "'shape' is missing"),
        (Op("RandomNormal", shape=[1], dtype=7), [], "dtype is int64"),
        (Op("RandomUniformLike"), [1], "Set dtype"),
        (Op("Multinomial"), [np.float32([[np.nan, 0]])], "gives no class a chance"),
        (Op("Multinomial"), [np.float32([[]])], "gives no class a chance"),
        (Op("Dropout"), [1.0, 1.0, True], "less than 1"),
    ],
)
def test_errors(op, inputs, message):
    with pytest.raises(ortolan.Error, match=message):
        run_ortolan(*op.model(*inputs))
