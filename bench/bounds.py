"""Sets each workload's time beside what this machine allows, and beside what many cores could share.

usage: bounds.py DIR [PATTERN...] [--threads N] [--cores N] [--steps N]

`arithmetic` is the time of the plan's multiply-adds at the rate of a tile whose operands are in the first-level cache.
They are counted as the model spells them, so Winograd's convolution and causal attention can beat it.
`weights` is the time to read the model's weights once, as stored, embedding tables aside.
`narrow` is the share of one thread's time that is serial or in jobs of fewer chunks than `--cores`, when the kernels
are told that there are so many.
Needs `cmake --build build --target ortolan_probe`.
"""

import argparse
import ctypes
import math
import os
from collections import Counter
from pathlib import Path

import onnx

import ortolan
from compare import load_feeds, workloads

probe = ctypes.CDLL(str(Path(__file__).resolve().parents[1] / "build/libortolan_probe.so"))
for rate in (probe.float_multiply_adds_per_second, probe.byte_multiply_adds_per_second, probe.bytes_read_per_second):
    rate.restype = ctypes.c_double
Report = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_double, ctypes.c_double)


class Feed(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.POINTER(ctypes.c_ssize_t)),
        ("data", ctypes.c_void_p),
    )


def weight_bytes(graph):
    """Of a graph and the largest branch of each If. Trees, which lie in attributes, are not counted."""
    multiplied = {name for node in graph.node if not node.op_type.startswith("Gather") for name in node.input}
    tensors = [tensor for tensor in graph.initializer if tensor.name in multiplied]
    tensors += [node.attribute[0].t for node in graph.node if node.op_type == "Constant"]
    own = sum(math.prod(t.dims) * onnx.helper.tensor_dtype_to_np_dtype(t.data_type or 1).itemsize for t in tensors)
    return own + sum(max((weight_bytes(a.g) for a in node.attribute), default=0) for node in graph.node)


def narrow_seconds(model, feed, cores):
    """By operator and shapes, in the call with the median share; and that call's whole time."""
    calls = [(Counter(), []) for _ in range(6)]

    def note(call, op, shapes, seconds, shared):
        calls[call][0][f"{op.decode()}  {shapes.decode()}"] += seconds - shared
        calls[call][1].append(seconds)

    arrays = {name.encode(): array.copy(order="C") for name, array in feed.items()}
    feeds = [
        Feed(name, onnx.helper.np_dtype_to_tensor_dtype(a.dtype), a.ndim, a.ctypes.shape, a.ctypes.data)
        for name, a in arrays.items()
    ]
    probe.measure_sharing(bytes(model), (Feed * len(feeds))(*feeds), len(feeds), cores, len(calls), Report(note))
    warm = sorted(((narrow, sum(times)) for narrow, times in calls[1:]), key=lambda c: c[0].total() / c[1])
    return warm[len(warm) // 2]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'minilm/*'")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--cores", type=int, default=16)
    parser.add_argument("--steps", type=int, default=0, help="also lists so many of the slowest and the narrowest")
    args = parser.parse_args()
    float_rate = probe.float_multiply_adds_per_second(args.threads)
    byte_rate = probe.byte_multiply_adds_per_second(args.threads) or 2 * float_rate
    print(f"{2e-9 * float_rate:.0f} GFLOP/s in float32, {2e-9 * byte_rate:.0f} GOP/s in bytes\n")
    print("| workload | ms | arithmetic, ms | weights, ms | narrow |\n| --- | --- | --- | --- | --- |")
    options = ortolan.SessionOptions()
    options.intra_op_num_threads = args.threads
    for name, folder in workloads(args.zoo, args.patterns):
        model, feeds = folder.parent / "model.onnx", load_feeds(folder)
        feed = feeds[len(feeds) // 2]
        profile = ortolan.InferenceSession(model, options).profile(feed)
        steps = profile.steps()
        in_bytes = [step for step in steps if "Int8" in step.op or "int8[" in step.shapes]
        arithmetic = sum(step.multiply_adds / (byte_rate if step in in_bytes else float_rate) for step in steps)
        size = max(weight_bytes(onnx.load(model, load_external_data=False).graph), 1 << 16)
        reading = size / probe.bytes_read_per_second(args.threads, ctypes.c_int64(size))
        narrow, whole = narrow_seconds(model, feed, args.cores)
        times = " | ".join(f"{1e3 * t:.3g}" for t in (sum(step.seconds for step in steps), arithmetic, reading))
        print(f"| {name} | {times} | {narrow.total() / whole:.1%} |", flush=True)
        if args.steps:
            print(profile.table("operator", args.steps), profile.table("shapes", args.steps), sep="\n")
            print(*(f"{t / whole:17.1%} narrow  {step}" for step, t in narrow.most_common(args.steps)), sep="\n")


if __name__ == "__main__":
    main()
