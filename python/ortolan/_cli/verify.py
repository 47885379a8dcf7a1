"""Compares a model's results with a reference, and names the first node that differs."""

import argparse
import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ortolan._cli import inputs, options
from ortolan._cli.common import Failure, Report, Status, engine, load, locate, not_negative, require
from ortolan._cli.output import inputs_line, progress, table
from ortolan._types import kind_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_arguments(parser)
    references = ["unoptimized", "onnxruntime"]
    parser.add_argument("--against", choices=references, default=references[0], help="default: the unoptimized graph")
    parser.add_argument(
        "--tolerance",
        type=not_negative,
        default=1e-4,
        help="the largest difference allowed in a float tensor, as a share of its largest magnitude; default 1e-4",
    )


def execute(arguments: argparse.Namespace) -> tuple[Report, Status]:
    path = locate(arguments.model)
    session = load(path, arguments.settings)
    feeds, described = inputs.read_or_make_up(session, arguments)
    names = [port.name for port in session.get_outputs()]
    references = _reference(path, feeds, arguments)
    pairs = zip(names, session.run(None, feeds), references, strict=True)
    errors = {name: _error(got, expected) for name, got, expected in pairs}
    wrong = [name for name in names if errors[name] > arguments.tolerance]
    report = {
        "inputs": described,
        "against": arguments.against,
        "tolerance": arguments.tolerance,
        "errors": errors,
        "agree": not wrong,
    }
    if not wrong:
        return report, Status.DONE
    with suppress(Failure):  # A nudged scale may give shapes that clash.
        drifts = map(_error, _reference(path, _nudged(feeds), arguments), references)
        report["reference_drift"] = dict(zip(names, drifts, strict=True))
    try:
        report["first_difference"] = _locate_difference(path, wrong[0], errors[wrong[0]], feeds, arguments)
    except Failure as failure:
        report["note"] = str(failure)
    return report, Status.DIFFERENT


def _reference(model: str | bytes, feeds: inputs.Feeds, arguments: argparse.Namespace) -> Any:
    module = engine("onnxruntime" if arguments.against == "onnxruntime" else "ortolan")
    try:
        return load(model, options.for_reference(arguments.settings), module).run(None, feeds)
    except Exception as error:
        raise Failure(f"the reference ({arguments.against}) cannot run this: {error}", Status.OTHER) from error


def _nudged(feeds: inputs.Feeds) -> inputs.Feeds:
    """The feeds with each ordinary float32 moved to a neighbour, as one rounding might."""
    random = np.random.default_rng(0)

    def nudge(value: Any) -> Any:
        if not isinstance(value, np.ndarray) or value.dtype != np.float32:
            return value
        moved = np.nextafter(value, random.choice(np.array([-np.inf, np.inf], "f4"), value.shape))
        return np.where(np.isfinite(moved) & (value != np.round(value)), moved, value)

    return {name: nudge(value) for name, value in feeds.items()}


def _error(got: Any, expected: Any) -> float:
    """The largest difference over the largest magnitude. Infinite if anything but finite floats differs."""
    if isinstance(got, list) and isinstance(expected, list) and len(got) == len(expected):
        return max(map(_error, got, expected), default=0.0)
    if isinstance(got, dict) and isinstance(expected, dict) and got.keys() == expected.keys():
        return _error(np.array([got[key] for key in expected]), np.array(list(expected.values())))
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
    difference, scale = (float(abs(x).max(initial=0)) for x in (got[finite] - expected[finite], expected[finite]))
    return difference / (scale or 1)


def _locate_difference(
    path: str, output: str, error: float, feeds: inputs.Feeds, arguments: argparse.Namespace
) -> Report:
    onnx = require("onnx", "naming the node")
    try:
        model = onnx.load(path, load_external_data=False)
        onnx.load_external_data_for_model(model, arguments.external_data_dir or os.path.dirname(path))
    except Exception as cause:
        raise Failure(f"onnx cannot load the model to name the node: {cause}") from cause
    nodes = list(model.graph.node)
    errors = {output: error}

    def differs(value: str) -> bool:
        # One output at a time, since asking for every value would prevent the very fusions that are under test.
        progress(f"comparing '{value}'")
        for field, items in (("output", [onnx.ValueInfoProto(name=value)]), ("node", _ancestors(nodes, value))):
            model.graph.ClearField(field)
            getattr(model.graph, field).extend(items)
        probe = model.SerializeToString()
        errors[value] = _error(load(probe, arguments.settings).run(None, feeds), _reference(probe, feeds, arguments))
        return bool(errors[value] > arguments.tolerance)

    value = _bisect(nodes, output, differs)
    for node in _ancestors(nodes, value)[-1:]:
        return {"node": node.name, "operator": node.op_type, "output": value, "error": errors[value]}
    raise Failure(f"no node computes '{value}'.")


def _bisect(nodes: list[Any], wrong: str, differs: Callable[[str], bool]) -> str:
    """A value that differs although all that its node reads is, or leads to, a value that agrees."""
    cleared: set[str] = set()

    def reads_behind(value: str) -> list[str]:
        ancestors = _ancestors(nodes, value)
        read = {name for node in ancestors for name in _reads(node)}
        return [name for node in ancestors if node.op_type != "Constant" for name in node.output if name in read]

    while suspects := [name for name in reads_behind(wrong) if name not in cleared]:
        middle = suspects[len(suspects) // 2]
        if differs(middle):
            wrong = middle
        else:
            cleared.update([middle, *reads_behind(middle)])
    return wrong


def _ancestors(nodes: list[Any], value: str) -> list[Any]:
    """The nodes that `value` needs, in the graph's order."""
    needed, found = {value}, []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            found.append(node)
            needed.update(_reads(node))
    return found[::-1]


def _reads(node: Any) -> Iterator[str]:
    yield from filter(None, node.input)
    for attribute in node.attribute:
        yield from (output.name for output in attribute.g.output)
        for inner in attribute.g.node:
            yield from _reads(inner)


def render(report: Report) -> str:
    errors = report["errors"].items()
    rows = [(name, f"{error:.2g}", "differs" if error > report["tolerance"] else "") for name, error in errors]
    reference = "ONNX Runtime" if report["against"] == "onnxruntime" else "the unoptimized graph"
    verdict = f"agree with {reference} within" if report["agree"] else f"differ from {reference} by more than"
    lines = [inputs_line(report["inputs"]), "", table([("output", "error", ""), *rows], "<><"), ""]
    lines.append(f"The results {verdict} {report['tolerance']:g}.")
    drifts = report.get("reference_drift", {})
    is_measured = drifts and all(map(math.isfinite, drifts.values()))
    if is_measured and all(error <= max(report["tolerance"], 10 * drifts[name]) for name, error in errors):
        lines.append(
            f"But the reference itself moves by {max(drifts.values()):.2g} if the inputs' last bits change. "
            "This model amplifies rounding, or draws random numbers, so no two engines need agree more closely."
        )
    if first := report.get("first_difference"):
        node = f"{first['operator']} '{first['node']}'" if first["node"] else first["operator"]
        lines.append(
            f"The first node that differs is {node}: its output '{first['output']}' is off by {first['error']:.2g}."
        )
    if "note" in report:
        lines.append(report["note"])
    return "\n".join(lines)
