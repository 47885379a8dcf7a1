"""Shows a model's inputs, outputs and operators, and what was fused."""

import argparse
import functools
import os
from collections import Counter

import ortolan
from ortolan import _native
from ortolan._cli import options
from ortolan._cli.common import Report, Status, load, locate
from ortolan._cli.output import table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plan", action="store_true", help="add the compiled plan, step by step")


def execute(arguments: argparse.Namespace) -> tuple[Report, Status]:
    path = locate(arguments.model)
    survey_model = functools.partial(
        _native.survey, os.fsencode(path), options.for_ortolan(arguments.settings)._to_native()
    )
    try:
        session = load(path, arguments.settings)
    except ortolan.InvalidGraph as error:
        # For any other fault of the graph, this raises too.
        unsupported = survey_model()["unsupported"]
        missing = [{"operator": op, "domain": domain, "opset": opset} for op, domain, opset in unsupported]
        return {"model": arguments.model, "unsupported": missing, "error": str(error)}, Status.MODEL
    survey = survey_model()
    report = {
        "model": arguments.model,
        "file_bytes": os.path.getsize(path),
        "weights": dict(zip(("tensors", "elements", "bytes"), survey["weights"], strict=True)),
        "metadata": session.get_modelmeta()._asdict(),
        "inputs": [port._asdict() for port in session.get_inputs()],
        "overridable_initializers": [port._asdict() for port in session.get_overridable_initializers()],
        "outputs": [port._asdict() for port in session.get_outputs()],
        "unsupported": [],
        "operators": dict(Counter(survey["node_types"]).most_common()),
        "steps": dict(Counter(op for op, _ in survey["steps"]).most_common()),
        "fused": _fusions(survey["steps"]),
    }
    return report | ({"plan": session.explain()} if arguments.plan else {}), Status.DONE


def _fusions(steps: list[tuple[str, int]]) -> list[Report]:
    counts = Counter(step for step in steps if step[1] > 1)
    return [{"step": op, "count": count, "nodes_in_each": nodes} for (op, nodes), count in counts.most_common()]


def render(report: Report) -> str:
    if report["unsupported"]:
        return str(report["error"])
    producer = report["metadata"]["producer_name"]
    lines = [f"{report['model']}: {report['file_bytes']:,} bytes" + (f", from {producer}" if producer else "")]
    lines += ["weights: {elements:,} elements in {tensors:,} tensors, {bytes:,} bytes".format(**report["weights"])]
    for role in ("inputs", "outputs"):
        rows = [(port["name"], port["type"], _shape(port["shape"])) for port in report[role]]
        lines += [f"\n{role}", table(rows, "<<<", "  ")]
    for role, title in (("operators", "nodes in the model"), ("steps", "steps in the plan")):
        lines += [
            f"\n{sum(report[role].values())} {title}",
            table(((n, op) for op, n in report[role].items()), "><", "  "),
        ]
    if report["fused"]:
        fusions = ((row["count"], row["step"], f"from {row['nodes_in_each']} nodes") for row in report["fused"])
        lines += ["\nfused", table(fusions, "><<", "  ")]
    if "plan" in report:
        lines += ["", report["plan"].rstrip()]
    return "\n".join(lines)


def _shape(shape: list[int | str | None]) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"
