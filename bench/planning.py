"""Times what planning costs: a shape never seen before against a repeated one, and loading against the node count.

usage: planning.py ZOO     a folder made by build.py, with minilm in it
"""

import statistics
import sys
import time
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import ortolan


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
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


def chain(node_count):
    """Residual blocks of five nodes, with shape arithmetic, a weight and a chain to fuse in each."""
    nodes, weights = [], []
    for k in range(node_count // 5):
        weights.append(numpy_helper.from_array(np.full((8, 8), k, "f4"), f"w{k}"))
        nodes += [
            helper.make_node("Shape", [f"x{k}"], [f"s{k}"]),
            helper.make_node("MatMul", [f"x{k}", f"w{k}"], [f"p{k}"]),
            helper.make_node("Reshape", [f"p{k}", f"s{k}"], [f"r{k}"]),
            helper.make_node("Tanh", [f"r{k}"], [f"t{k}"]),
            helper.make_node("Add", [f"t{k}", f"x{k}"], [f"x{k + 1}"]),
        ]
    ends = [[helper.make_tensor_value_info(f"x{k}", TensorProto.FLOAT, ["rows", 8])] for k in (0, node_count // 5)]
    return helper.make_model(helper.make_graph(nodes, "chain", *ends, weights)).SerializeToString()


def main():
    print(
        f"a new shape takes {new_shapes(Path(sys.argv[1]) / 'minilm/model.onnx'):.3f} times as long as a repeated one"
    )
    models = {count: chain(count) for count in (2000, 20000)}
    for count, model in models.items():
        load = statistics.median(seconds(ortolan.InferenceSession, model) for _ in range(5))
        print(f"{count:6} nodes load in {1e3 * load:.1f} ms")


if __name__ == "__main__":
    main()
