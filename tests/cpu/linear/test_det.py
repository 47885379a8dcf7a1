import numpy as np
import pytest

from support.arrays import random_array
from support.models import Op, assert_close


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 2, 5, 5), (0, 3, 3), (2, 0, 0), (9, 9)])
def test_det(shape, dtype):
    x = random_array(shape, dtype)
    assert_close(Op("Det")(x), np.linalg.det(x.astype("f8")).astype(dtype), rtol=1e-3 if dtype == "float16" else 1e-6)


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ([[0, 1], [1, 0]], -1),
        ([[0, 1], [0, 2]], 0),
        ([[0, 1], [np.nan, 2]], np.nan),
        (np.diag([1e200, 1e200, 1e-300]), 1e100),
    ],
)
def test_edges(matrix, expected):
    assert_close(Op("Det")(np.array(matrix, "float64")), np.float64(expected))


@pytest.mark.parametrize("shape", [(3,), (2, 3)])
def test_needs_square_matrices(shape):
    with pytest.raises(Exception, match="only square matrices"):
        Op("Det")(random_array(shape))
