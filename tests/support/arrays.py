"""Seeded arrays, and Hypothesis strategies for the shapes and layouts that break kernels."""

import numpy as np
from hypothesis import strategies as st

seeds = st.integers(0, 2**16)
# Empty, size 1, and just off the widths of vectors.
sizes = st.sampled_from([1, 2, 3, 0, 5, 7, 8, 9, 15, 17, 33])
layouts = st.sampled_from(["contiguous", "transposed", "stepped", "reversed"])


def shapes(min_rank=0, max_rank=4, sizes=sizes, max_size=4096):
    return st.lists(sizes, min_size=min_rank, max_size=max_rank).map(tuple).filter(lambda s: np.prod(s) <= max_size)


def random_array(shape, dtype="float32", seed=0):
    """Floats around 0; small integers, negative where the type allows; bools; or short strings."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "O":
        return np.asarray(random.choice(np.array(["", "a", "ortolan", "zażółć"], object), shape), object)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    if dtype.kind in "iu":
        return np.asarray(random.integers(-9 if dtype.kind == "i" else 0, 10, shape), dtype)
    return np.asarray(random.standard_normal(shape)).astype(dtype)


def with_layout(array, layout):
    """The same elements with other strides."""
    if array.ndim == 0 or layout == "contiguous":
        return array
    if layout == "transposed":
        return array.T.copy().T
    if layout == "stepped":
        return np.repeat(array, 2, axis=-1)[..., ::2]
    return array[::-1].copy()[::-1]
