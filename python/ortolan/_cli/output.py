"""Tables, JSON and the progress line."""

import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ortolan._types import kind_of, name_of


def progress(text: str) -> None:
    """Replaces the last such line, on a terminal only."""
    if sys.stderr.isatty():
        print(f"\r\033[K{text[:76]}{'...' if text else ''}", end="", file=sys.stderr, flush=True)


def table(rows: Iterable[Sequence[object]], alignments: str, indent: str = "") -> str:
    """`alignments` has a < or a > for each column."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        indent + "  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, alignments, widths, strict=True)).rstrip()
        for row in cells
    )


def plain(value: Any) -> Any:
    """What strict JSON can hold: arrays become lists, complex numbers pairs, and NaN and infinities strings."""
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, complex):
        return plain([value.real, value.imag])
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value


def type_and_shape(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{name_of(value.dtype)}{list(value.shape)}"
    return "none" if value is None else f"{'map' if isinstance(value, dict) else 'sequence'} of {len(value)}"


def is_real(value: Any) -> bool:
    return isinstance(value, np.ndarray) and kind_of(value.dtype) in ("bool", "int", "float")


def inputs_line(inputs: dict[str, str]) -> str:
    return "inputs: " + (", ".join(f"{name} {text}" for name, text in inputs.items()) or "none")
