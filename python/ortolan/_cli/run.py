"""Runs a model on inputs from files."""

import argparse
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ortolan._cli import inputs
from ortolan._cli.common import Failure, Report, Status, load, locate
from ortolan._cli.output import is_real, plain, progress, type_and_shape

_SHOWN = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_file_arguments(parser)
    parser.add_argument("--only", action="append", metavar="NAME", help="an output to compute; default: all")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="a .npz, .npy or .json file for the outputs")


def execute(arguments: argparse.Namespace) -> tuple[Report, Status]:
    if arguments.output and arguments.output.suffix not in (".npz", ".npy", ".json"):
        raise Failure(f"'{arguments.output}' has no known suffix. Write to a .npz, .npy or .json file.")
    session = load(locate(arguments.model), arguments.settings)
    names = arguments.only or [port.name for port in session.get_outputs()]
    feeds = inputs.read(session, arguments.input)
    progress("running")
    results = dict(zip(names, session.run(names, feeds), strict=True))
    if arguments.output:
        _save(results, arguments.output)
    return {"outputs": {name: _summary(value) for name, value in results.items()}}, Status.DONE


def _summary(value: Any) -> Report:
    summary: Report = {"type": type_and_shape(value)}
    if isinstance(value, np.ndarray):
        summary["first"] = value.flat[:_SHOWN]
    elif value is not None:
        items = list(value.items()) if isinstance(value, dict) else value
        summary["first"] = [type_and_shape(item) if isinstance(item, np.ndarray) else item for item in items[:_SHOWN]]
    if is_real(value) and value.size > _SHOWN:
        wide = value.astype(np.float64)
        with np.errstate(all="ignore"):
            summary |= {"min": wide.min(), "mean": wide.mean(), "max": wide.max()}
    return summary


def _save(results: dict[str, Any], path: Path) -> None:
    if path.suffix == ".json":
        path.write_text(json.dumps(plain(results)), encoding="utf-8")
        return
    for name, value in results.items():
        if not isinstance(value, np.ndarray) or value.dtype.isbuiltin == 2:
            raise Failure(f"output '{name}' is {type_and_shape(value)}, which NumPy cannot save. Write a .json file.")
    arrays = {name: value.astype(str) if value.dtype.kind == "O" else value for name, value in results.items()}
    if path.suffix == ".npy":
        if len(arrays) != 1:
            raise Failure(f"'{path}' holds one array, but there are {len(arrays)}. Write a .npz file, or use --only.")
        np.save(path, next(iter(arrays.values())))
        return
    # Not numpy.savez, whose own parameters could clash with an output's name.
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)


def render(report: Report) -> str:
    lines = []
    for name, summary in report["outputs"].items():
        figures = [f"{key} {summary[key]:.6g}" for key in ("min", "mean", "max") if key in summary]
        lines.append(f"{name}: {', '.join([summary['type'], *figures])}")
        if len(first := summary.get("first", ())):
            items = (repr(item) if isinstance(item, str) else str(item) for item in first)
            lines.append("  " + ", ".join(items) + (", ..." if figures else ""))
    return "\n".join(lines)
