"""Times small jobs of every operator and type beside ONNX Runtime, each at one size and at ten times that.

usage: operators.py [PATTERN...] [--threads N] [--interface python|c|libonnxruntime|plugin] [--below SPEED]
       operators.py [PATTERN...] --memory
       operators.py --denormals

Speed is ONNX Runtime's time divided by Ortolan's, as the median of rounds in which the two take turns. Each has a
process of its own. A job that ONNX Runtime cannot run is left out. Growth is how many times as long the larger job
takes Ortolan. Through Python and the plugin, the results are compared too.

With --memory, each job runs at 10 and at 100 times its size, to see whether its peak memory grows faster than it does.
"""

import argparse
import ctypes
import fnmatch
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from interfaces import INTERFACES
from jobs import JOBS
from jobs.formula import model_of

SCALES = (1, 10)
ROUNDS = 5
TURN_SECONDS = 0.003
DENORMAL_JOBS = [
    "MatMul, layer, constant right",
    "MatMul, heads, fed",
    "Conv, 3 x 3",
    "Conv, depthwise",
    "LSTM, of 128",
    "Mul, by channel",
]


def seconds_per_call(call):
    call()
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < TURN_SECONDS:
        call()
        count += 1
    return elapsed / count


def serve(pipe, engine, interface, threads):
    """Answers a job with its outputs or its error, and None with the time of a call of the last job."""
    call = None
    while True:
        try:
            job = pipe.recv()
        except EOFError:
            return  # The benchmark has ended.
        if job is None:
            pipe.send(seconds_per_call(call))
            continue
        label, scale, factor = job
        model, feeds = model_of(JOBS[label], scale)
        first = next(iter(feeds))
        feeds[first] = feeds[first] if factor == 1 else feeds[first] * np.float32(factor)
        try:
            call = INTERFACES[interface](engine, model, feeds, threads)
            pipe.send(call() or [])
        except Exception as error:
            pipe.send(str(error))


def start(*arguments):
    context = multiprocessing.get_context("spawn")
    pipe, other = context.Pipe()
    context.Process(target=serve, args=(other, *arguments), daemon=True).start()
    other.close()

    def ask(question):
        pipe.send(question)
        return pipe.recv()

    return ask


def time_in_turns(first, second):
    """The median time of the second, and the median of the first's over it."""
    turns = [(first(None), second(None)) for _ in range(ROUNDS)]
    return statistics.median(b for _, b in turns), statistics.median(a / b for a, b in turns)


def agrees(got, expected):
    """Loosely, since 16-bit floats and quantized values may differ by a step. The tests hold the tolerances."""
    if not isinstance(got, np.ndarray) or got.dtype.kind not in "fiu":
        return np.array_equal(got, expected)
    if got.shape != expected.shape:
        return False
    step = 1 if got.dtype.kind != "f" else 0.03 * np.abs(expected[np.isfinite(expected)].astype("f8")).max(initial=0)
    return np.allclose(got.astype("f8"), expected.astype("f8"), 0, step, equal_nan=True)


def measure(label, theirs, ours):
    """Ortolan's time and speed at each scale; nothing if ONNX Runtime cannot run the job."""
    results = []
    for scale in SCALES:
        if isinstance(expected := theirs((label, scale, 1)), str):
            return []
        if isinstance(got := ours((label, scale, 1)), str):
            print(f"{label}: FAILS: {got}")
            return []
        if not all(map(agrees, got, expected)):
            print(f"{label}: DIFFERS at scale {scale}")
        results.append(time_in_turns(theirs, ours))
    return results


def compare(labels, theirs, ours, shown_below):
    speeds = {}
    for label in labels:
        if not (results := measure(label, theirs, ours)):
            continue
        speeds |= {(label, scale): speed for scale, (_, speed) in zip(SCALES, results, strict=True)}
        if min(speed for _, speed in results) < shown_below:
            columns = "".join(f"{1e6 * seconds:9.1f} µs {speed:6.2f}x" for seconds, speed in results)
            print(f"{label:44}{columns}   growth {results[1][0] / results[0][0]:4.1f}", flush=True)
    slowest = min(speeds, key=speeds.get)
    ahead, behind = sum(speed > 1 for speed in speeds.values()), sum(speed < 0.9 for speed in speeds.values())
    print(
        f"{len(speeds)} cases: geometric mean {statistics.geometric_mean(speeds.values()):.2f}x, {ahead} ahead, "
        f"{behind} under 0.9, least {speeds[slowest]:.2f}x ({slowest[0]})"
    )


def compare_denormals(tiny, usual):
    for label in DENORMAL_JOBS:
        tiny((label, SCALES[-1], 1e-40))
        usual((label, SCALES[-1], 1))
        print(f"{label:44} takes {time_in_turns(tiny, usual)[1]:.2f} times as long on denormal numbers")


def in_a_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def peak_bytes(label, scale):
    """What loading and one call add to a process, and the size of the job's model, inputs and outputs."""
    import ortolan
    from ortolan._cli.memory import resident_bytes

    try:
        INTERFACES["python"]("ortolan", *model_of(JOBS[label], 1), 1)()  # Pages the code in.
    except ortolan.NotImplemented:
        return 0, 0  # ONNX does not define the operator for this type.
    model, feeds = model_of(JOBS[label], scale)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = resident_bytes().now
    outputs = INTERFACES["python"]("ortolan", model, feeds, 1)()
    peak = resident_bytes().peak
    return peak - before, len(model) + sum(np.asarray(each).nbytes for each in [*feeds.values(), *outputs])


def compare_memory(labels):
    pairs = {label: [in_a_new_process(peak_bytes, label, scale) for scale in (10, 100)] for label in labels}
    # A peak of a few pages says nothing.
    pairs = {label: pair for label, pair in pairs.items() if pair[1][0] > 2**22}
    growths = {label: large[0] / max(small) for label, (small, large) in pairs.items()}
    shares = {label: peak / size for label, (_, (peak, size)) in pairs.items()}
    for name, figures in {"over the smaller job's peak or size": growths, "over its own job's size": shares}.items():
        print(f"{len(figures)} peaks above 4 MB, {name}: median {statistics.median(figures.values()):.1f}")
        for label in sorted(figures, key=figures.get)[-5:]:
            print(f"  {label:44}{figures[label]:6.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'Conv, *' or '*float64*'")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--interface", choices=INTERFACES, default="python")
    parser.add_argument("--below", type=float, default=np.inf, help="print only the jobs that are slower than this")
    parser.add_argument("--denormals", action="store_true")
    parser.add_argument("--memory", action="store_true")
    args = parser.parse_args()
    labels = [label for label in JOBS if any(fnmatch.fnmatch(label, pattern) for pattern in args.patterns)]
    if args.memory:
        return compare_memory(labels)
    engines = ("ortolan" if args.denormals else "onnxruntime", "ortolan")
    workers = [start(engine, args.interface, args.threads) for engine in engines]
    if args.denormals:
        return compare_denormals(*workers)
    compare(labels, *workers, args.below)


if __name__ == "__main__":
    main()
