import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.arrays import layouts, random_array, with_layout
from support.models import Op, assert_close


def check(equation, operands):
    dtype = operands[0].dtype
    wide = [x.astype("f8" if dtype.kind == "f" else "i8") for x in operands]
    tolerance = 2e-3 if dtype == "float16" else 1e-4
    expected = np.asarray(np.einsum(equation, *wide)).astype(dtype)
    assert_close(Op("Einsum", equation=equation)(*operands), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int8", "uint16", "int64"])
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd, bhkd -> bhqk", [(2, 3, 7, 5), (2, 3, 19, 5)]),
        ("ij,jk->ki", [(3, 4), (4, 5)]),
        ("ba", [(2, 3)]),
        ("aB", [(2, 3)]),
        ("ii", [(4, 4)]),
        ("...ii->...i", [(2, 3, 3)]),
        ("i...j,j...->...i", [(2, 1, 3, 4), (4, 5, 1)]),
        ("...k,...k", [(2, 3, 4), (3, 4)]),
        ("ij,ij->i", [(3, 1), (1, 4)]),
        ("ij,kl,jk", [(2, 3), (4, 5), (3, 4)]),
        (",i", [(), (3,)]),
        ("", [()]),
        ("ij,jk", [(2, 0), (0, 3)]),
    ],
)
def test_equations(equation, shapes, dtype):
    check(equation, [random_array(shape, dtype, seed) for seed, shape in enumerate(shapes)])


@settings(max_examples=4 * settings().max_examples)
@given(st.lists(st.text("abcde", max_size=4), min_size=1, max_size=3), st.data(), layouts)
def test_random_equations(terms, data, layout):
    size = dict(zip("abcde", data.draw(st.permutations([1, 2, 3, 5, 7])), strict=True))
    letters = data.draw(st.permutations(sorted(set("".join(terms)))))
    output = "".join(letters[: data.draw(st.integers(0, len(letters)))])
    operands = [with_layout(random_array([size[c] for c in term], seed=i), layout) for i, term in enumerate(terms)]
    check(",".join(terms) + "->" + output, operands)


@pytest.mark.parametrize(
    ("equation", "shapes", "message"),
    [
        ("i.j", [(2, 2)], "malformed term 'i.j'"),
        ("......", [(2, 2)], "malformed"),
        ("ij->k", [(2, 2)], "misuses 'k'"),
        ("ij->ii", [(2, 2)], "misuses 'i'"),
        ("i,i", [(2,)], "has 2 terms, but the node has 1 inputs"),
        ("ijk", [(2, 2)], "has 3 letters"),
        ("i,i", [(2,), (3,)], "has size 3.*of size 2"),
        ("ii", [(1, 3)], "has size 3.*of size 1"),
    ],
)
def test_errors(equation, shapes, message):
    with pytest.raises(Exception, match=message):
        Op("Einsum", equation=equation)(*map(random_array, shapes))
