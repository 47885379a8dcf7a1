"""A session among threads, forks, signals and an interpreter that exits."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pytest

import ortolan
from support.arrays import random_array
from support.graphs import Graph
from support.models import open_session
from support.transformers import additive_mask, encoder_layer

ENDLESS = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    endless (bool go, float[n, n] x) => (float[n, n] y) {
        y = Loop("", go, x) <body = body (int64 i, bool on, float[n, n] a) => (bool still, float[n, n] b) {
            still = Identity(on)
            b = MatMul(a, a)
        }>
    }
""")
PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import ortolan

def open_session(threads=2):
    options = ortolan.SessionOptions()
    options.intra_op_num_threads = threads
    return ortolan.InferenceSession(sys.argv[1], options)

def feeds(go):
    return {"go": go, "x": np.eye(256, dtype="f4")}

def in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()

def thread_ids():
    return set(map(int, os.listdir("/proc/self/task")))

def run_for_a_moment(session):
    options = ortolan.RunOptions()
    stopper = threading.Timer(0.05, setattr, (options, "terminate", True))
    stopper.start()
    try:
        session.run(None, feeds(True), options)
    except ortolan.Cancelled:
        stopper.join()
        while stopper.native_id in thread_ids():
            time.sleep(0.001)
"""


@pytest.fixture
def run_script(tmp_path):
    """Runs Python on the endless model, and returns what it prints. It must end well and in silence."""
    onnx.save(ENDLESS, tmp_path / "endless.onnx")

    def run(script, *launcher):
        command = [*launcher, sys.executable, "-W", "ignore", "-c", PRELUDE + textwrap.dedent(script)]
        result = subprocess.run([*command, tmp_path / "endless.onnx"], capture_output=True, text=True, timeout=60)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.split()

    return run


def encoder(g):
    x = g.input((5, 70, 128))
    mask = g.input((np.arange(70) < np.array([[70], [3], [41], [70], [66]])).astype("i8"))
    return encoder_layer(g, encoder_layer(g, x, additive_mask(g, mask), 4, 32), additive_mask(g, mask), 4, 32)


def convolutions(g):
    x = g.Relu(g.Conv(g.input((5, 3, 40, 40), dynamic=[0]), g.weight(64, 3, 3, 3), pads=[1] * 4))
    x = g.Relu(g.Conv(x, g.weight(64, 64, 3, 3), pads=[1] * 4) + x)
    x = g.Conv(g.Conv(x, g.weight(64, 1, 3, 3), group=64, strides=[2, 2]), g.weight(96, 64, 1, 1))
    return g.Softmax(g.Flatten(g.GlobalAveragePool(x)) @ g.weight(96, 300))


def recurrence(g):
    x = g.LSTM(g.input((5, 30, 40), dynamic=[0]), g.weight(1, 512, 40), g.weight(1, 512, 128), layout=1)
    return g.ReduceMean(x, [1]) + g.ReduceSum(g.CumSum(x, np.int64(1)), [1, 2, 3])


@pytest.mark.parametrize("build", [encoder, convolutions, recurrence])
def test_bits_depend_on_neither_threads_nor_other_calls_nor_the_batch(build):
    g = Graph()
    model = g.model(build(g))
    (expected,) = open_session(model).run(None, g.feeds)
    for threads in (2, 3, 16):
        session = open_session(model, threads=threads)
        batches = [slice(None), slice(0, 1), slice(1, 2), slice(2, 5)] * 3
        with ThreadPoolExecutor(len(batches)) as pool:
            calls = [pool.submit(session.run, None, {k: v[rows] for k, v in g.feeds.items()}) for rows in batches]
        for rows, call in zip(batches, calls, strict=True):
            np.testing.assert_array_equal(call.result()[0], expected[rows])


def ones(*shape, dtype="f4"):
    return np.ones(shape, dtype)


def disjoint_boxes(count):
    boxes = np.arange(count, dtype="f4")[None, :, None] * 2 + np.float32([0, 0, 1, 1])
    return [boxes, ones(1, 1, count), np.array([count]), np.float32([0.5])]


def letters(count):
    return np.array([np.random.default_rng(0).integers(97, 99, count, "u1").tobytes()], object)


#: Single nodes that take seconds or more.
LONG_NODES = {
    "Attention": lambda: ([ones(1, 1, 50000, 32)] * 3, {}),
    "Conv": lambda: ([ones(1, 64, 250, 250), ones(64, 64, 31, 31)], {}),
    "Det": lambda: ([random_array((50, 2500)).repeat(50, 0) + np.eye(2500, dtype="f4")], {}),
    "LRN": lambda: ([ones(1, 50000, 8, 8)], {"size": 49999}),
    "LSTM": lambda: ([ones(6000, 1, 1), ones(1, 4096, 1), ones(1, 4096, 1024)], {}),
    "MatMul": lambda: ([ones(4000, 4000, dtype="f8")] * 2, {}),
    "NonMaxSuppression": lambda: (disjoint_boxes(200000), {}),
    # Each of these is a single chunk of work.
    "AveragePool": lambda: ([ones(1, 1, 2000000)], {"kernel_shape": [100000]}),
    "CausalConvWithState": lambda: ([ones(1, 1, 500000), ones(1, 1, 50000)], {}),
    "ConvTranspose": lambda: ([ones(1, 8, 20000), ones(8, 1, 20000)], {"group": 8}),
    "MaxPool": lambda: ([ones(1, 1, 60000)], {"kernel_shape": [30000], "outputs": 2}),
    "RegexFullMatch": lambda: ([letters(3000000)], {"pattern": "[ab]*a[ab]{40}"}),
    "RoiAlign": lambda: (
        [ones(1, 1024, 8, 8), np.float32([[0, 0, 8, 8]]), np.int64([0])],
        {"sampling_ratio": 256, "output_height": 49},
    ),
    "Tokenizer": lambda: (
        [letters(100000)],
        {"domain": "com.microsoft", "mark": 0, "mincharnum": 1, "pad_value": "", "tokenexp": ".*c|."},
    ),
}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("op_type", LONG_NODES)
def test_terminate_stops_a_call_inside_a_kernel(op_type, threads):
    inputs, attributes = LONG_NODES[op_type]()
    g = Graph(opset=29)
    y = g.node(op_type, *(g.input(x, dynamic=[]) for x in inputs), **attributes)
    model = g.model(*y) if isinstance(y, list) else g.model(y)
    session, options = open_session(model, threads=threads, optimize=False), ortolan.RunOptions()
    threading.Timer(0.03, setattr, (options, "terminate", True)).start()
    with pytest.raises(ortolan.Cancelled):
        session.run(None, g.feeds, options)


def test_ctrl_c_stops_an_endless_loop(run_script):
    script = """
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job begins by ignoring it.
        session = open_session()
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        try:
            session.run(None, feeds(True))
        except KeyboardInterrupt:
            print(session.run(None, feeds(False))[0].sum())
    """
    assert run_script(script) == ["256.0"]


@pytest.mark.linux
def test_a_signal_handler_runs_during_a_call_and_stops_it_only_by_raising():
    session, feeds, heard = open_session(ENDLESS, threads=2), {"x": np.eye(256, dtype="f4")}, []

    def handle(*_):
        heard.append(session.run(None, feeds | {"go": False})[0].sum())
        if len(heard) == 2:
            raise TimeoutError
        signal.setitimer(signal.ITIMER_REAL, 0.01)

    usual = signal.signal(signal.SIGALRM, handle)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(TimeoutError):
            session.run(None, feeds | {"go": True})
    finally:
        signal.signal(signal.SIGALRM, usual)
    assert heard == [256, 256]


@pytest.mark.linux
def test_a_forked_child_runs_and_exits_while_other_threads_run_and_load(run_script):
    script = """
        session = open_session()
        in_background(session.run, None, feeds(True))
        in_background(lambda: [open_session().explain() and None for _ in iter(int, 1)])
        for _ in range(10):
            time.sleep(0.002)
            if os.fork() == 0:
                alone = thread_ids()
                run_for_a_moment(session)
                is_right = open_session().run(None, feeds(False))[0].sum() == 256
                sys.exit(0 if is_right and len(thread_ids() - alone) == 1 else 1)
            print(os.wait()[1], flush=True)
    """
    assert run_script(script) == ["0"] * 10


@pytest.mark.parametrize(
    "work",
    [
        "session.run(None, feeds(True))",
        "session.run(None, feeds(False))",
        "ortolan.ops.Relu(np.ones(99999, 'f4'))",
        "open_session()",
    ],
)
def test_the_interpreter_may_exit_during_a_call(run_script, work):
    script = f"""
        import ortolan.ops

        class SlowToGo:
            def __del__(self, sleep=time.sleep):
                sleep(0.15)

        def work():
            while True:
                {work}

        session, sys.slow = open_session(), SlowToGo()
        in_background(work)
        in_background(work)
        time.sleep(0.05)
        print("done")
    """
    assert run_script(script) == ["done"]


@pytest.mark.linux
def test_the_pool_follows_the_affinity_mask_and_pins_nothing(run_script):
    script = """
        allowed, before = os.sched_getaffinity(0), thread_ids()
        os.sched_setaffinity(0, [min(allowed)])
        run_for_a_moment(open_session(0))
        print(len(thread_ids() - before))
        os.sched_setaffinity(0, allowed)
        run_for_a_moment(open_session(3))
        run_for_a_moment(open_session(3))
        print(*(os.sched_getaffinity(worker) == allowed for worker in thread_ids() - before))
    """
    assert run_script(script) == ["0", "True", "True"]


@pytest.mark.linux
@pytest.mark.parametrize(("quota", "has_workers"), [("100000 100000", False), ("max 100000", True)])
def test_the_pool_follows_the_cgroups_quota(run_script, quota, has_workers):
    isolated = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mock = f"mount -t tmpfs none /sys/fs/cgroup && echo {quota} > /sys/fs/cgroup/cpu.max"
    if len(os.sched_getaffinity(0)) < 2 or subprocess.run([*isolated, mock], capture_output=True).returncode != 0:
        pytest.skip("needs two cores, and a mount namespace for the mock cgroup")
    script = """
        before = thread_ids()
        run_for_a_moment(open_session(0))
        print(len(thread_ids() - before) > 0)
    """
    assert run_script(script, *isolated, mock + ' && exec "$@"', "sh") == [str(has_workers)]


@pytest.mark.linux
def test_an_idle_pool_sleeps(run_script):
    script = """
        before = thread_ids()
        run_for_a_moment(open_session(4))

        def states():
            return [open(f"/proc/self/task/{worker}/stat").read().split()[2] for worker in thread_ids() - before]

        while states() != ["S"] * 3:
            time.sleep(0.01)
        print("asleep")
    """
    assert run_script(script) == ["asleep"]
