"""Random quantized tensors."""

import numpy as np


def random_bytes(shape, dtype, seed=0, spread=None):
    """Even over the type's range, with its ends often; or normal about its middle, as trained weights are."""
    random, limits = np.random.default_rng(seed), np.iinfo(dtype)
    if spread is None:
        numbers = random.integers(limits.min - 30, limits.max + 30, shape)
    else:
        numbers = random.normal(limits.min + 128, spread, shape)
    return np.asarray(np.clip(numbers, limits.min, limits.max), dtype)


def random_scales(shape, middle, seed=0):
    return np.asarray(np.random.default_rng(seed).uniform(0.5, 1.5, shape) * middle, "f4")
