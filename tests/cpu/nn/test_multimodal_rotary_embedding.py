import numpy as np
import pytest

import ortolan
from support.arrays import random_array
from support.microsoft import microsoft
from support.models import assert_close

POSITIONS = abs(random_array((3, 2, 5), "i8"))
X = random_array((2, 5, 3 * 24))


def operator(sections, **attributes):
    return microsoft("MRotaryEmbedding", mrope_section=sections, **attributes)


def tables(pairs):
    angles = random_array((10, pairs), seed=1)
    return np.cos(angles), np.sin(angles)


@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize("sections", [[4, 4, 4], [3, 3, 2], [1, 6, 1], [0, 0, 12], [12, 0, 0]])
def test_agrees_with_onnxruntime(layout, sections):
    pairs = sum(sections)
    options = {"mrope_layout": layout, "num_heads": 3, "rotary_embedding_dim": 2 * pairs % 24}
    for x, more in (X, {}), (X.reshape(2, 3, 5, 24), {"interleaved": 1, "scale": 1.5, "is_packed_batching": 1}):
        op, inputs = operator(sections, **options, **more), (x, POSITIONS, *tables(pairs))
        assert_close(op(*inputs), op.onnxruntime(*inputs))


def test_float16_and_no_tokens():
    op, (x, *halves) = operator([4, 4, 4], num_heads=3), (each.astype("f2") for each in (X, *tables(12)))
    assert_close(op(x, POSITIONS, *halves), op.onnxruntime(x, POSITIONS, *halves), atol=4e-3)
    assert op(x[:, :0], POSITIONS[..., :0], *halves).shape == (2, 0, 72)


@pytest.mark.parametrize(
    ("op", "positions", "message"),
    [
        (operator([4, 4, 3], num_heads=3), POSITIONS, "counts 11 pairs, but 24 elements turn"),
        (operator([6, 6], num_heads=3), POSITIONS, "'mrope_section'"),
        (operator([13, 0, -1], num_heads=3), POSITIONS, r"mrope_section\[2\] is -1"),
        (operator([4, 4, 4], num_heads=3, mrope_layout=2), POSITIONS, "'mrope_layout' is 2"),
        (operator([4, 4, 4]), POSITIONS, "does not tell its number of heads"),
        (operator([4, 4, 4], num_heads=3), POSITIONS[0], r"'x1'.*\[3, 2, 5\]"),
        (operator([4, 4, 4], num_heads=3), POSITIONS + 1, "from 10, but table 'x2' has 10 rows"),
        (operator([4, 4, 4], num_heads=3), POSITIONS - 1, "from -1"),
    ],
)
def test_errors(op, positions, message):
    with pytest.raises(ortolan.Error, match=message):
        op(X, positions, *tables(12))
