"""Ortolan on a shared machine: an idle pool, many callers, two busy processes, and how soon a call stops.

usage: production.py ZOO
"""

import multiprocessing
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import ortolan


def workload(zoo: Path, name: str, threads: int = 0):
    options = ortolan.SessionOptions()
    options.intra_op_num_threads = threads
    session = ortolan.InferenceSession(zoo / name.partition("/")[0] / "model.onnx", options)
    feeds = dict(np.load(zoo / name / "0.npz"))
    session.run(None, feeds)
    return session, feeds


def share_of_a_core(zoo: Path, name: str, threads: int) -> float:
    """With a call every 30 ms."""
    session, feeds = workload(zoo, name, threads)
    started, used = time.perf_counter(), time.process_time()
    for call in range(1, 61):
        session.run(None, feeds)
        time.sleep(max(0.0, started + 0.03 * call - time.perf_counter()))
    return (time.process_time() - used) / (time.perf_counter() - started)


def count_calls(zoo: Path, name: str, start, rates) -> None:
    session, feeds = workload(zoo, name)
    start.wait()
    started, calls = time.perf_counter(), 0
    while time.perf_counter() < started + 2:
        session.run(None, feeds)
        calls += 1
    rates.put(calls / (time.perf_counter() - started))


def calls_per_second(zoo: Path, name: str, processes: int) -> float:
    """Of the slowest of some processes that each use all cores."""
    start, rates = multiprocessing.Barrier(processes), multiprocessing.SimpleQueue()
    for _ in range(processes):
        multiprocessing.Process(target=count_calls, args=(zoo, name, start, rates)).start()
    return min(rates.get() for _ in range(processes))


def shared_calls_per_second(session, feeds, callers: int) -> float:
    """Of all the threads that call one session."""
    start = threading.Barrier(callers)

    def count(_):
        for _ in range(3):
            session.run(None, feeds)
        start.wait()
        started, calls = time.perf_counter(), 0
        while time.perf_counter() < started + 1:
            session.run(None, feeds)
            calls += 1
        return started, time.perf_counter(), calls

    with ThreadPoolExecutor(callers) as pool:
        starts, ends, calls = zip(*pool.map(count, range(callers)), strict=True)
    return sum(calls) / (max(ends) - min(starts))


def seconds_to_stop(session, feeds, by_signal: bool) -> float:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    options, asked = ortolan.RunOptions(), []

    def ask() -> None:
        asked.append(time.perf_counter())
        if by_signal:
            signal.raise_signal(signal.SIGINT)
        else:
            options.terminate = True

    threading.Timer(0.25, ask).start()
    try:
        session.run(None, feeds, options)
    except (KeyboardInterrupt, ortolan.Cancelled):
        return time.perf_counter() - asked[0]
    raise SystemExit("the call ended before it was stopped")


def main(zoo: Path) -> None:
    for name in ("silero-vad/stream", "minilm-int8/query"):
        own_work, all_of_it = share_of_a_core(zoo, name, 1), share_of_a_core(zoo, name, 0)
        print(f"{name} every 30 ms: {own_work:.1%} of a core on one thread, {all_of_it:.1%} with the pool")
    for name in ("minilm/query", "minilm-int8/query", "smollm2-q4/token"):
        session, feeds = workload(zoo, name)
        # The numbers of callers take turns, since a machine's speed drifts by more than they differ.
        counts = (1, 2, 4, 16, 64)
        rounds = [[shared_calls_per_second(session, feeds, callers) for callers in counts] for _ in range(5)]
        rates = [f"{rate:.0f} from {callers}" for callers, rate in zip(counts, np.median(rounds, axis=0), strict=True)]
        print(f"{name}, calls a second: {', '.join(rates)} callers")
    for name in ("minilm/query", "resnet50/image", "smollm2-q4/token"):
        share = calls_per_second(zoo, name, 2) / calls_per_second(zoo, name, 1)
        print(f"{name}: the slower of two processes keeps {share:.0%} of its speed")
    session, feeds = workload(zoo, "vit-base/image")
    feeds = {name: value.repeat(32, axis=0) for name, value in feeds.items()}
    for how, by_signal in (("terminate", False), ("Ctrl-C", True)):
        print(f"{how} stops a long call in {1000 * seconds_to_stop(session, feeds, by_signal):.0f} ms")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
