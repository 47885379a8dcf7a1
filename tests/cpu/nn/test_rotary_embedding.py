import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ortolan
from support.arrays import layouts, random_array, with_layout
from support.models import Op, assert_close

pair_counts = st.sampled_from([1, 3, 8, 17, 32])


def tables(*shape):
    angles = random_array(shape, seed=1)
    return [np.cos(angles), np.sin(angles)]


@given(pair_counts, st.sampled_from([0, 6]), st.booleans(), st.booleans(), st.booleans(), layouts)
def test_standard_form_has_the_bits_of_its_formula(pairs, rest, interleaved, is_flat, has_ids, layout):
    size = 2 * pairs + rest
    x = with_layout(random_array((2, 5, 3 * size) if is_flat else (2, 3, 5, size)), layout)
    others = [*tables(10, pairs), abs(random_array((2, 5), "i8"))] if has_ids else tables(2, 5, pairs)
    op = Op("RotaryEmbedding", interleaved=interleaved, num_heads=3, rotary_embedding_dim=2 * pairs if rest else 0)
    assert_close(op(x, *others), op.reference(x, *others), rtol=0, atol=0)


@given(pair_counts, st.sampled_from([0, 6]), st.booleans(), st.booleans(), st.booleans())
def test_microsoft_form(pairs, rest, interleaved, is_flat, has_all_ids):
    size = 2 * pairs + rest
    ids = abs(random_array((2, 5), "i8")) if has_all_ids else np.array([4])
    inputs = [random_array((2, 5, 3 * size) if is_flat else (2, 3, 5, size)), ids, *tables(10, pairs)]
    partial = {"num_heads": 3, "rotary_embedding_dim": 2 * pairs} if rest else {}
    op = Op("RotaryEmbedding", domain="com.microsoft", opset=21, interleaved=interleaved, **partial)
    assert_close(op(*inputs), op.onnxruntime(*inputs))


@pytest.mark.parametrize(
    ("size", "others", "message"),
    [
        (4, [*tables(3, 2), np.array([[0, 3]])], "from 3, but table 'x1' has 3 rows"),
        (4, [*tables(3, 2), np.array([[0, -1]])], "from -1"),
        (4, tables(1, 2, 1), "too narrow to turn 4"),
        (4, tables(1, 3, 2), r"Make it begin with \[1, 2\]"),
        (3, tables(1, 2, 2), "an even number"),
    ],
)
def test_errors(size, others, message):
    with pytest.raises(ortolan.Error, match=message):
        Op("RotaryEmbedding")(random_array((1, 1, 2, size)), *others)
