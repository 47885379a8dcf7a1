"""How far one result lies from another."""

import math
from typing import Any

import numpy as np

from ortolan._types import kind_of

#: The names of two norms, and their orders.
NORMS = {"max": math.inf, "l2": 2}


def relative_error(got: Any, expected: Any, norm: str) -> float:
    """The norm of the difference over that of `expected`. Infinite if anything but finite floats differs."""
    if isinstance(got, list) and isinstance(expected, list) and len(got) == len(expected):
        return max((relative_error(a, b, norm) for a, b in zip(got, expected, strict=True)), default=0.0)
    if isinstance(got, dict) and isinstance(expected, dict) and got.keys() == expected.keys():
        return relative_error(np.array([got[key] for key in expected]), np.array(list(expected.values())), norm)
    if not isinstance(got, np.ndarray) or not isinstance(expected, np.ndarray):
        return 0.0 if got is None and expected is None else math.inf
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return math.inf
    kind = kind_of(got.dtype)
    if kind not in ("float", "complex"):
        return 0.0 if np.array_equal(got, expected) else math.inf
    got, expected = got.astype(kind), expected.astype(kind)
    finite = np.isfinite(got) & np.isfinite(expected)
    if not np.array_equal(got[~finite], expected[~finite], equal_nan=True):
        return math.inf
    got, expected = got[finite], expected[finite]
    # In units of the largest magnitude, so that no square overflows.
    if not (unit := float(abs(expected).max(initial=0))):
        return float(abs(got).max(initial=0))
    return float(np.linalg.norm((got - expected) / unit, NORMS[norm]) / np.linalg.norm(expected / unit, NORMS[norm]))


def exact_difference(got: Any, expected: Any) -> str:
    """In what two results differ, where their relative error is infinite."""
    if isinstance(got, list) and isinstance(expected, list):
        if len(got) != len(expected):
            return f"has {len(got)} items, not {len(expected)}"
        pairs = zip(got, expected, strict=True)
        return next(exact_difference(*pair) for pair in pairs if math.isinf(relative_error(*pair, "max")))
    if not isinstance(got, np.ndarray) or not isinstance(expected, np.ndarray):
        return "holds other keys or another kind of value"
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"is {got.dtype} {list(got.shape)}, not {expected.dtype} {list(expected.shape)}"
    if kind_of(got.dtype) in ("float", "complex"):
        return "has its NaNs or infinities in other places"
    return f"differs in {np.count_nonzero(got != expected)} of {got.size} elements, which must be equal"
