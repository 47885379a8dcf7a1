import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ortolan
from support.arrays import random_array
from support.graphs import Graph, Plan
from support.models import assert_close, open_session
from support.transformers import encoder_layer


def test_one_name_may_have_two_sizes():
    g = Graph()
    model = g.model(g.input((3, 4)) + g.input((3, 4)))
    for declared in model.graph.input:
        declared.type.tensor_type.shape.dim[0].dim_param = "batch"
    session = open_session(model)
    for rows in ((3, 3), (1, 3), (3, 1), (0, 1)):
        a, b = (random_array((n, 4), seed=n) for n in rows)
        assert_close(session.run(None, {"x0": a, "x1": b})[0], a + b)
    with pytest.raises(ortolan.InvalidArgument, match=r"\[2, 4\] and \[3, 4\] do not broadcast"):
        session.run(None, {"x0": random_array((2, 4)), "x1": random_array((3, 4))})


def test_any_number_of_output_sets_and_overrides_share_the_packed_weights():
    g = Graph()
    x, weight, bias = g.input((3, 40), dynamic=(0,)), g.weight(40, 40), g.input((40,), dynamic=())
    outputs = [(x + k) @ weight + bias for k in range(4)]
    g.constants[bias.name] = np.ones(40, "f4")
    session = open_session(g.model(*outputs))
    for chosen in range(1, 16):
        picks = [k for k in range(4) if chosen >> k & 1]
        feeds = g.feeds if chosen % 3 == 0 else {"x0": g.feeds["x0"]}
        expected = [(g.feeds["x0"] + k) @ weight + feeds.get(bias.name, 1) for k in picks]
        assert_close(session.run([outputs[k].name for k in picks], feeds), expected, atol=1e-5)


@pytest.mark.parametrize("optimize", [False, True])
def test_an_unwanted_output_fails_no_call_whatever_came_before(optimize):
    g = Graph()
    x, at = g.input((3, 4)), g.input(np.array([7]))
    failing, fine = g.Gather(x, at), [x + k for k in range(5)]
    session = open_session(g.model(failing, *fine), optimize=optimize)
    for chosen in [*range(1, 32)] * 2:
        picks = [k for k in range(5) if chosen >> k & 1]
        names = [fine[k].name for k in picks]
        assert_close(session.run(names, g.feeds), [g.feeds["x0"] + k for k in picks])
        with pytest.raises(ortolan.InvalidArgument, match="index 7"):
            session.run([*names, failing.name], g.feeds)


def test_a_later_plan_restores_a_weight_that_is_held_only_packed(tmp_path):
    g = Graph()
    weight = g.weight(40, 30)
    x = g.input((3, 40), dynamic=(0,))
    table = g.input(weight, dynamic=())
    g.constants[table.name] = weight
    path = tmp_path / "model.onnx"
    path.write_bytes(g.model(x @ table).SerializeToString())
    session = ortolan.InferenceSession(path)
    path.write_bytes(b"")
    for scale in range(4):
        feeds = {"x0": g.feeds["x0"], table.name: weight * scale if scale % 2 else None}
        assert_close(session.run(None, feeds)[0], g.feeds["x0"] @ (weight * (scale if scale % 2 else 1)), atol=1e-4)


def test_outputs_share_memory_with_nothing():
    g = Graph()
    x = g.input((2, 3))
    y = g.Relu(x)
    session = open_session(g.model(x, x.reshape(-1), y, y.reshape(-1), g.Identity(y), g.Neg(g.weight(3))))
    arrays = [g.feeds["x0"], *session.run(None, g.feeds), *session.run(None, g.feeds)]
    assert not any(np.shares_memory(a, b) for k, a in enumerate(arrays) for b in arrays[:k])


def test_buffers_are_reused_and_overwritten_but_not_under_a_view():
    g = Graph()
    x = g.input((4, 4), dynamic=())
    for _ in range(20):
        x = g.CumSum(g.Relu(x), np.int64(0)) / 4
    plan = g.check(x)
    assert "in place" in plan.text
    assert "buffer 2" not in plan.text

    total = g.CumSum(x, np.int64(1))
    g.check(g.Softmax(g.Neg(total) + total.transpose(1, 0)))
    assert "in place" not in Plan(open_session(g.model(g.Softmax(total + total.transpose(1, 0))))).of("Add")[0]


def test_overlapping_calls_give_the_bits_of_one_thread_alone():
    g = Graph()
    model = g.model(encoder_layer(g, g.input((1, 1, 128)), None, heads=4, size=32))
    feeds = [{"x0": random_array((1 + k % 3, 1 + 7 * k, 128), seed=k)} for k in range(24)]
    alone, shared = open_session(model), open_session(model, threads=5)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda feed: shared.run(None, feed), feeds))
    assert_close(results, [alone.run(None, feed) for feed in feeds], rtol=0, atol=0)


def test_all_unknown_operators_are_listed_at_once():
    g = Graph()
    with pytest.raises(ortolan.InvalidGraph, match=r"Frobnicate \(ai.onnx opset 23\), Twiddle"):
        open_session(g.model(g.Twiddle(g.Frobnicate(g.input((2,))))))


def test_a_long_graph_needs_no_deep_recursion():
    g = Graph()
    x = g.input((2, 3))
    for k in range(5000):
        x = g.Neg(x) if k % 2 else x.transpose(1, 0)
    g.check(x)


def test_a_text_that_is_too_long_hears_of_the_limit():
    g = Graph()
    x = g.input((1, 5, 4))
    model = g.model(x + g.Slice(g.weight(8, 4), [0], x.size(1), [0]))
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "length"
    with pytest.raises(ortolan.InvalidArgument, match="do not broadcast.*this model expects length <= 8"):
        open_session(model).run(None, {"x0": random_array((1, 9, 4))})


def test_the_callers_floating_point_mode_survives_a_call():
    g = Graph()
    open_session(g.model(encoder_layer(g, g.input((2, 5, 16)), None)), threads=2).run(None, g.feeds)
    assert (np.float32(1e-38) * np.float32(0.01)).view("u4") > 0


@pytest.mark.parametrize("optimize", [False, True])
def test_forbidden_types_are_reported_together(optimize):
    g = Graph()
    x = g.input(np.ones(3, "u1"))
    outputs = [g.Exp(x), g.Abs(x), *(g.Neg(x + np.uint8(k + 1)) for k in range(11))]
    with pytest.raises(ortolan.NotImplemented) as raised:
        open_session(g.model(*outputs), optimize=optimize)
    lines = str(raised.value).splitlines()
    assert [line.split()[0] for line in lines[:-1]] == ["Exp", *["Neg"] * 9]
    assert lines[-1] == "And 2 more."


def test_calls_that_keep_coming_get_a_plan_with_guards_however_many_there_are():
    g = Graph()
    x = g.input((2, 5, 16))
    many = [x + k for k in range(10)]
    session = open_session(g.model(*many, last := g.Softmax(x + g.input((2, 5, 16)) @ g.weight(16, 16))))
    for output in many:
        session.run([output.name], g.feeds)

    def steps():
        return [step.op for step in session.profile(g.feeds, output_names=[last.name], runs=1).steps()]

    assert "Add" in steps()
    for _ in range(40):
        session.run([last.name], g.feeds)
    assert "Add" not in steps()


@pytest.mark.linux
def test_no_call_waits_for_the_lock_of_a_local_static():
    """A child that is forked while another thread holds one would wait for ever. Loading delays a fork."""
    archive = Path(ortolan.__file__).parents[2] / "libortolan_core.a"
    symbols = subprocess.run(["nm", "-C", archive], capture_output=True, text=True, check=True).stdout
    guarded = set(re.findall(r" [bBuV] guard variable for ortolan::(.*)", symbols))
    assert guarded
    while_loading = r"impl::passes::|api::all_options|impl::detail::intern|.*kAtExit"
    assert [name for name in guarded if not re.match(while_loading, name)] == []
