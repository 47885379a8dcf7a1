"""What the shape rules prove about dynamic sizes, and that calls which break their assumptions are still right."""

import re

import numpy as np
import onnx
import pytest

from support.models import assert_close, open_session, run_reference

MAX, MIN = 2**63 - 1, -(2**63)
PROLOGUE = """
    zero = Constant <value_ints = [0]> ()
    one = Constant <value_ints = [1]> ()
    minus_one = Constant <value_ints = [-1]> ()
    table = Constant <value = float[12] {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}> ()
    seq = Shape (x)
    past = Shape (cache)
    joined = Concat <axis = 0> (cache, x)
    total = Shape (joined)
"""


def constant(name, *values):
    return f"{name} = Constant <value_ints = {list(values)}> ()\n"


def cut(start, end, step=1):
    return constant("a", start) + constant("b", end) + constant("c", step) + "y = Slice (x, a, b, zero, c)"


@pytest.mark.parametrize(
    "body, size",
    [
        ("y = Slice (table, zero, seq)", "seq"),
        ("y = Slice (table, past, total)", "seq"),
        (constant("end", MAX) + "start = Mul (seq, minus_one) y = Slice (joined, start, end)", "seq"),
        (cut(1, MAX), "seq - 1"),
        (cut(0, -1), "seq - 1"),
        (cut(-1, 2**31 - 1), "1"),
        (cut(-1, MIN, -1), "seq"),
        (cut(0, 8), "min(8, seq)"),
        ("a = Squeeze (past) b = Squeeze (total) c = Squeeze (one) y = Range (a, b, c)", "seq"),
        ("a = Cast <to = 6> (total) b = Cast <to = 7> (a) y = ConstantOfShape (b)", "seq + past"),
        ("a = Concat <axis = 0> (past, seq) b = Gather (a, minus_one) y = Expand (one, b)", "seq"),
        ("a = Size (x) b = Unsqueeze (a, zero) y = Tile (table, b)", "12*seq"),
        ("a = Concat <axis = 0> (past, one) y = Pad (x, a)", "seq + past + 1"),
        ("a = Concat <axis = 0> (past, seq) b, y = Split (joined, a)", "seq"),
    ],
)
def test_size(body, size):
    header = '<ir_version: 10, opset_import: ["": 21]> g (float[seq] x, float[past] cache) => (y)'
    model = onnx.parser.parse_model(f"{header} {{ {PROLOGUE} {body} }}")
    session = open_session(model)
    plan = session.explain()
    result = re.search(r"^return (\S+)", plan, re.MULTILINE)[1]
    assert re.search(rf"{result} = .* -> \w+\[{re.escape(size)}\]", plan), plan
    for seq, past in [(3, 2), (1, 0), (0, 4), (20, 1), (5, 9)]:
        feeds = {"x": np.arange(seq, dtype="f4"), "cache": -np.arange(past, dtype="f4")}
        assert_close(session.run(None, feeds), run_reference(model, feeds))
