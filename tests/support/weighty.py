"""Models that are mostly weights, one for each way in which Ortolan holds them. `layers` scales their size."""

import numpy as np

from support.graphs import Graph
from support.low_bits import BlockWeights


def floats(g, layers):
    x = g.Gather(g.weight(300 * layers, 512), g.input(np.array([[0, 7, 299]]), dynamic=()))
    for _ in range(layers):
        x = g.Tanh(x @ g.weight(512, 500) @ g.weight(500, 512))
    return x


def bytes_(g, layers):
    random, x = np.random.default_rng(0), g.input((3, 768))
    for _ in range(layers):
        codes, scale, zero = g.DynamicQuantizeLinear(x, outputs=3)
        sums = g.MatMulInteger(codes, random.integers(-127, 128, (768, 768), "i1"), zero)
        x = g.Cast(sums, to=1) * (scale * 0.001)
    return x


def nibbles(g, layers):
    random, x = np.random.default_rng(0), g.input((3, 1024))
    weights = BlockWeights(1024, 1024)
    for _ in range(layers):
        codes, scales = (random.permutation(array) for array in weights.inputs[:2])
        x = g.MatMulNBits(x, codes, scales, domain="com.microsoft", **weights.attributes)
    return x


def folded(g, layers):
    x = g.input((1, 160, 4, 4), dynamic=())
    for _ in range(layers):
        x = g.Conv(x, g.weight(160, 160, 3, 3) / 4, pads=[1] * 4)
        x = g.Relu(g.BatchNormalization(x, g.weight(160) + 1, g.weight(160), g.weight(160), g.weight(160) + 1))
    return x


def trees(g, layers):
    random, count = np.random.default_rng(0), 4 * layers
    tree, node = np.divmod(np.arange(count * 1023), 1023)
    is_leaf = node >= 511
    columns = {
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_featureids": random.integers(0, 8, node.size),
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_values": random.standard_normal(node.size),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * node + 1),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * node + 2),
        "target_treeids": tree[is_leaf],
        "target_nodeids": node[is_leaf],
        "target_ids": 0 * node[is_leaf],
        "target_weights": random.standard_normal(is_leaf.sum()),
    }
    attributes = {name: column.tolist() for name, column in columns.items()}
    return g.TreeEnsembleRegressor(g.input((3, 8)), domain="ai.onnx.ml", n_targets=1, **attributes)


TENSOR_KINDS = [floats, bytes_, nibbles, folded]


def build(kind, layers=2):
    """The model, and its feeds."""
    g = Graph()
    return g.model(kind(g, layers)), g.feeds
