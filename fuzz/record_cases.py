"""A pytest plugin that writes the tests' models, each with its feeds, as cases for the programs in this folder.

    PYTHONPATH=fuzz pytest -p record_cases --cases FOLDER

Of the models that differ only in their numbers and are about as large, it keeps the first. A .ort file is kept as it
is, without feeds.
"""

import contextlib
import hashlib
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import ortolan

FEED_FIELD = 100
MOST_BYTES = 128 << 10


def pytest_addoption(parser):
    parser.addoption("--cases", type=Path, required=True, help="the folder for the recorded cases")


def outline(model):
    """What makes a model a new case: its operators, their attributes and which inputs are constant, and its types."""
    graph = model.graph
    constants = {tensor.name for tensor in graph.initializer}
    nodes = [
        (
            node.op_type,
            [(attribute.name, attribute.s) for attribute in node.attribute],
            [name and name in constants for name in node.input],
            len(node.output),
        )
        for node in graph.node
    ]
    types = [port.type.tensor_type.elem_type for port in graph.input[:1]]
    return nodes, types, len(model.functions), len(graph.sparse_initializer)


def record(folder, source, feeds):
    from support.protos import field

    arrays = {name: value for name, value in feeds.items() if isinstance(value, np.ndarray)}
    size = len(source) + sum(array.nbytes for array in arrays.values())
    if size > MOST_BYTES or any(array.size == 0 for array in arrays.values()):
        return
    if source[2:8] == b"\0\0ORTM":
        (folder / f"ort-{hashlib.sha256(source).hexdigest()[:12]}").write_bytes(source)
        return
    model = onnx.ModelProto.FromString(source)
    is_fixed = any(axis.HasField("dim_value") for port in model.graph.input for axis in port.type.tensor_type.shape.dim)
    if is_fixed and len(model.graph.node) == 1 and model.graph.name == "test":
        return  # `Op` also runs it with open sizes, and then the feeds can change.
    key = hashlib.sha256(repr((outline(model), size > 4096)).encode()).hexdigest()[:12]
    path = folder / f"{model.graph.node[-1].op_type if model.graph.node else 'empty'}-{key}"
    if not path.exists():
        tensors = [numpy_helper.from_array(array, name).SerializeToString() for name, array in arrays.items()]
        path.write_bytes(source + b"".join(field(FEED_FIELD, tensor) for tensor in tensors))


def pytest_configure(config):
    folder = config.getoption("cases")
    folder.mkdir(parents=True, exist_ok=True)
    load, run = ortolan.InferenceSession.__init__, ortolan.InferenceSession.run

    def load_and_remember(session, source, *arguments, **options):
        load(session, source, *arguments, **options)
        session.recorded_source = source

    def run_and_record(session, outputs, feeds, *arguments, **options):
        results = run(session, outputs, feeds, *arguments, **options)
        if isinstance(session.recorded_source, bytes):
            # Some tests feed arrays that ONNX cannot hold.
            with contextlib.suppress(ValueError, NotImplementedError):
                record(folder, session.recorded_source, feeds)
        return results

    ortolan.InferenceSession.__init__, ortolan.InferenceSession.run = load_and_remember, run_and_record
