"""Sessions share their weights, and nothing else shows that they do."""

import gc
import os
import pickle

import numpy as np
import onnx
import pytest

import ortolan
from support import weighty
from support.arrays import random_array
from support.graphs import Graph
from support.models import assert_close, open_session
from support.processes import reported

FOUR_SESSIONS = """
    from concurrent.futures import ThreadPoolExecutor
    from pathlib import Path

    path = Path(sys.argv[1])
    ways = {
        "in turn": lambda: [load(path) for _ in range(4)],
        "at once": lambda: list(pool.map(load, [path] * 4)),
        "with other options": lambda: [load(path, intra_op_num_threads=k, skip_padding=k > 2) for k in (1, 2, 3, 4)],
        "one": lambda: [load(path)],
        "from bytes": lambda: [load(path.read_bytes()) for _ in range(4)],
        "one from bytes": lambda: [load(path.read_bytes())],
    }
    pool, costs = ThreadPoolExecutor(4), {}
    for name, way in ways.items():
        before = in_use()
        sessions = way()
        costs[name] = in_use() - before
        del sessions
    report(costs)
"""
# What malloc has been given back, and keeps for later, belongs to no session. malloc_trim leaves the end of a thread's
# heap alone, so a fixed M_TRIM_THRESHOLD has to free that.
IN_USE = """
    import ctypes

    ctypes.CDLL(None).mallopt(-1, 128 << 10)

    def in_use():
        ctypes.CDLL(None).malloc_trim(0)
        return megabytes("RssAnon")
"""


@pytest.mark.linux
@pytest.mark.parametrize("kind", [*weighty.TENSOR_KINDS, weighty.trees])
def test_four_sessions_cost_little_more_than_one(tmp_path, kind):
    onnx.save(weighty.build(kind, layers=8 if kind is weighty.floats else 24)[0], tmp_path / "model.onnx")
    costs = reported(IN_USE + FOUR_SESSIONS, tmp_path / "model.onnx")
    assert costs.pop("from bytes") < 1.5 * costs.pop("one from bytes")
    assert max(costs.values()) < 1.5 * costs["one"], costs


@pytest.mark.linux
def test_a_tied_table_is_held_only_in_its_rounded_form(tmp_path):
    g = Graph()
    table = g.weight(16384, 512)
    onnx.save(g.model(g.Relu(g.Gather(table, g.input(np.arange(4)))) @ table.T.copy()), tmp_path / "model.onnx")
    script = """
    before = in_use()
    session = load(sys.argv[1], precision="medium")
    report(in_use() - before)
    """
    assert reported(IN_USE + script, tmp_path / "model.onnx") < 0.5 * table.nbytes / 2**20


@pytest.mark.parametrize("kind", [*weighty.TENSOR_KINDS, weighty.trees])
def test_a_session_outlives_the_one_whose_weights_it_shares(kind):
    model, feeds = weighty.build(kind)
    first, second = open_session(model), open_session(model, threads=2)
    expected = first.run(None, feeds)
    del first
    gc.collect()
    for session in (second, pickle.loads(pickle.dumps(second))):
        assert_close(session.run(None, feeds), expected, rtol=0, atol=0)


@pytest.mark.parametrize("cached", [False, True])
def test_weights_that_differ_in_one_element_are_told_apart(tmp_path, cached):
    """There are more near twins than are compared, and their files have one size, time and inode."""
    path, options = tmp_path / "model.onnx", ortolan.SessionOptions()
    options.cache_dir = tmp_path / "cache" if cached else None
    sessions = []
    for k in range(20):
        g, weight = Graph(), random_array((128, 128))
        weight[37, 5] = k
        product = g.input(np.eye(128, dtype="f4")) @ weight
        rows = g.Gather(weight * 2, g.input(np.arange(128), dynamic=[0]))
        path.write_bytes(g.model(product, rows).SerializeToString())
        os.utime(path, ns=(0, 0))
        sessions.append((ortolan.InferenceSession(path, options), weight))
    for session, weight in sessions:
        assert_close(session.run(None, g.feeds), [weight, weight * 2], rtol=0, atol=0)


def test_trees_that_differ_in_one_leaf_are_told_apart():
    model, _ = weighty.build(weighty.trees, layers=1)
    feeds = {"x0": random_array((20000, 8))}
    first = open_session(model)
    weights = next(each for each in model.graph.node[0].attribute if each.name == "target_weights").floats
    weights[100:300] = [weight + 100 for weight in weights[100:300]]
    second = pickle.loads(pickle.dumps(open_session(model)))
    assert (second.run(None, feeds)[0] - first.run(None, feeds)[0]).max() == pytest.approx(100)


def test_equal_bytes_keep_their_own_types_and_shapes():
    g, table = Graph(), random_array((64, 32))
    tables = [table, table.view("i4"), table.reshape(32, 64), table.view("u1") > 0, (table.view("u1") > 0).view("u1")]
    rows = g.input(np.array([3, 9]), dynamic=[0])
    session = open_session(g.model(*[g.Gather(each, rows) for each in tables]))
    assert_close(session.run(None, g.feeds), [each[[3, 9]] for each in tables], rtol=0, atol=0)


@pytest.mark.linux
def test_all_sessions_share_one_pool(tmp_path):
    g = Graph()
    onnx.save(g.model(g.input((256, 256)) @ g.weight(256, 512)), tmp_path / "model.onnx")
    script = """
        sessions, counts = [], [len(os.listdir("/proc/self/task"))]
        for _ in range(4):
            sessions.append(load(sys.argv[1], intra_op_num_threads=3))
            sessions[-1].run(None, {"x0": np.ones((256, 256), "f4")})
            counts.append(len(os.listdir("/proc/self/task")))
        report(np.diff(counts).tolist())
    """
    first, *later = reported(script, tmp_path / "model.onnx")
    assert first >= 2 and later == [0, 0, 0]
