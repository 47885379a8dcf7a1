"""Compares a model's results with a reference, and names the first node that differs."""

import argparse
import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ortolan import Error, InferenceSession, NodeArg
from ortolan._cli import inputs, options
from ortolan._cli.common import Failure, Report, Status, engine, load, locate, not_negative, require
from ortolan._cli.difference import exact_difference, relative_error
from ortolan._cli.output import inputs_line, progress, table
from ortolan._types import dtype_of, kind_of

#: The references that run the same model. Anything else names another.
_ENGINES = {"unoptimized": "the unoptimized graph", "onnxruntime": "ONNX Runtime"}
_TOLERANCES = {"highest": 1e-4, "high": 1e-3, "medium": 0.05}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_arguments(parser)
    parser.add_argument(
        "--against",
        default="unoptimized",
        metavar="unoptimized|onnxruntime|MODEL",
        help="the reference, which runs at the highest precision; default: the unoptimized graph",
    )
    parser.add_argument(
        "--tolerance",
        type=not_negative,
        help="the relative error allowed in a float tensor; default by --precision: "
        + ", ".join(f"{bound:g} at {level}" for level, bound in _TOLERANCES.items()),
    )


def execute(arguments: argparse.Namespace) -> tuple[Report, Status]:
    path = locate(arguments.model)
    session = load(path, arguments.settings)
    feeds, described = inputs.read_or_make_up(session, arguments)
    level, is_one_model = arguments.settings.get("precision", "highest"), arguments.against in _ENGINES
    # The bounds of the lower levels are stated in L2, which also suits a model's quantized twin.
    arguments.norm = "max" if level == "highest" and is_one_model else "l2"
    arguments.tolerance = _TOLERANCES[level] if arguments.tolerance is None else arguments.tolerance
    names = [port.name for port in session.get_outputs()]
    results = session.run(None, feeds)
    if is_one_model:
        references = _reference(path, feeds, arguments)
    else:
        results, references = _widened(results), _widened(_run_other_model(feeds, session, arguments))
    errors = _errors(names, results, references, arguments.norm)
    wrong = [name for name in names if errors[name] > arguments.tolerance]
    mismatches = {
        name: exact_difference(*pair)
        for name, *pair in zip(names, results, references, strict=True)
        if math.isinf(errors[name])
    }
    report = {
        "inputs": described,
        "against": arguments.against,
        "norm": arguments.norm,
        "tolerance": arguments.tolerance,
        "errors": errors,
        "mismatches": mismatches,
        "agree": not wrong,
    }
    if wrong and is_one_model:
        with suppress(Failure):  # A nudged scale may give shapes that clash.
            drifted = _reference(path, _nudged(feeds), arguments)
            report["reference_drift"] = _errors(names, drifted, references, arguments.norm)
        try:
            report["first_difference"] = _locate_difference(path, wrong[0], errors[wrong[0]], feeds, arguments)
        except Failure as failure:
            report["note"] = str(failure)
    return report, Status.DIFFERENT if wrong else Status.DONE


def _errors(names: list[str], results: Any, references: Any, norm: str) -> dict[str, float]:
    return {name: relative_error(a, b, norm) for name, a, b in zip(names, results, references, strict=True)}


def _reference(model: str | bytes, feeds: inputs.Feeds, arguments: argparse.Namespace) -> Any:
    module = engine("onnxruntime" if arguments.against == "onnxruntime" else "ortolan")
    try:
        return load(model, options.for_reference(arguments.settings), module).run(None, feeds)
    except Exception as error:
        raise Failure(f"the reference ({arguments.against}) cannot run this: {error}", Status.OTHER) from error


def _run_other_model(feeds: inputs.Feeds, session: InferenceSession, arguments: argparse.Namespace) -> Any:
    """Its counterparts of the session's outputs."""
    if not os.path.exists(path := locate(arguments.against)):
        raise Failure(f"--against is '{path}', which is no file. Give unoptimized, onnxruntime, or a model's path.")
    other = load(path, options.for_reference(arguments.settings) | {"external_data_dir": ""})
    ours, theirs = ([port.name for port in each.get_inputs()] for each in (session, other))
    sources = _counterparts(theirs, ours, "inputs")
    its_feeds = {
        port.name: _as_float_of(port, feeds[source])
        for port in other.get_inputs() + other.get_overridable_initializers()
        if (source := sources.get(port.name, port.name)) in feeds
    }
    ours, theirs = ([port.name for port in each.get_outputs()] for each in (session, other))
    try:
        return other.run(list(_counterparts(ours, theirs, "outputs").values()), its_feeds)
    except Error as error:
        raise Failure(f"the reference ({arguments.against}) cannot run this: {error}", Status.OTHER) from error


def _counterparts(wanted: list[str], offered: list[str], role: str) -> dict[str, str]:
    """Equal names go together, and the rest in their order."""
    unmatched, spare = (
        [name for name in wanted if name not in offered],
        [name for name in offered if name not in wanted],
    )
    if unmatched and len(unmatched) != len(spare):
        raise Failure(f"the {role} {unmatched} of one model have no counterparts among {offered}. Name them alike.")
    return {name: name for name in wanted} | dict(zip(unmatched, spare, strict=False))


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and kind_of(value.dtype) == "float"


def _as_float_of(port: NodeArg, value: Any) -> Any:
    """A float feed is rounded for a model's float16 twin, which a session would refuse to do."""
    if not _is_float(value) or not port.type.startswith("tensor("):
        return value
    dtype = dtype_of(port.type.removeprefix("tensor(").removesuffix(")"))
    return value.astype(dtype) if kind_of(dtype) == "float" else value


def _widened(results: Any) -> list[Any]:
    """Floats of two widths can then be compared."""
    return [y.astype(float) if _is_float(y) else y for y in results]


def _nudged(feeds: inputs.Feeds) -> inputs.Feeds:
    """The feeds with each ordinary float32 moved to a neighbour, as one rounding might."""
    random = np.random.default_rng(0)

    def nudge(value: Any) -> Any:
        if not isinstance(value, np.ndarray) or value.dtype != np.float32:
            return value
        moved = np.nextafter(value, random.choice(np.array([-np.inf, np.inf], "f4"), value.shape))
        return np.where(np.isfinite(moved) & (value != np.round(value)), moved, value)

    return {name: nudge(value) for name, value in feeds.items()}


def _locate_difference(
    path: str, output: str, error: float, feeds: inputs.Feeds, arguments: argparse.Namespace
) -> Report:
    if path.endswith(".ort"):
        raise Failure("naming the node needs the .onnx file that this one was made from.")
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
        got = load(probe, arguments.settings).run(None, feeds)
        errors[value] = relative_error(got, _reference(probe, feeds, arguments), arguments.norm)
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
    rows = [
        (name, "", report["mismatches"][name])
        if math.isinf(error)
        else (name, f"{error:.2g}", "differs" if error > report["tolerance"] else "")
        for name, error in errors
    ]
    reference = _ENGINES.get(report["against"], report["against"])
    verdict = f"agree with {reference} within" if report["agree"] else f"differ from {reference} by more than"
    heading = "output", "L2 error" if report["norm"] == "l2" else "error", ""
    lines = [inputs_line(report["inputs"]), "", table([heading, *rows], "<><"), ""]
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
        amount = "does not match" if math.isinf(first["error"]) else f"is off by {first['error']:.2g}"
        lines.append(f"The first node that differs is {node}: its output '{first['output']}' {amount}.")
    if "note" in report:
        lines.append(report["note"])
    return "\n".join(lines)
