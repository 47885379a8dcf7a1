"""Measures a model's latency, load time and memory; with --precision all, at each level and with its error."""

import argparse
import array
import math
import multiprocessing
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np

from ortolan._cli import inputs
from ortolan._cli.common import Failure, Report, Status, engine, load, locate, not_negative, positive
from ortolan._cli.difference import relative_error
from ortolan._cli.memory import resident_bytes
from ortolan._cli.options import Settings
from ortolan._cli.output import inputs_line, progress, table
from ortolan._options import OPTIONS

_LEVELS = OPTIONS["precision"]["choices"]
_PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
_FEWEST_RUNS = 5
_TURNS = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_arguments(parser)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=not_negative, default=3.0, help="how long to time each engine; default 3")
    length.add_argument("--runs", type=positive, metavar="N", help="time this many calls instead")
    parser.add_argument("--callers", type=positive, default=1, metavar="N", help="threads that call at once; default 1")
    parser.add_argument("--against", choices=["onnxruntime"], help="measure ONNX Runtime in the same way")


def execute(arguments: argparse.Namespace) -> tuple[Report, Status]:
    path = locate(arguments.model)
    compares_levels = arguments.precision == "all"
    if compares_levels:
        contestants = {level: ("ortolan", arguments.settings | {"precision": level}) for level in _LEVELS}
    else:
        contestants = {"ortolan": ("ortolan", arguments.settings)}
    first, (_, settings) = next(iter(contestants.items()))
    if arguments.against:
        contestants[arguments.against] = arguments.against, settings
    feeds, described = inputs.read_or_make_up(load(path, settings), arguments)
    try:
        engines = _measure(contestants, path, feeds, arguments)
    except BrokenExecutor as error:
        raise Failure("the process of an engine died. It may need more memory.", Status.OTHER) from error
    medians = {name: measured["latency_ms"]["p50"] for name, measured in engines.items()}
    if compares_levels:
        results = {name: measured.pop("results") for name, measured in engines.items()}
        for name, measured in engines.items():
            measured["speed"] = medians[first] / medians[name]
            measured["error"] = relative_error(results[name], results[first], "l2")
    report: Report = {"inputs": described, "callers": arguments.callers, "engines": engines}
    if arguments.against:
        report["speedup"] = medians[arguments.against] / medians[first]
    return report, Status.DONE


def _measure(
    contestants: dict[str, tuple[str, Settings]], path: str, feeds: inputs.Feeds, arguments: argparse.Namespace
) -> dict[str, Report]:
    """Each has a process, for its own memory. They take turns, so that a machine's moods fall on all alike."""
    runs, seconds = (arguments.runs, 0.0) if arguments.runs else (_FEWEST_RUNS, arguments.seconds)
    turns = _TURNS if seconds > 0 else min(_TURNS, 1 + runs // 20)
    with ExitStack() as stack:
        spawning = multiprocessing.get_context("spawn")
        processes = {name: stack.enter_context(ProcessPoolExecutor(1, spawning)) for name in contestants}
        for name, (engine_name, settings) in contestants.items():
            processes[name].submit(_start, engine_name, path, feeds, settings, arguments.callers, seconds / 10).result()
        for turn in range(1, turns + 1):
            for name, process in processes.items():
                progress(f"timing {name}, turn {turn} of {turns}")
                process.submit(_take_turn, runs * turn // turns, seconds * turn / turns).result()
        with_results = arguments.precision == "all"
        return {name: process.submit(_conclude, with_results).result() for name, process in processes.items()}


class _Trial:
    """One engine's session and times, in its own process."""

    current: "_Trial"

    def __init__(self, name: str, path: str, feeds: inputs.Feeds, settings: Settings, callers: int) -> None:
        self.module, self.feeds, self.callers = engine(name), feeds, callers
        self.memory_before = resident_bytes().now
        start = time.perf_counter()
        self.session = load(path, settings, self.module)
        self.load_seconds = time.perf_counter() - start
        self.times, self.seconds = array.array("f"), 0.0
        self.call_until(1, 0)
        self.first_seconds = self.times[0]
        self.other_callers = ThreadPoolExecutor(callers)

    def time_calls(self, runs: int, seconds: float) -> None:
        """Goes on until there are so many times, and the calls have taken so long in all."""
        start = time.perf_counter()
        limits = runs, start + seconds - self.seconds
        others = [self.other_callers.submit(self.call_until, *limits) for _ in range(self.callers - 1)]
        self.call_until(*limits)
        for other in others:
            other.result()
        self.seconds += time.perf_counter() - start

    def call_until(self, runs: int, deadline: float) -> None:
        while len(self.times) < runs or time.perf_counter() < deadline:
            start = time.perf_counter()
            self.session.run(None, self.feeds)
            self.times.append(time.perf_counter() - start)


def _start(name: str, path: str, feeds: inputs.Feeds, settings: Settings, callers: int, warm_up: float) -> None:
    try:
        trial = _Trial.current = _Trial(name, path, feeds, settings, callers)
    except Exception as error:
        if name == "ortolan":
            raise
        raise Failure(f"ONNX Runtime cannot run this: {error}\nLeave out --against.", Status.OTHER) from None
    trial.time_calls(callers, warm_up - trial.first_seconds)
    _wait_until_idle()
    trial.times, trial.seconds = array.array("f"), 0.0


def _take_turn(runs: int, seconds: float) -> None:
    trial = _Trial.current
    if len(trial.times) >= runs and trial.seconds >= seconds:
        return
    # The first call after a pause finds its threads asleep and its caches cold. A long one would not notice.
    if trial.first_seconds < 0.5:
        trial.session.run(None, trial.feeds)
    trial.time_calls(runs, seconds)
    _wait_until_idle()


def _wait_until_idle() -> None:
    """An engine's threads spin for a while after a call, which would slow the other engine."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            break


def _conclude(with_results: bool) -> Report:
    trial = _Trial.current
    report: Report = {
        "version": trial.module.__version__,
        "load_ms": 1e3 * trial.load_seconds,
        "first_call_ms": 1e3 * trial.first_seconds,
        "runs": len(trial.times),
        "calls_per_second": len(trial.times) / trial.seconds,
        "peak_memory_bytes": resident_bytes().peak - trial.memory_before,
        "latency_ms": {key: 1e3 * float(np.percentile(trial.times, rank)) for key, rank in _PERCENTILES.items()},
    }
    return report | {"results": trial.session.run(None, trial.feeds)} if with_results else report


def render(report: Report) -> str:
    return _render_engines(report) if "ortolan" in report["engines"] else _render_levels(report)


def _render_levels(report: Report) -> str:
    rows = [["precision", "p50 ms", "speed", "peak MB", "L2 error"]]
    for name, e in report["engines"].items():
        time_and_speed = _figure(e["latency_ms"]["p50"]), f"{e['speed']:.2f}"
        rows.append([name, *time_and_speed, _figure(e["peak_memory_bytes"] / 1e6), f"{e['error']:.2g}"])
    lines = [inputs_line(report["inputs"]), "", table(rows, "<>>>>"), *_render_throughput(report), ""]
    lines.append("Speed and error are relative to highest. The error is that of the output that is farthest off.")
    if any(math.isinf(e["error"]) for e in report["engines"].values()):
        lines.append(
            "inf: a shape, an integer, a string or a NaN differs. 'ortolan verify --precision LEVEL' says where."
        )
    if any(text.endswith("(made up)") for text in report["inputs"].values()):
        lines.append("Errors on made-up inputs say little. Give real ones with --input.")
    return "\n".join(lines)


def _render_engines(report: Report) -> str:
    rows: list[list[object]] = [["", *(f"{key} ms" for key in _PERCENTILES), "runs", "load ms", "first ms", "peak MB"]]
    for name, e in report["engines"].items():
        latencies = [_figure(value) for value in e["latency_ms"].values()]
        rest = map(_figure, (e["load_ms"], e["first_call_ms"], e["peak_memory_bytes"] / 1e6))
        rows.append([f"{name} {e['version']}", *latencies, e["runs"], *rest])
    lines = [inputs_line(report["inputs"]), "", table(rows, "<" + ">" * (len(rows[0]) - 1))]
    lines += _render_throughput(report)
    if "speedup" in report:
        lines += ["", f"At the median, Ortolan runs at {report['speedup']:.2f} times ONNX Runtime's speed."]
    return "\n".join(lines)


def _render_throughput(report: Report) -> list[str]:
    rates = ", ".join(f"{_figure(e['calls_per_second'])} ({name})" for name, e in report["engines"].items())
    return ["", f"Calls a second from {report['callers']} callers: {rates}."] if report["callers"] > 1 else []


def _figure(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"
