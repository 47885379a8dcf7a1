"""Graphs written as formulas, and the check that optimising one keeps its answer."""

import re

import numpy as np
from onnx import helper

from support.arrays import random_array
from support.models import assert_close, make_model, open_session

LOWEST = np.finfo("f4").min


class Symbol:
    """A value of a graph under construction."""

    __array_ufunc__ = None

    def __init__(self, graph, name):
        self.graph, self.name = graph, name

    def reshape(self, *sizes):
        return self.graph.Reshape(self, self.graph.vector(*sizes))

    def transpose(self, *order):
        return self.graph.Transpose(self, perm=order)

    def size(self, axis):
        """As exporters spell it: a vector of one element."""
        return self.graph.Unsqueeze(self.graph.Gather(self.graph.Shape(self), np.int64(axis)), [0])


for method, op_type in {"add": "Add", "sub": "Sub", "mul": "Mul", "truediv": "Div", "matmul": "MatMul"}.items():
    setattr(Symbol, f"__{method}__", lambda a, b, op_type=op_type: a.graph.node(op_type, a, b))
    setattr(Symbol, f"__r{method}__", lambda a, b, op_type=op_type: a.graph.node(op_type, b, a))


class Graph:
    """`g.Softmax(x, axis=1)` adds a node. Numbers become float32 constants, lists int64 constants."""

    def __init__(self, opset=23):
        self.opset, self.nodes, self.feeds, self.constants, self.fixed_axes = opset, [], {}, {}, {}

    def input(self, value, dynamic=(0, 1)):
        """An input that is fed `value`, or random floats of that shape, and whose `dynamic` axes have no fixed size."""
        name = f"x{len(self.feeds)}"
        self.feeds[name] = random_array(value, seed=len(self.feeds)) if isinstance(value, tuple) else np.asarray(value)
        self.fixed_axes[name] = [axis for axis in range(self.feeds[name].ndim) if axis not in dynamic]
        return Symbol(self, name)

    def weight(self, *shape):
        return random_array(shape, seed=100 + len(self.constants) + len(self.nodes)) / np.float32(np.sqrt(shape[0]))

    def vector(self, *items):
        if all(isinstance(item, int) for item in items):
            return list(items)
        return self.Concat(*[[item] if isinstance(item, int) else item for item in items], axis=0)

    def name_of(self, value):
        if value is None or isinstance(value, Symbol):
            return "" if value is None else value.name
        name = f"c{len(self.constants)}"
        dtype = "i8" if isinstance(value, list) else "f4" if type(value) in (int, float) else None
        self.constants[name] = np.asarray(value, dtype)
        return name

    def node(self, op_type, *inputs, outputs=1, **attributes):
        name = f"{op_type}_{len(self.nodes)}"
        results = [f"{name}:{k}" for k in range(outputs)]
        self.nodes.append(helper.make_node(op_type, [self.name_of(x) for x in inputs], results, name, **attributes))
        return Symbol(self, results[0]) if outputs == 1 else [Symbol(self, result) for result in results]

    def __getattr__(self, op_type):
        return lambda *inputs, **attributes: self.node(op_type, *inputs, **attributes)

    def model(self, *outputs):
        model = make_model(
            self.nodes, self.feeds, [y.name for y in outputs], self.constants, opset=self.opset, dynamic=True
        )
        for declared in model.graph.input:
            for axis in self.fixed_axes[declared.name]:
                declared.type.tensor_type.shape.dim[axis].dim_value = self.feeds[declared.name].shape[axis]
        return model

    def check(self, *outputs, also=(), atol=2e-5):
        """Compares optimised with plain runs, on the graph's feeds and then on each change to them in `also`."""
        model = self.model(*outputs)
        optimised, plain = open_session(model, threads=2), open_session(model, optimize=False)
        for changes in ({}, *also):
            feeds = self.feeds | changes
            assert_close(optimised.run(None, feeds), plain.run(None, feeds), rtol=1e-4, atol=atol)
        return Plan(optimised)


class Plan:
    """A session's compiled plan."""

    def __init__(self, session):
        self.text = session.explain()
        self.lines = [line for line in self.text.splitlines() if re.match(r" *[%_].* = ", line)]
        self.steps = [re.search(r" = (\w+)", line)[1] for line in self.lines]
        # The steps that compute: without views and shape expressions.
        self.work = [
            s for s, line in zip(self.steps, self.lines, strict=True) if "(view)" not in line and s != "Dimensions"
        ]
        # Of each Linear, the format of its weights and the number of its layers.
        self.linears = [(re.search(r"format=(\w+)", line)[1], line.count(" -> ")) for line in self.of("Linear")]

    def of(self, op_type):
        return [line for step, line in zip(self.steps, self.lines, strict=True) if step == op_type]
