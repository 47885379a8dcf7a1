"""Where the time of a call goes, as tables and as a Chrome trace."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ortolan import _native


class Event(NamedTuple):
    """One run of one step of the compiled plan."""

    op: str
    name: str
    #: The model's nodes that the step stands for.
    nodes: tuple[str, ...]
    shapes: str
    start_ns: int
    duration_ns: int
    multiply_adds: int
    #: Of the inputs and outputs together.
    bytes: int
    #: 0 in the main graph, 1 in the body of one of its If, Loop or Scan nodes, and so on.
    depth: int


class Row(NamedTuple):
    """A step, or a group of steps, in one call. The time of an If, Loop or Scan leaves out that of its body."""

    op: str
    name: str
    nodes: tuple[str, ...]
    shapes: str
    executions: int
    seconds: float
    multiply_adds: int
    bytes: int

    @property
    def gflops(self) -> float:
        return 2e-9 * self.multiply_adds / self.seconds if self.seconds else 0.0

    @property
    def gb_per_second(self) -> float:
        return 1e-9 * self.bytes / self.seconds if self.seconds else 0.0


class Profile:
    """The steps of some calls. Printing it shows the time by operator, and the slowest steps."""

    def __init__(self, calls: Sequence[Sequence[Event]]) -> None:
        self._calls = calls

    def steps(self) -> list[Row]:
        """In the order of the plan, each with its median time over the calls."""
        samples: dict[object, list[Row]] = {}
        for call in self._calls:
            for key, row in _steps_of(call).items():
                samples.setdefault(key, []).append(row)
        return [rows[0]._replace(seconds=float(np.median([r.seconds for r in rows]))) for rows in samples.values()]

    def operators(self, *, by_shapes: bool = False) -> list[Row]:
        """The steps added up by operator, or by operator and shapes, slowest first."""
        groups: dict[object, Row] = {}
        for step in self.steps():
            _add(groups, (step.op, by_shapes and step.shapes), step._replace(name="", shapes=step.shapes * by_shapes))
        return sorted(groups.values(), key=lambda row: -row.seconds)

    def table(self, by: str = "step", limit: int | None = 20) -> str:
        """The slowest rows, with one for each "step", each "operator", or each operator and its "shapes"."""
        if by not in ("step", "operator", "shapes"):
            raise ValueError(f"by is {by!r}. Give 'step', 'operator' or 'shapes'.")
        rows = self.steps() if by == "step" else self.operators(by_shapes=by == "shapes")
        rows.sort(key=lambda row: -row.seconds)
        total = sum(row.seconds for row in rows)
        width = max([len("operator"), *(len(row.op) for row in rows)])
        lines = [f"{'ms':>10} {'share':>6} {'GFLOP/s':>8} {'GB/s':>7} {'count':>6}  operator"]
        lines += [_line(row, total, width) for row in rows[:limit]]
        if limit is not None and (rest := rows[limit:]):
            lines.append(f"{_time(sum(row.seconds for row in rest), total)}  in {len(rest)} more")
        return "\n".join([*lines, f"{_time(total, total)}  in all"])

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for https://ui.perfetto.dev or chrome://tracing."""
        origin = min((event.start_ns for call in self._calls for event in call), default=0)
        with open(path, "w", encoding="utf-8") as file:
            file.write(_native.chrome_trace(_on_tracks(self._calls), origin, os.getpid()))

    def __repr__(self) -> str:
        return f"{self.table('operator', None)}\n\n{self.table('step')}"


def _add(rows: dict[object, Row], key: object, row: Row) -> None:
    if (before := rows.get(key)) is not None:
        row = before._replace(
            nodes=tuple(dict.fromkeys(before.nodes + row.nodes)),
            executions=before.executions + row.executions,
            seconds=before.seconds + row.seconds,
            multiply_adds=before.multiply_adds + row.multiply_adds,
            bytes=before.bytes + row.bytes,
        )
    rows[key] = row


def _steps_of(call: Sequence[Event]) -> dict[object, Row]:
    """One row for each step, in which the iterations of a loop add up."""
    events = sorted(call, key=lambda event: (event.start_ns, event.depth))
    own_ns = [event.duration_ns for event in events]
    enclosing: list[int] = []
    for index, event in enumerate(events):
        del enclosing[event.depth :]
        if enclosing:
            own_ns[enclosing[-1]] -= event.duration_ns
        enclosing.append(index)

    rows: dict[object, Row] = {}
    seen: Counter[object] = Counter()
    for event, ns in zip(events, own_ns, strict=True):
        key = (event.op, event.name, event.nodes, event.depth)
        # Names need not be unique. In the main graph, where nothing repeats, order tells steps apart.
        seen[key] += event.depth == 0
        row = Row(event.op, event.name, event.nodes, event.shapes, 1, 1e-9 * ns, event.multiply_adds, event.bytes)
        _add(rows, (key, seen[key]), row)
    return rows


def _time(seconds: float, total: float) -> str:
    return f"{1e3 * seconds:10.4f} {seconds / (total or 1):6.1%}"


def _line(row: Row, total: float, width: int) -> str:
    gflops = f"{row.gflops:.1f}" if row.multiply_adds else ""
    name = row.name and (f"{row.name} ({len(row.nodes)} nodes)" if len(row.nodes) > 1 else row.name)
    words = "  ".join(filter(None, [f"{row.op:{width}}", row.shapes, name]))
    return f"{_time(row.seconds, total)} {gflops:>8} {row.gb_per_second:7.1f} {row.executions:6}  {words}".rstrip()


def _on_tracks(calls: Sequence[Sequence[Event]]) -> list[tuple[int, Sequence[Event]]]:
    """Each call with the first track that is free when it starts."""
    placed = []
    track_ends: list[int] = []
    for call in sorted(filter(None, calls), key=lambda call: call[0].start_ns):
        start, end = min(e.start_ns for e in call), max(e.start_ns + e.duration_ns for e in call)
        track = next((k for k, busy_until in enumerate(track_ends) if busy_until <= start), len(track_ends))
        track_ends[track : track + 1] = [end]
        placed.append((track, call))
    return placed
