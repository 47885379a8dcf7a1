"""Products of every shape, with constant and fed factors; attention; recurrent layers; transforms."""

from functools import partial

from jobs.formula import Constant, floats, indices, ints, microsoft, number, numbers, op, positive, weights

#: The shapes of the two factors, at a scale.
SHAPES = {
    "layer": lambda n: ((32 * n, 384), (384, 384)),
    "one row": lambda n: ((1, 384), (384, 300 * n)),
    "two rows": lambda n: ((2, 384), (384, 300 * n)),
    "one column": lambda n: ((300 * n, 384), (384, 1)),
    "one column of 1,024": lambda n: ((120 * n, 1024), (1024, 1)),
    "a vector": lambda n: ((300 * n, 384), (384,)),
    "4 columns": lambda n: ((300 * n, 384), (384, 4)),
    "outer": lambda n: ((100 * n, 1), (1, 1000)),
    "points": lambda n: ((5000 * n, 3), (3, 3)),
    "a dot": lambda n: ((1, 20000 * n), (20000 * n, 1)),
    "heads": lambda n: ((3 * n, 64, 64), (3 * n, 64, 64)),
    "small batched": lambda n: ((50 * n, 27, 16), (50 * n, 16, 27)),
    "3 columns, batched": lambda n: ((15 * n, 23, 314), (15 * n, 314, 3)),
    "4 x 4 batched": lambda n: ((500 * n, 4, 4), (500 * n, 4, 4)),
    "rows by 16 columns": lambda n: ((20 * n, 1, 200), (20 * n, 200, 16)),
    "batched rows": lambda n: ((12 * n, 1, 64), (12 * n, 64, 128)),
    "one left factor": lambda n: ((64, 64), (8 * n, 64, 50)),
}
EQUATIONS = {
    "bqhd,bkhd->bhqk": ((1, 64, 6, 64), (1, 64, 6, 64)),
    "bd,bd->b": ((100, 200), (100, 200)),
    "bi,bj->bij": ((20, 32), (20, 32)),
    "bchw,bkc->bkhw": ((1, 32, 28, 28), (1, 10, 32)),
    "bii->b": ((100, 16, 16),),
}


def matmul(dtype, constant, layout, n):
    factors = [(numbers(dtype, *shape) - 0.6 * (dtype != "int64")).astype(dtype) for shape in SHAPES[layout](n)]
    return op.MatMul(*(Constant(x) if side == constant else x for side, x in enumerate(factors)))


def transposed(layout, n):
    left, right = SHAPES[layout](n)
    return op.Gemm(floats(*left), floats(*right[::-1]), transB=1)


def integer(is_constant, layout, n):
    left, right = SHAPES[layout](n)
    # Of 7 bits, or ONNX Runtime's sums saturate without VNNI.
    y = indices(128, *right, dtype="i1") - 64
    return op.MatMulInteger(indices(256, *left, dtype="u1"), Constant(y) if is_constant else y, number(128, "u1"))


def einsum(equation, n):
    return op.Einsum(*(floats(shape[0] * n, *shape[1:]) for shape in EQUATIONS[equation]), equation=equation)


def recurrent(name, steps, batch, size, n, is_fed=False, **attributes):
    shape = (1 + len(attributes), {"LSTM": 4, "GRU": 3, "RNN": 1}[name] * size, size)
    matrices = [floats(*shape) / 16 if is_fed else weights(*shape) for _ in range(2)]
    return getattr(op, name)(floats(steps * n, batch, size), *matrices, hidden_size=size, **attributes)


def attention(queries, keys, n, **attributes):
    return op.Attention(floats(n, 6, queries, 64), floats(n, 6, keys, 64), floats(n, 6, keys, 64), **attributes)


def four_bits(rows, n):
    blocks, scales = indices(256, 256 * n, 32, 16, dtype="u1"), positive(256 * n * 32) / 64
    return microsoft.MatMulNBits(
        floats(rows, 1024), Constant(blocks), Constant(scales), K=1024, N=256 * n, block_size=32
    )


def normal_floats(rows, n):
    stored = Constant(indices(256, 256 * n * 512, dtype="u1")), weights(256 * n * 16)
    return microsoft.MatMulBnb4(floats(rows, 1024), *stored, K=1024, N=256 * n, block_size=64, quant_type=1)


JOBS = {}
for layout in SHAPES:
    for label, side in {"fed": None, "constant left": 0, "constant right": 1}.items():
        JOBS[f"MatMul, {layout}, {label}"] = partial(matmul, "float32", side, layout)
    JOBS[f"MatMul, {layout}, float64"] = partial(matmul, "float64", None, layout)
for layout in ("layer", "one row", "one column", "4 columns", "heads", "batched rows"):
    JOBS |= {f"MatMul, {layout}, {dtype}": partial(matmul, dtype, None, layout) for dtype in ("float16", "int64")}
    JOBS[f"MatMulInteger, {layout}, fed"] = partial(integer, False, layout)
    JOBS[f"MatMulInteger, {layout}, constant"] = partial(integer, True, layout)
JOBS |= {f"Gemm, {layout}, fed transposed": partial(transposed, layout) for layout in ("layer", "one row", "two rows")}
JOBS |= {f"Einsum, {equation}": partial(einsum, equation) for equation in EQUATIONS}
for name in ("LSTM", "GRU", "RNN"):
    JOBS |= {
        f"{name}, of 128": partial(recurrent, name, 10, 1, 128),
        f"{name}, of 8": partial(recurrent, name, 100, 1, 8),
        f"{name}, a batch, both ways": partial(recurrent, name, 5, 16, 64, direction="bidirectional"),
        f"{name}, fed": partial(recurrent, name, 2, 1, 128, is_fed=True),
    }
JOBS |= {f"Attention, of {length}": partial(attention, length, length) for length in (16, 75, 257)}
JOBS |= {f"MatMulNBits, {rows} rows": partial(four_bits, rows) for rows in (1, 2, 32)}
JOBS |= {f"MatMulBnb4, {rows} rows": partial(normal_floats, rows) for rows in (1, 32)}
JOBS |= {
    "Attention, causal": partial(attention, 128, 128, is_causal=1),
    "Attention, decoding": partial(attention, 1, 500),
    "Attention, with its scores": partial(attention, 64, 64, outputs=4),
    "RotaryEmbedding": lambda n: op.RotaryEmbedding(
        floats(n, 6, 64, 64), weights(512, 32), weights(512, 32), indices(512, n, 64)
    ),
    "CDist": lambda n: microsoft.CDist(floats(25 * n, 64), weights(2000, 64), metric="euclidean"),
    "Det": lambda n: op.Det(floats(500 * n, 3, 3)),
    "Inverse, 4 x 4": lambda n: microsoft.Inverse(floats(100 * n, 4, 4) / 8 + floats(4, 4)),
    "Inverse, 128 x 128": lambda n: microsoft.Inverse(floats(n, 128, 128) / 999 + floats(128, 128)),
    "DFT": lambda n: op.DFT(floats(10 * n, 512, 1), None, number(1, "i8"), onesided=1),
    "STFT": lambda n: op.STFT(floats(1, 4000 * n, 1), number(160, "i8"), Constant(positive(400))),
    "Gemm, transposed by a column": lambda n: op.Gemm(floats(100 * n, 1000), floats(100 * n, 1), transA=1),
    "Gemm, float64": lambda n: op.Gemm(*(numbers("float64", *s) for s in ((300 * n, 26), (26, 100), (100,)))),
    "Transpose, then MatMul": lambda n: op.MatMul(op.Transpose(floats(500 * n, 64)), floats(500 * n, 64)),
    "MatMul, a search": lambda n: op.TopK(
        op.MatMul(floats(1, 384), op.Transpose(floats(1000 * n, 384))), ints(10), outputs=2
    ),
}
