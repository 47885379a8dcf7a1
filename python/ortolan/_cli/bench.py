"""Measures a model's latency, load time and memory."""

import argparse
import array
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

import numpy as np

from ortolan._cli import inputs
from ortolan._cli.common import Failure, Report, Status, engine, load, locate, not_negative, positive
from ortolan._cli.output import inputs_line, progress, table

_PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
_FEWEST_RUNS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_arguments(parser)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=not_negative, default=3.0, help="how long to time each engine; default 3")
    length.add_argument("--runs", type=positive, metavar="N", help="time this many calls instead")
    parser.add_argument("--against", choices=["onnxruntime"], help="measure ONNX Runtime in the same way")


def execute(arguments: argparse.Namespace) -> tuple[Report, Status]:
    path = locate(arguments.model)
    feeds, described = inputs.read_or_make_up(load(path, arguments.threads), arguments)
    runs, seconds = (arguments.runs, 0.0) if arguments.runs else (_FEWEST_RUNS, arguments.seconds)
    engines = {}
    for name in filter(None, ["ortolan", arguments.against]):
        # A process each, so that neither inherits the other's memory or competes with its spinning threads.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                engines[name] = process.submit(_measure, name, path, feeds, arguments.threads, runs, seconds).result()
            except BrokenExecutor as error:
                raise Failure(f"the process of {name} died. It may need more memory.", Status.OTHER) from error
    report: Report = {"inputs": described, "engines": engines}
    if arguments.against:
        report["speedup"] = engines[arguments.against]["latency_ms"]["p50"] / engines["ortolan"]["latency_ms"]["p50"]
    return report, Status.DONE


def _measure(name: str, path: str, feeds: inputs.Feeds, threads: int, runs: int, seconds: float) -> Report:
    module = engine(name)
    memory_before = _status_bytes("VmRSS")
    try:
        start = time.perf_counter()
        session = load(path, threads, module=module)
        load_seconds = time.perf_counter() - start
        first, *_ = _time_calls(session.run, feeds, 1, seconds / 10)
        progress(f"timing {name}")
        times = _time_calls(session.run, feeds, runs, seconds)
    except Exception as error:
        if name == "ortolan":
            raise
        raise Failure(f"ONNX Runtime cannot run this: {error}\nLeave out --against.", Status.OTHER) from None
    return {
        "version": module.__version__,
        "load_ms": 1e3 * load_seconds,
        "first_call_ms": 1e3 * first,
        "runs": len(times),
        "peak_memory_bytes": _status_bytes("VmHWM") - memory_before,
        "latency_ms": {key: 1e3 * float(np.percentile(times, rank)) for key, rank in _PERCENTILES.items()},
    }


def _time_calls(run: Callable[..., object], feeds: inputs.Feeds, runs: int, seconds: float) -> "array.array[float]":
    times, deadline = array.array("f"), time.perf_counter() + seconds
    while len(times) < runs or time.perf_counter() < deadline:
        start = time.perf_counter()
        run(None, feeds)
        times.append(time.perf_counter() - start)
    return times


def _status_bytes(field: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def render(report: Report) -> str:
    rows: list[list[object]] = [["", *(f"{key} ms" for key in _PERCENTILES), "runs", "load ms", "first ms", "peak MB"]]
    for name, e in report["engines"].items():
        latencies = [_figure(value) for value in e["latency_ms"].values()]
        rest = map(_figure, (e["load_ms"], e["first_call_ms"], e["peak_memory_bytes"] / 1e6))
        rows.append([f"{name} {e['version']}", *latencies, e["runs"], *rest])
    lines = [inputs_line(report["inputs"]), "", table(rows, "<" + ">" * (len(rows[0]) - 1))]
    if "speedup" in report:
        lines += ["", f"At the median, Ortolan runs at {report['speedup']:.2f} times ONNX Runtime's speed."]
    return "\n".join(lines)


def _figure(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"
