"""The profiler's tables and traces."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

import ortolan
from ortolan._profile import Event
from support.arrays import random_array
from support.models import Op, make_model, open_session

FEEDS = {"x": random_array((4, 8))}
MODEL = make_model(
    [helper.make_node("MatMul", ["x", "w"], ["y"], "project")], FEEDS, ["y"], {"w": random_array((8, 16))}
)


def event(op, start, duration, depth=0, multiply_adds=0):
    return Event(op, op.lower(), (op.lower(),), "float[1]", start, duration, multiply_adds, 8, depth)


def test_a_step_has_its_nodes_and_its_cost():
    profile = open_session(MODEL).profile(FEEDS, runs=3)
    (step,) = profile.steps()
    assert (len(profile._calls), step.nodes, step.multiply_adds) == (3, ("project",), 4 * 8 * 16)
    assert step.gflops > 0
    assert "project" in str(profile)


def test_time_is_the_median_over_calls():
    profile = ortolan.Profile([[event("MatMul", 0, duration, multiply_adds=100)] for duration in (10, 9000, 20)])
    (step,) = profile.steps()
    assert (step.seconds, step.gflops, step.gb_per_second) == pytest.approx((20e-9, 10, 0.4))


def test_a_body_is_not_counted_twice():
    call = [event("Add", 10, 30, depth=1), event("Add", 50, 30, depth=1), event("Loop", 0, 100), event("Add", 100, 5)]
    rows = ortolan.Profile([call]).operators()
    assert [(row.op, row.executions, round(row.seconds * 1e9)) for row in rows] == [("Add", 3, 65), ("Loop", 1, 40)]


def test_a_long_table_sums_up_the_rest():
    profile = ortolan.Profile([[event("Add", 0, 6000), event("Add", 6000, 3000), event("Mul", 9000, 1000)]])
    lines = profile.table(limit=1).splitlines()
    assert [line.split()[1] for line in lines[1:]] == ["60.0%", "40.0%", "100.0%"]
    assert lines[2].endswith("in 2 more")


def test_overlapping_calls_get_their_own_tracks(tmp_path):
    ortolan.Profile([[event("Add", start, 10)] for start in (0, 5, 12)]).save_trace(tmp_path / "trace.json")
    slices = json.loads((tmp_path / "trace.json").read_text())
    assert [each["tid"] for each in slices if each["cat"] == "Node"] == [0, 1, 0]


def test_a_trace_keeps_any_name_and_every_nanosecond(tmp_path):
    name = 'a"\\\né𝄞\udcff'
    step = Event("Add", name, (name, "b"), "float[2]", 10**15, 1234, 5, 6, 0)
    ortolan.Profile([[step]]).save_trace(tmp_path / "trace.json")
    where = {"ph": "X", "pid": os.getpid(), "tid": 0, "ts": 0, "dur": 1.234}
    details = {"op_name": "Add", "nodes": [name, "b"], "shapes": "float[2]", "multiply_adds": 5, "bytes": 6}
    assert json.loads((tmp_path / "trace.json").read_text("ascii")) == [
        {"name": "model_run", "cat": "Session", **where, "args": {}},
        {"name": name, "cat": "Node", **where, "args": details},
    ]


def test_enable_profiling_records_until_it_is_ended(tmp_path):
    session = open_session(MODEL, enable_profiling=True, profile_file_prefix=str(tmp_path / "mine"))
    session.run(None, FEEDS)
    session.run(None, FEEDS)
    path = Path(session.end_profiling())
    assert path.parent == tmp_path and path.name.startswith("mine_")
    slices = json.loads(path.read_text())
    assert [each["args"].get("nodes") for each in slices] == [None, ["project"]] * 2
    assert session.end_profiling() == ""


def test_a_look_up_counts_only_the_rows_that_it_reads():
    model, feeds = Op("Gather").model(np.ones((1000, 8), "f4"), np.array([3, 5]))
    (step,) = ortolan.InferenceSession(model).profile(feeds).steps()
    assert step.bytes == 2 * (2 * 8 * 4)
