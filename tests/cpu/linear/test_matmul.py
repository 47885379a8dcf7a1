import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.arrays import layouts, random_array, seeds, sizes, with_layout
from support.models import Op, assert_close

TYPES = ["float32", "float64", "int32", "int64", "uint32", "uint64", "float16", ml_dtypes.bfloat16]


def assert_product(got, expected, dtype):
    """`expected` is in float64."""
    tolerance = {"float16": 1e-3, "bfloat16": 8e-3, "float64": 1e-12}.get(np.dtype(dtype).name, 1e-5)
    assert_close(got, np.asarray(expected).astype(dtype), rtol=tolerance, atol=10 * tolerance)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3,), (3,)),
        ((5,), (2, 5, 7)),
        ((2, 19, 5), (5,)),
        ((5,), (5, 17)),
        ((2, 3, 9), (9, 33)),
        ((2, 1, 3, 4), (5, 4, 2)),
        ((131, 270), (270, 18)),
        ((3, 23, 14), (3, 14, 3)),
        ((2, 27, 16), (2, 16, 27)),
        ((5, 300), (300, 44)),
        ((3, 1, 50), (3, 50, 29)),
        ((4, 0), (0, 3)),
        ((0, 2, 3), (1, 3, 4)),
    ],
)
def test_matmul_shapes_and_types(left, right, dtype):
    a, b = random_array(left, dtype, 1), random_array(right, dtype, 2)
    assert_product(Op("MatMul")(a, b), a.astype("f8") @ b.astype("f8"), dtype)


@given(
    st.sampled_from([((), ()), ((3,), ()), ((), (3,)), ((2, 1), (3,))]), sizes, sizes, sizes, layouts, layouts, seeds
)
def test_matmul_takes_any_strides(batches, rows, depth, columns, left, right, seed):
    a, b = (
        random_array((*batches[0], rows, depth), seed=seed),
        random_array((*batches[1], depth, columns), seed=seed + 1),
    )
    got = Op("MatMul")(with_layout(a, left), with_layout(b, right))
    assert_product(got, a.astype("f8") @ b, "float32")
    np.testing.assert_array_equal(got, Op("MatMul")(a, b))


def test_a_row_has_the_same_bits_in_any_batch():
    a, b = random_array((70, 900)), random_array((900, 50), seed=1)
    whole = Op("MatMul")(a, b)
    for rows in (1, 2, 7):
        np.testing.assert_array_equal(Op("MatMul")(a[:rows], b), whole[:rows])


@pytest.mark.parametrize(("rows", "depth"), [(16, 192), (47, 203), (150, 1024), (2100, 260)])
def test_one_column_has_the_bits_that_it_has_among_many(rows, depth):
    a, b = random_array((rows, depth)), random_array((depth, 20), seed=1)
    whole = Op("MatMul")(a, b)
    np.testing.assert_array_equal(Op("MatMul")(a, b[:, :1]), whole[:, :1])
    np.testing.assert_array_equal(Op("Gemm", transB=1)(b.T[:1], a), whole.T[:1])


@pytest.mark.parametrize("narrow", ["float16", ml_dtypes.bfloat16])
@pytest.mark.parametrize("rows", [1, 40])
def test_weights_that_fit_16_bits(narrow, rows):
    a, b = random_array((rows, 50)), random_array((50, 70), narrow, 1).astype("float32")
    assert_product(Op("MatMul")(a, b), a.astype("f8") @ b, "float32")


def test_integers_wrap_and_stay_exact():
    a, b = np.array([[2**62 + 1, 3]]), np.array([[4], [2**53 + 1]])
    assert_close(Op("MatMul")(a, b), a @ b)
    assert_close(Op("Gemm", alpha=3.0, beta=-1.0)(a, b, np.array([5])), 3 * (a @ b) - 5)


@pytest.mark.parametrize("dtype", TYPES)
@given(
    st.sampled_from([(), (3,), (7,), (2, 5)]),
    sizes,
    sizes,
    st.booleans(),
    st.booleans(),
    st.sampled_from([(1.0, 1.0), (2.0, 1.0), (1.0, 0.0), (0.5, 3.0)]),
    st.sampled_from([None, "scalar", "columns", "rows", "whole"]),
)
def test_gemm(dtype, leading, depth, columns, trans_a, trans_b, factors, addend):
    alpha, beta = factors
    a, b = random_array((*leading, depth), dtype), random_array((depth, columns), dtype, 1)
    shape = {"scalar": (), "columns": (columns,), "rows": (*leading, 1), "whole": (*leading, columns)}.get(addend)
    c = None if addend is None else random_array(shape, dtype, 2)
    expected = alpha * (a.astype("f8") @ b.astype("f8")) + (0 if c is None else beta * c.astype("f8"))
    gemm = Op("Gemm", alpha=alpha, beta=beta, transA=int(trans_a), transB=int(trans_b))
    got = gemm(a.swapaxes(-1, -2).copy() if trans_a and leading else a, b.T.copy() if trans_b else b, c)
    assert_product(got, expected, dtype)


def test_a_transposed_matrix_times_a_column():
    a, b, c = random_array((37, 50)), random_array((37, 1), seed=1), random_array((50, 1), seed=2)
    assert_product(Op("Gemm", transA=1, alpha=0.5)(a, b, c), 0.5 * a.T.astype("f8") @ b + c, "float32")


def test_gemm_with_beta_0_does_not_read_c():
    a = random_array((2, 2))
    assert np.isfinite(Op("Gemm", beta=0.0, opset=13)(a, a, np.float32("nan"))).all()


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
@given(sizes, sizes, sizes, st.integers(0, 3), st.booleans(), st.booleans(), st.sampled_from(["int32", "int64"]))
def test_grouped_matmul(dtype, tokens, depth, columns, selections, transposed, has_bias, index_type):
    x, weights = random_array((tokens, depth), dtype), random_array((4, depth, columns), dtype, 1)
    groups = np.random.default_rng(2).integers(0, 4, (tokens, selections), index_type)
    bias = random_array((4, columns), dtype, 3) if has_bias else None
    expected = np.einsum("mk,mskn->msn", x.astype("f8"), weights[groups]) + (bias[groups] if has_bias else 0)
    stored = weights.swapaxes(1, 2).copy() if transposed else weights
    assert_product(Op("GroupedMatMul", transB=int(transposed))(x, stored, groups, bias), expected, dtype)


def ones(*shape):
    return np.ones(shape, "float32")


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        (Op("MatMul"), [ones(2, 3), ones(4, 5)], r"'x0' \[2, 3\] by 'x1' \[4, 5\].*sizes 3 and 4"),
        (Op("MatMul"), [ones(), ones(1)], "'x0' is a scalar"),
        (Op("MatMul"), [ones(2, 1, 1), ones(3, 1, 1)], "broadcast"),
        (Op("Gemm", transB=1), [ones(2, 3), ones(3, 5)], "sizes 3 and 5"),
        (Op("Gemm"), [ones(1, 3), ones(3, 5), ones(2, 5)], r"\[2, 5\], which does not broadcast"),
        (Op("Gemm", opset=13), [ones(2, 2, 3), ones(3, 5)], r"\[M, K\]"),
        (Op("GroupedMatMul"), [ones(1, 3), ones(2, 3, 4), np.array([[0, -1]])], r"index -1 at x2\[0, 1\].*0\.\.1"),
        (Op("GroupedMatMul"), [ones(1, 3), ones(2, 3, 4), np.array([[0], [1]])], "x2"),
    ],
)
def test_errors(op, inputs, message):
    with pytest.raises(Exception, match=message):
        op(*inputs)
