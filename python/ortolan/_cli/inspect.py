"""Shows a model's inputs, outputs and operators, and what was fused."""

import argparse
import os
from collections import Counter

from ortolan import InvalidGraph, NodeArg, _native
from ortolan._cli import options
from ortolan._cli.common import Report, Status, load, locate
from ortolan._cli.output import table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plan", action="store_true", help="add the compiled plan, step by step")


def execute(arguments: argparse.Namespace) -> tuple[Report, Status]:
    path = locate(arguments.model)
    # For any fault of the graph but an unsupported operator, this raises.
    survey = _native.survey(os.fsencode(path), options.for_ortolan(arguments.settings)._to_native())
    report = {
        "model": arguments.model,
        "file_bytes": os.path.getsize(path),
        "weights": dict(zip(("tensors", "elements", "bytes"), survey["weights"], strict=True)),
        "inputs": [NodeArg(*port[:3])._asdict() for port in survey["inputs"] if not port[3]],
        "overridable_initializers": [NodeArg(*port[:3])._asdict() for port in survey["inputs"] if port[3]],
        "outputs": [NodeArg(*port[:3])._asdict() for port in survey["outputs"]],
        "unsupported": [dict(zip(("operator", "domain", "opset"), op, strict=True)) for op in survey["unsupported"]],
        "operators": dict(Counter(survey["node_types"]).most_common()),
    }
    try:
        session = load(path, arguments.settings)
    except InvalidGraph as error:
        return report | {"error": str(error)}, Status.MODEL
    report |= {
        "metadata": session.get_modelmeta()._asdict(),
        # A session has also inferred what the model leaves undeclared.
        "outputs": [port._asdict() for port in session.get_outputs()],
        "steps": dict(Counter(op for op, _ in survey["steps"]).most_common()),
        "fused": _fusions(survey["steps"]),
    }
    return report | ({"plan": session.explain()} if arguments.plan else {}), Status.DONE


def _fusions(steps: list[tuple[str, int]]) -> list[Report]:
    counts = Counter(step for step in steps if step[1] > 1)
    return [{"step": op, "count": count, "nodes_in_each": nodes} for (op, nodes), count in counts.most_common()]


def render(report: Report) -> str:
    producer = report.get("metadata", {}).get("producer_name")
    lines = [f"{report['model']}: {report['file_bytes']:,} bytes" + (f", from {producer}" if producer else "")]
    lines += ["weights: {elements:,} elements in {tensors:,} tensors, {bytes:,} bytes".format(**report["weights"])]
    for role in ("inputs", "outputs"):
        rows = [(port["name"], port["type"], _shape(port["shape"])) for port in report[role]]
        lines += [f"\n{role}", table(rows, "<<<", "  ")]
    lines += _counts(report["operators"], "nodes in the model")
    if "error" in report:
        return "\n".join([*lines, "", report["error"]])
    lines += _counts(report["steps"], "steps in the plan")
    if report["fused"]:
        fusions = ((row["count"], row["step"], f"from {row['nodes_in_each']} nodes") for row in report["fused"])
        lines += ["\nfused", table(fusions, "><<", "  ")]
    if "plan" in report:
        lines += ["", report["plan"].rstrip()]
    return "\n".join(lines)


def _counts(counts: dict[str, int], title: str) -> list[str]:
    return [f"\n{sum(counts.values())} {title}", table(((n, op) for op, n in counts.items()), "><", "  ")]


def _shape(shape: list[int | str | None]) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"
