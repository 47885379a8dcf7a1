"""Models written as formulas: `op.Add(floats(3), weights(3))`. An array is fed, and its first axis is dynamic."""

from dataclasses import dataclass

import numpy as np
from onnx import defs, helper, numpy_helper

RANDOM = np.random.RandomState()


@dataclass(eq=False)
class Constant:
    value: np.ndarray


@dataclass(eq=False)
class Fed:
    """An input with other dynamic axes than the first."""

    value: np.ndarray
    dynamic: tuple


@dataclass(eq=False)
class Node:
    op_type: str
    inputs: tuple
    outputs: int
    attributes: dict


@dataclass(eq=False)
class Output:
    node: Node
    index: int


class Domain:
    def __init__(self, name):
        self.name = name

    def __getattr__(self, op_type):
        def add(*inputs, outputs=1, **attributes):
            node = Node(op_type, inputs, outputs, {"domain": self.name, **attributes})
            return Output(node, 0) if outputs == 1 else [Output(node, index) for index in range(outputs)]

        return add


op, ml, microsoft = Domain(""), Domain("ai.onnx.ml"), Domain("com.microsoft")


def floats(*shape):
    return RANDOM.standard_normal(shape).astype("f4")


def positive(*shape):
    return RANDOM.random(shape).astype("f4") + np.float32(0.1)


def indices(limit, *shape, dtype="i8"):
    return RANDOM.randint(0, limit, shape).astype(dtype)


def numbers(dtype, *shape):
    """Of any type, and never zero unless they are bools."""
    kind = np.dtype(dtype).kind
    if kind == "f":
        return positive(*shape).astype(dtype)
    return floats(*shape) > 0 if kind == "b" else indices(100, *shape, dtype=dtype) + 1


def words(count, *shape):
    return np.array([f"word{k}" for k in range(count)], object)[indices(count, *shape)]


def weights(*shape):
    return Constant(floats(*shape) / 16)


def ints(*values):
    return Constant(np.array(values, "i8"))


def number(value, dtype="f4"):
    return Constant(np.array(value, dtype))


def model_of(job, scale):
    """The bytes of the job's model, and its feeds. They are the same in every process."""
    RANDOM.seed(0)
    results = job(scale)
    names, nodes, inputs, constants, feeds = {}, [], [], [], {}

    def name_of(value):
        if value is None:
            return ""
        if isinstance(value, Output):
            return f"{name_of(value.node)}.{value.index}"
        if id(value) in names:
            return names[id(value)]
        name = names[id(value)] = f"v{len(names)}"
        if isinstance(value, Node):
            outputs = [f"{name}.{index}" for index in range(value.outputs)]
            nodes.append(helper.make_node(value.op_type, list(map(name_of, value.inputs)), outputs, **value.attributes))
        elif isinstance(value, Constant):
            constants.append(numpy_helper.from_array(value.value, name))
        else:
            fed = value if isinstance(value, Fed) else Fed(value, (0,))
            feeds[name] = fed.value
            dims = [f"{name}_{axis}" if axis in fed.dynamic else size for axis, size in enumerate(fed.value.shape)]
            inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(fed.value.dtype), dims))
        return name

    outputs = [name_of(result) for result in (results if isinstance(results, list) else [results])]
    graph = helper.make_graph(nodes, "job", inputs, list(map(helper.make_empty_tensor_value_info, outputs)), constants)
    # ONNX Runtime lacks some older operators in the later opset.
    opset = 21 if all(defs.has(node.op_type, 21) for node in nodes if not node.domain) else 23
    opsets = [helper.make_opsetid(*pair) for pair in (("", opset), ("ai.onnx.ml", 3), ("com.microsoft", 1))]
    return helper.make_model(graph, opset_imports=opsets, ir_version=11).SerializeToString(), feeds
