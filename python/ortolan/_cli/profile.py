"""Shows where the time of a call goes."""

import argparse

from ortolan._cli import inputs
from ortolan._cli.common import Report, Status, load, locate, positive
from ortolan._cli.output import inputs_line, progress
from ortolan._profile import Row


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_arguments(parser)
    parser.add_argument("--runs", type=positive, default=10, metavar="N", help="the calls to time; default 10")
    parser.add_argument("--top", type=positive, default=20, metavar="N", help="the steps to show; default 20")
    parser.add_argument("--trace", metavar="FILE", help="write a trace for ui.perfetto.dev")


def execute(arguments: argparse.Namespace) -> tuple[Report, Status]:
    session = load(locate(arguments.model), arguments.settings)
    feeds, described = inputs.read_or_make_up(session, arguments)
    progress("profiling")
    profile = session.profile(feeds, runs=arguments.runs)
    if arguments.trace:
        profile.save_trace(arguments.trace)
    steps = sorted(profile.steps(), key=lambda row: -row.seconds)
    total = sum(row.seconds for row in steps)

    def describe(row: Row) -> Report:
        return row._asdict() | {"share": row.seconds / (total or 1)}

    report = {
        "inputs": described,
        "seconds": total,
        "operators": [describe(row) for row in profile.operators()],
        "steps": [describe(row) for row in steps[: arguments.top]],
    }
    if not arguments.json:
        report["tables"] = f"{profile.table('operator', None)}\n\n{profile.table('step', arguments.top)}"
    return report, Status.DONE


def render(report: Report) -> str:
    return f"{inputs_line(report['inputs'])}\n\n{report['tables']}"
