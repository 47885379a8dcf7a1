import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper

import ortolan
from support.arrays import layouts, random_array, seeds, shapes, with_layout
from support.models import Op, assert_close, make_model, run_ortolan

filled = st.sampled_from([1, 2, 3, 7, 8, 9, 17, 33])
dtypes = st.sampled_from(["f4", "f8", "f2"])


def check(got, expected, dtype):
    tolerance = {"f2": 2e-3, "f4": 1e-5, "f8": 1e-9}[dtype]
    assert_close(got, expected.astype(dtype), rtol=tolerance, atol=tolerance)


def moments(x, axes, epsilon=1e-5):
    x = x.astype("f8")
    return x.mean(axes, keepdims=True), 1 / np.sqrt(x.var(axes, keepdims=True) + np.float32(epsilon))


def standardized(x, axes):
    mean, inverse = moments(x, axes)
    return (x - mean) * inverse


def draw_broadcast(data, shape):
    trailing = shape[data.draw(st.integers(0, len(shape))) :]
    return tuple(data.draw(st.sampled_from([size, 1])) for size in trailing)


@given(shapes(min_rank=1, sizes=filled), dtypes, layouts, seeds, st.data())
def test_layer_normalization_broadcasts_and_gives_its_moments(shape, dtype, layout, seed, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    axes = tuple(range(axis % len(shape), len(shape)))
    x = with_layout(random_array(shape, dtype, seed), layout)
    scale, bias = (random_array(draw_broadcast(data, shape), dtype, seed + k) for k in (1, 2))
    y, *statistics = Op("LayerNormalization", axis=axis, outputs=3)(x, scale, bias)
    check(y, standardized(x, axes) * scale + bias, dtype)
    assert_close(statistics, [value.astype("f4") for value in moments(x, axes)])


@pytest.mark.parametrize("size", [5, 384, 20001])
def test_layer_normalization_of_a_large_mean(size):
    x = random_array((3, size)) + np.float32(1e6)
    check(Op("LayerNormalization")(x, np.ones(size, "f4")), standardized(x, -1), "f4")


def test_layer_normalization_may_give_its_statistics_alone():
    feeds = {"x": random_array((3, 8)), "scale": random_array(8)}
    node = helper.make_node("LayerNormalization", list(feeds), ["", "mean"])
    assert_close(run_ortolan(make_model([node], feeds, ["mean"]), feeds), [feeds["x"].mean(-1, keepdims=True)])


def test_layer_normalization_of_nothing():
    assert Op("LayerNormalization")(random_array((0, 4)), random_array(4)).shape == (0, 4)
    y, mean = Op("LayerNormalization", outputs=2)(random_array((2, 0)), random_array(0))
    assert y.shape == (2, 0)
    assert np.isnan(mean).all()


@given(shapes(min_rank=1, sizes=filled), dtypes, dtypes, seeds, st.data())
def test_rms_normalization_takes_the_type_of_its_scale(shape, dtype, scale_dtype, seed, data):
    axis = data.draw(st.integers(0, len(shape) - 1))
    x, scale = random_array(shape, dtype, seed), random_array(draw_broadcast(data, shape), scale_dtype)
    squares = np.square(x.astype("f8")).mean(tuple(range(axis, len(shape))), keepdims=True)
    check(Op("RMSNormalization", axis=axis, epsilon=0.25)(x, scale), x / np.sqrt(squares + 0.25) * scale, scale_dtype)


@given(shapes(max_rank=2, sizes=filled), st.integers(1, 3), st.integers(1, 3), dtypes, st.sampled_from([18, 21]))
def test_group_normalization(spatial, groups, members, dtype, opset):
    x = random_array((2, groups * members, *spatial), dtype)
    scale, bias = (random_array(groups * (members if opset == 21 else 1), dtype, seed) for seed in (1, 2))
    y = standardized(x.reshape(2, groups, -1), 2).reshape(2, len(scale), -1) * scale[:, None] + bias[:, None]
    check(Op("GroupNormalization", opset=opset, num_groups=groups)(x, scale, bias), y.reshape(x.shape), dtype)


@given(shapes(min_rank=3, sizes=filled), dtypes)
def test_instance_normalization(shape, dtype):
    x, scale, bias = random_array(shape, dtype), random_array(shape[1], dtype, 1), random_array(shape[1], dtype, 2)
    y = standardized(x.reshape(*shape[:2], -1), 2) * scale[:, None] + bias[:, None]
    check(Op("InstanceNormalization")(x, scale, bias), y.reshape(shape), dtype)


@pytest.mark.parametrize("axes", [(0, 2, 3), (1,), (-1, 0), (0, 1, 2, 3)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_mean_variance_normalization(axes, dtype):
    x = with_layout(random_array((2, 3, 5, 9), dtype), "reversed")
    y = (x - x.mean(axes, keepdims=True)) / (x.std(axes, keepdims=True) + 0.5)
    check(Op("MeanVarianceNormalization", axes=axes, epsilon=0.5)(x), y, dtype)


@given(shapes(min_rank=1), st.sampled_from([1, 2]), st.sampled_from([1, 0, 1e30, 1e-30]), st.data())
def test_lp_normalization_at_any_magnitude(shape, p, magnitude, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    x = random_array(shape) * np.float32(magnitude)
    norm = (np.abs(x.astype("f8")) ** p).sum(axis, keepdims=True) ** (1 / p)
    check(Op("LpNormalization", axis=axis, p=p)(x), x / np.where(norm == 0, 1, norm), "f4")


@pytest.mark.parametrize(
    ("op", "shapes", "message"),
    [
        (Op("LayerNormalization"), [(2, 4), (3,)], r"shape \[3\], which does not broadcast"),
        (Op("RMSNormalization"), [(4,), (2, 4)], r"shape \[2, 4\], which does not broadcast"),
        (Op("GroupNormalization", num_groups=2), [(1, 3, 2), (3,), (3,)], "3 channels, which do not divide into 2"),
        (Op("GroupNormalization", num_groups=0), [(1, 3, 2), (3,), (3,)], "'num_groups' is 0"),
        (Op("InstanceNormalization"), [(1, 3, 2), (2,), (3,)], r"Give it shape \[3\]"),
        (Op("LpNormalization", p=3), [(2,)], "'p' is 3"),
    ],
)
def test_errors(op, shapes, message):
    with pytest.raises(ortolan.Error, match=message):
        op(*map(random_array, shapes))


@pytest.mark.parametrize("shape", [(300, 33), (3, 5000)])
@pytest.mark.parametrize("name", ["LayerNormalization", "RMSNormalization"])
def test_many_rows_of_float16(name, shape):
    x, scale = random_array(shape, "f2"), random_array(shape[1:], "f2", 1)
    assert_close(Op(name)(x, scale), Op(name)(x.astype("f4"), scale.astype("f4")).astype("f2"), 0, 0)
