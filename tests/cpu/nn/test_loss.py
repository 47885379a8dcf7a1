import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ortolan
from support.arrays import random_array, seeds, shapes
from support.models import Op, assert_close


@pytest.mark.parametrize(("kind", "outputs"), [("NegativeLogLikelihoodLoss", 1), ("SoftmaxCrossEntropyLoss", 2)])
@given(
    shapes(min_rank=2, sizes=st.integers(1, 9)),
    st.sampled_from(["none", "sum", "mean"]),
    st.sampled_from([("f4", "i8"), ("f8", "i4")]),
    st.booleans(),
    seeds,
)
def test_losses(kind, outputs, shape, reduction, types, weighted, seed):
    labels = np.random.default_rng(seed).integers(-1, shape[1], shape[:1] + shape[2:]).astype(types[1])
    inputs = [random_array(shape, types[0], seed), labels, abs(random_array(shape[1], types[0])) if weighted else None]
    op = Op(kind, reduction=reduction, ignore_index=-1, outputs=outputs)
    assert_close(op(*inputs), op.reference(*inputs), atol=1e-5)


@pytest.mark.parametrize("label", [-1, 3])
def test_a_label_that_is_no_class_is_shown(label):
    with pytest.raises(ortolan.Error, match=rf"label {label} at x1\[1\] is none of the 3 classes"):
        Op("SoftmaxCrossEntropyLoss")(random_array((2, 3)), np.array([0, label]))
