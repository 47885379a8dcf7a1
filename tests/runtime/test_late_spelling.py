"""Composite operators whose inputs have ranks that only a call reveals."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pytest

import ortolan
from support.arrays import random_array
from support.models import assert_close, open_session

pytestmark = pytest.mark.parametrize("optimize", [False, True])

WEIGHT = random_array((4, 4), seed=1)
PRODUCT = "com.microsoft.FusedMatMul<transB = 1, alpha = 0.5>"


def session_of(text, optimize):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> {text}')
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHT, "w"))
    return open_session(model, optimize=optimize, threads=2)


def product(x):
    return x @ WEIGHT.T / 2


def test_threads_bring_several_ranks_at_once(optimize):
    session = session_of(f"g (float[] x) => (y) {{ y = {PRODUCT}(x, w) }}", optimize)
    feeds = [random_array((2, 3, 5, 4)[k % 4 :], seed=k) for k in range(32)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: session.run(None, {"x": x})[0], feeds))
    assert_close(results, [product(x) for x in feeds])


def test_after_a_squeeze_that_depends_on_the_sizes(optimize):
    session = session_of(f"g (float[A, B, 4] x) => (y) {{ s = Squeeze(x)  y = {PRODUCT}(s, w) }}", optimize)
    for sizes in (2, 3), (1, 3), (1, 1), (0, 1), (2, 3):
        x = random_array((*sizes, 4))
        assert_close(session.run(None, {"x": x}), [product(x.squeeze())])


def test_on_a_state_that_gains_an_axis_in_each_iteration(optimize):
    text = f"""
        g (int64 n, float[4] x) => (y) <int64[1] zero = {{0}}> {{
            y = Loop(n, "", x) <body = b (i, on, v) => (on, next) {{ p = {PRODUCT}(v, w)  next = Unsqueeze(p, zero) }}>
        }}"""
    x = random_array((4,))
    got = session_of(text, optimize).run(None, {"n": np.array(3), "x": x})
    assert_close(got, [product(product(product(x))).reshape(1, 1, 1, 4)])


def test_an_error_names_the_node_and_spoils_no_later_call(optimize):
    session = session_of(f"g (float[] x) => (y) {{ y = {PRODUCT}(x, w) }}", optimize)
    with pytest.raises(ortolan.InvalidArgument, match=r"FusedMatMul for 'y'.*\[2, 3\]"):
        session.run(None, {"x": random_array((2, 3))})
    assert_close(session.run(None, {"x": WEIGHT}), [product(WEIGHT)])
