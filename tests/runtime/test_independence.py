"""What a session is given stays as it was, and what it gives is the caller's."""

import gc

import numpy as np
import onnx
import pytest

import ortolan
from support import weighty
from support.arrays import random_array
from support.graphs import Graph
from support.models import assert_close, open_session


@pytest.mark.parametrize("optimize", [False, True])
def test_inputs_are_never_written(tmp_path, optimize):
    """Each operator may work in place, on a view of a feed whose pages are read-only."""
    g = Graph(opset=24)
    random_array((2, 64, 64)).tofile(tmp_path / "x")
    x = g.input(np.memmap(tmp_path / "x", "f4", "r", shape=(2, 64, 64)))
    row = np.ones((2, 1, 64), "f4")
    writers = [
        g.Relu,
        g.Softmax,
        lambda v: v + v,
        lambda v: g.Cast(v, to=onnx.TensorProto.INT32),
        lambda v: g.CumSum(v, np.int64(1)),
        lambda v: g.LayerNormalization(v, row[0, 0]),
        lambda v: g.ScatterND(v, np.array([[1, 3]]), row[0]),
        lambda v: g.ScatterElements(v, row.astype("i8"), row, axis=1),
        lambda v: g.TensorScatter(v, row, [5, 9], axis=1),
        lambda v: v @ g.weight(64, 64) + v,
    ]
    for write in writers:
        for view in (x, g.Identity(x), x.reshape(-1, 64, 64), x.transpose(0, 2, 1)):
            y = write(view)
            (result,) = open_session(g.model(g.Neg(y)), optimize=optimize).run(None, g.feeds)
            assert result.shape == (2, 64, 64)
    assert_close(g.feeds["x0"], random_array((2, 64, 64)), rtol=0, atol=0)


@pytest.mark.parametrize("cached", [False, True])
def test_outputs_outlive_later_calls_and_their_session(tmp_path, cached):
    g = Graph()
    x, table = g.input((300, 100)), g.weight(300, 100)
    hidden = g.Relu(x)
    outputs = (
        hidden,
        hidden.reshape(-1),
        g.Neg(g.Softmax(hidden)),
        g.Identity(table),
        g.SequenceConstruct(hidden, table),
    )
    session = open_session(g.model(*outputs), cache_dir=tmp_path if cached else None)

    def arrays(feeds):
        *tensors, sequence = session.run(None, feeds)
        return [*tensors, *sequence]

    results = arrays(g.feeds)
    copies = [array.copy() for array in results]
    for seed in range(1, 20):
        for array in arrays({"x0": random_array((300, 100), seed=seed)}):
            array[...] = np.nan
    assert_close(arrays(g.feeds), copies, rtol=0, atol=0)
    session = None
    gc.collect()
    open_session(g.model(g.Abs(x))).run(None, g.feeds)
    assert_close(results, copies, rtol=0, atol=0)


@pytest.mark.parametrize("kind", weighty.TENSOR_KINDS)
@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize("harm", ["overwritten", "truncated"])
def test_the_models_files_may_change_after_loading(tmp_path, kind, cached, harm):
    """Asking for fewer outputs, and feeding an initializer, each make a plan after the harm."""
    g = Graph()
    y, scale = kind(g, 2), g.input((100, 100), dynamic=())
    g.constants[scale.name] = g.feeds[scale.name]
    branch = onnx.helper.make_graph([], "branch", [], [onnx.helper.make_empty_tensor_value_info("table")])
    branch.initializer.append(onnx.numpy_helper.from_array(g.weight(100, 100), "table"))
    chosen = g.If(g.input(np.array(True), dynamic=()), then_branch=branch, else_branch=branch)
    model = g.model(y, g.Neg(scale) @ chosen)
    names = [output.name for output in model.graph.output]
    calls = [(names, g.feeds | {scale.name: None}), (names[:1], g.feeds), (names[1:], g.feeds), (names, g.feeds)]
    reference = open_session(model)
    expected = [reference.run(*call) for call in calls]
    del reference

    folder, options = tmp_path / "model", ortolan.SessionOptions()
    folder.mkdir()
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, size_threshold=10**5)
    options.cache_dir = tmp_path / "cache" if cached else None
    session = ortolan.InferenceSession(folder / "model.onnx", options)
    for path in folder.iterdir():
        with path.open("r+b") as file:
            file.write(b"\xff" * path.stat().st_size) if harm == "overwritten" else file.truncate(0)
    assert_close([session.run(*call) for call in calls], expected, rtol=0, atol=0)
    assert " = " in session.explain()
