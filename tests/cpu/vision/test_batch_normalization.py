import numpy as np
import pytest

import ortolan
from support.arrays import random_array
from support.models import Op, assert_close


def parameters(shape, dtype="float32"):
    """Scale, bias, mean and variance."""
    return [*(random_array(shape, dtype, seed) for seed in (1, 2, 3)), np.abs(random_array(shape, dtype, 4))]


@pytest.mark.parametrize("shape", [(2, 3), (2, 5, 33), (1, 17, 3, 4), (0, 3, 2)])
@pytest.mark.parametrize(("dtype", "parameter_type"), [("float32",) * 2, ("float64",) * 2, ("float32", "float16")])
def test_inference(shape, dtype, parameter_type):
    x, given = random_array(shape, dtype), parameters(shape[1], parameter_type)
    scale, bias, mean, variance = (p.astype(dtype).reshape(-1, *[1] * (x.ndim - 2)) for p in given)
    assert_close(
        Op("BatchNormalization", epsilon=0.25)(x, *given), (x - mean) / np.sqrt(variance + 0.25) * scale + bias
    )


def test_statistics_for_each_element_in_opset_7():
    x, (scale, bias, mean, variance) = random_array((2, 3, 4)), parameters((3, 4))
    y = Op("BatchNormalization", opset=7, spatial=0, epsilon=0.25)(x, scale, bias, mean, variance)
    assert_close(y, (x - mean) / np.sqrt(variance + 0.25) * scale + bias)


def test_training():
    inputs = random_array((4, 3, 5)) + 100, *parameters(3)
    op = Op("BatchNormalization", outputs=3, training_mode=1, momentum=0.75)
    assert_close(op(*inputs), op.reference(*inputs), atol=1e-4)
    old = Op("BatchNormalization", opset=9, outputs=5, momentum=0.75)(*inputs)
    assert_close(old, [*op(*inputs), inputs[0].mean((0, 2)), inputs[0].var((0, 2))])


@pytest.mark.parametrize(("size", "beta"), [(1, 0.5), (4, 0.75), (5, 0.75), (99, 2.0)])
def test_lrn(size, beta):
    x, op = random_array((2, 7, 3, 11)), Op("LRN", size=size, alpha=0.5, beta=beta, bias=2.0)
    assert_close(op(x), op.reference(x))


def test_errors():
    with pytest.raises(ortolan.Error, match=r"has shape \[4\].*Give it shape \[3\]"):
        Op("BatchNormalization")(random_array((2, 3)), *parameters(4))
    with pytest.raises(ortolan.Error, match="statistics only in training"):
        Op("BatchNormalization", outputs=3)(random_array((2, 3)), *parameters(3))
    with pytest.raises(ortolan.Error, match="'size' is 0"):
        Op("LRN", size=0)(random_array((2, 3)))
