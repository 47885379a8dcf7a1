"""Times what planning costs: loading against the node count, and a shape never seen before against a repeated one.

usage: planning.py [ZOO]     a folder made by build.py, with minilm in it; without it, only loading is timed
"""

import sys
import time
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import ortolan

NODE_COUNTS = (2000, 20000)
ROUNDS = 5


def seconds(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)  # noqa: F841 (its release is not timed)
    return time.perf_counter() - start


def new_shapes(model):
    """The time of each shape's first call, over that of its second; the shapes come in random order."""
    session = ortolan.InferenceSession(model)
    shapes = np.random.default_rng(0).permutation([(batch, length) for batch in (1, 2, 3) for length in range(4, 44)])
    times = []
    for shape in shapes:
        feeds = {port.name: np.ones(shape, "i8") for port in session.get_inputs()}
        times.append([seconds(session.run, None, feeds) for _ in range(2)])
    first, second = np.sum(times[1:], axis=0)
    return first / second


class Graph:
    """Grows from the input `x`, of shape [rows, 8]."""

    def __init__(self):
        self.nodes, self.constants = [], []

    def __call__(self, op_type, *inputs, **attributes):
        name = f"{op_type}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [f"{name}_output"], name, **attributes))
        return f"{name}_output"

    def constant(self, value):
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def weight(self, *shape):
        return self.constant(np.full(shape, len(self.constants) + 2, "f4"))

    def model(self, outputs):
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", 8])
        outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        return helper.make_model(helper.make_graph(self.nodes, "graph", [x], outputs, self.constants))


def chain_of(block):
    def build(g, node_count):
        x = "x"
        while len(g.nodes) < node_count:
            x = block(g, x)
        return [x]

    return build


def residual_block(g, x):
    return g("Add", g("Tanh", g("Reshape", g("MatMul", x, g.weight(8, 8)), g("Shape", x))), x)


def shape_block(g, x):
    rows = g("Unsqueeze", g("Gather", g("Shape", x), g.constant(0)), g.constant([0]))
    heads = g("Reshape", x, g("Concat", rows, g.constant([2, 4]), axis=0))
    return g("Flatten", g("Softmax", heads))


def branches(g, node_count):
    return [g("Tanh", g("MatMul", "x", g.weight(8, 8))) for _ in range(node_count // 2)]


def convolutions(g, node_count):
    image = g("Reshape", "x", g.constant([-1, 2, 2, 2]))
    while len(g.nodes) < node_count:
        image = g("Add", g("Relu", g("Conv", image, g.weight(2, 2, 1, 1))), image)
    return [image]


GRAPHS = {
    "a chain": chain_of(lambda g, x: g("Softmax", x)),
    "residual blocks": chain_of(residual_block),
    "shape arithmetic": chain_of(shape_block),
    "elementwise": chain_of(lambda g, x: g("Tanh", g("Add", x, "x"))),
    "many constants": chain_of(lambda g, x: g("Mul", g("Add", x, g.weight(8)), g.constant(np.float32(3)))),
    "no-ops": chain_of(lambda g, x: g("Identity", g("Mul", x, g.constant(np.float32(1))))),
    "convolutions": convolutions,
    "many outputs": branches,
    "one wide Concat": lambda g, node_count: [g("Concat", *branches(g, node_count), axis=1)],
}


def model_of(build, node_count):
    g = Graph()
    return g.model(build(g, node_count)).SerializeToString()


def main():
    for name, build in GRAPHS.items():
        models = [model_of(build, count) for count in NODE_COUNTS]
        # Ten small loads beside each large one, so that both are as likely to meet a busy moment.
        turns = [models[:1] * (NODE_COUNTS[1] // NODE_COUNTS[0]), models[1:]]
        times = [
            [np.mean([seconds(ortolan.InferenceSession, m) for m in turn]) for turn in turns] for _ in range(ROUNDS)
        ]
        few, many = sorted(times, key=lambda pair: pair[1] / pair[0])[ROUNDS // 2]
        print(
            f"{name:18} {NODE_COUNTS[0]} nodes load in {1e3 * few:5.1f} ms,"
            f" {NODE_COUNTS[1]} in {1e3 * many:4.0f} ms: {many / few:4.1f} times as long"
        )
    if len(sys.argv) > 1:
        ratio = new_shapes(Path(sys.argv[1]) / "minilm/model.onnx")
        print(f"a new shape takes {ratio:.3f} times as long as a repeated one")


if __name__ == "__main__":
    main()
