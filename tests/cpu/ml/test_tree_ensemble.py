import operator
from collections import defaultdict
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import numpy_helper

import ortolan
from support.arrays import seeds
from support.models import Op, assert_close

MODES = {
    "LEQ": operator.le,
    "LT": operator.lt,
    "GTE": operator.ge,
    "GT": operator.gt,
    "EQ": operator.eq,
    "NEQ": operator.ne,
}
# Neighbours that only float64 tells apart, and all that is special.
VALUES = [-np.inf, -1.5, -0.0, 0.0, 0.1, float(np.float32(0.1)), 1, 1 + 1e-12, 2, 3, np.inf, np.nan]
AGGREGATES = {"AVERAGE": np.sum, "SUM": np.sum, "MIN": np.min, "MAX": np.max}


def ml(op_type, version=3, outputs=1, **attributes):
    return Op(op_type, domain="ai.onnx.ml", domain_version=version, outputs=outputs, **attributes)


def tensor(values, dtype="f8"):
    return numpy_helper.from_array(np.array(values, dtype))


def grow(random, depth, votes, targets, modes):
    """A leaf is a list of (target, weight); a split is (feature, mode, threshold, missing, true, false)."""
    if depth == 0 or random.random() < 0.3:
        return [(int(random.integers(targets)), random.integers(-8, 9) / 4) for _ in range(random.choice(votes))]
    mode = str(random.choice(modes))
    threshold = list(random.choice(VALUES[:-1], random.integers(5))) if mode == "MEMBER" else random.choice(VALUES)
    children = [grow(random, depth - 1, votes, targets, modes) for _ in range(2)]
    return (int(random.integers(3)), mode, threshold, int(random.integers(2)), *children)


def predict(trees, rows, targets, aggregate):
    scores = np.zeros((len(rows), targets))
    for row, score in zip(rows.tolist(), scores, strict=True):
        votes = defaultdict(list)
        for node in trees:
            while isinstance(node, tuple):
                feature, mode, threshold, missing, if_true, if_false = node
                x = row[feature]
                holds = missing if np.isnan(x) else x in threshold if mode == "MEMBER" else MODES[mode](x, threshold)
                node = if_true if holds else if_false
            for target, weight in node:
                votes[target].append(weight)
        for target, weights in votes.items():
            score[target] = AGGREGATES[aggregate](weights)
    return scores / len(trees) if aggregate == "AVERAGE" else scores


def by_ids(trees, prefix="target", random=None):
    """The attributes of the older operators. With `random`, ids have gaps and nodes come in any order."""
    nodes, votes, ids = [], [], iter(range(10**6) if random is None else random.permutation(20000).tolist())

    def add(tree, node):
        own = next(ids)
        if isinstance(node, list):
            nodes.append((tree, own, 0, "LEAF", 0, 0, 0, 0))
            votes.extend((tree, own, *vote) for vote in node)
        else:
            nodes.append((tree, own, node[0], f"BRANCH_{node[1]}", *node[2:4], add(tree, node[4]), add(tree, node[5])))
        return own

    for pair in enumerate(trees):
        add(*pair)
    nodes.sort() if random is None else random.shuffle(nodes)
    names = "treeids nodeids featureids modes values_as_tensor missing_value_tracks_true truenodeids falsenodeids"
    columns = {f"nodes_{name}": [node[k] for node in nodes] for k, name in enumerate(names.split())}
    for k, name in enumerate(["treeids", "nodeids", "ids", "weights"] if votes else []):
        columns[f"{prefix}_{name}"] = [float(vote[k]) if name == "weights" else vote[k] for vote in votes]
    return columns | {"nodes_values_as_tensor": tensor(columns["nodes_values_as_tensor"])}


def by_positions(trees):
    """The attributes of TreeEnsemble."""
    nodes, leaves, members = [], [], []

    def add(node):
        if isinstance(node, list):
            leaves.extend(node)
            return len(leaves) - 1, 1
        feature, mode, threshold, missing, *children = node
        references = (*add(children[0]), *add(children[1]))
        if mode == "MEMBER":
            members.extend([*threshold, np.nan])
        nodes.append(
            (feature, [*MODES, "MEMBER"].index(mode), 0 if mode == "MEMBER" else threshold, missing, *references)
        )
        return len(nodes) - 1, 0

    roots = [add(tree if isinstance(tree, tuple) else (0, "LEQ", 0, 0, tree, tree))[0] for tree in trees]
    names = "featureids modes splits missing_value_tracks_true truenodeids trueleafs falsenodeids falseleafs"
    columns = {f"nodes_{name}": [node[k] for node in nodes] for k, name in enumerate(names.split())}
    return columns | {
        "tree_roots": roots,
        "nodes_modes": tensor(columns["nodes_modes"], "u1"),
        "nodes_splits": tensor(columns["nodes_splits"]),
        "membership_values": tensor(members),
        "leaf_targetids": [target for target, _ in leaves],
        "leaf_weights": tensor([weight for _, weight in leaves]),
    }


forests = {
    "seed": seeds,
    "count": st.sampled_from([1, 8, 11]),
    "depth": st.sampled_from([3, 0, 11]),
    "targets": st.sampled_from([1, 3, 40]),
    "aggregate": st.sampled_from(list(AGGREGATES)),
    "rows": st.sampled_from([40, 1, 0, 200]),
}


@settings(max_examples=max(50, settings().max_examples))
@given(**forests, votes=st.sampled_from([[1], [0, 1], [0, 1, 4]]), dtype=st.sampled_from(["f4", "f8", "i4", "i8"]))
def test_regressor(seed, count, depth, targets, aggregate, rows, votes, dtype):
    random = np.random.default_rng(seed)
    trees = [grow(random, depth, votes, targets, list(MODES)) for _ in range(count)]
    x = random.choice(VALUES if dtype[0] == "f" else range(-2, 4), (rows, 3)).astype(dtype)
    base = np.arange(targets) / 2
    attributes = by_ids(trees, random=random if seed % 2 else None)
    op = ml("TreeEnsembleRegressor", n_targets=targets, aggregate_function=aggregate, base_values=base, **attributes)
    assert_close(op(x), (predict(trees, x, targets, aggregate) + base).astype("f4"), rtol=0, atol=0)


@given(**forests, dtype=st.sampled_from(["f4", "f8", "f2"]))
def test_tree_ensemble(seed, count, depth, targets, aggregate, rows, dtype):
    random = np.random.default_rng(seed)
    trees = [grow(random, depth, [1], targets, [*MODES, "MEMBER", "MEMBER"]) for _ in range(count)]
    x = random.choice(VALUES, (rows, 4)).astype(dtype)
    code = list(AGGREGATES).index(aggregate)
    op = ml("TreeEnsemble", 5, n_targets=targets, aggregate_function=code, **by_positions(trees))
    assert_close(op(x), predict(trees, x, targets, aggregate).astype(dtype), rtol=0, atol=0)


def stump(low, high):
    return (0, "LEQ", 0, 0, low, high)


SIDES = np.array([[-1], [1]], "f4")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (1, np.exp([0.001, 0, 0.75]) / np.exp([0.001, 0, 0.75]).sum()),
        (2, 1 / (1 + np.exp([-0.001, 0, -0.75]))),
        (3, np.exp([0.001, -np.inf, 0.75]) / np.exp([0.001, 0.75]).sum()),
        (4, [NormalDist().inv_cdf(0.001), -np.inf, NormalDist().inv_cdf(0.75)]),
    ],
)
def test_post_transforms(code, expected, dtype):
    op = ml("TreeEnsemble", 5, post_transform=code, **by_positions([[(0, 0.001)], [(2, 0.75)]]))
    assert_close(op(np.zeros(1, dtype)), np.array([expected], dtype), rtol=10 * np.finfo(dtype).eps, atol=0)


@pytest.mark.parametrize(
    ("low", "high", "attributes", "scores"),
    [
        ([(0, 0.25)], [(0, 0.75)], {}, [[0.75, 0.25], [0.25, 0.75]]),
        ([(1, 0.5)], [(1, 0.75)], {}, [[0, 0.5], [0, 0.75]]),
        ([(0, -2)], [(0, 0.25)], {}, [[2, -2], [-0.25, 0.25]]),
        ([(0, 2), (1, 1)], [(0, 2), (1, 3)], {"base_values": [0.5, 1.0]}, [[2.5, 2], [2.5, 4]]),
        (
            [(0, 0)],
            [(0, 2)],
            {"base_values": [-1.0], "post_transform": "LOGISTIC"},
            1 / (1 + np.exp([[-1, 1], [1, -1]])),
        ),
    ],
)
def test_two_classes(low, high, attributes, scores):
    trees = by_ids([stump(low, high)], "class")
    op = ml("TreeEnsembleClassifier", outputs=2, classlabels_strings=["no", "yes"], **trees, **attributes)
    assert_close(op(SIDES), [np.array(["no", "yes"], object), np.array(scores, "f4")])


def test_classifier_without_its_scores():
    op = ml("TreeEnsembleClassifier", classlabels_int64s=[7, 8, 9], **by_ids([stump([(2, 1)], [(1, 1)])], "class"))
    assert_close(op(SIDES), np.array([9, 8]))


STUMP = [stump([(0, 1)], [(0, 2)])]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "has a cycle"),
        ({"nodes_falsenodeids": [5, 0, 0]}, "'nodes_falsenodeids' names node 5 of tree 0"),
        ({"nodes_nodeids": [0, 1, 1]}, "two nodes with id 1"),
        ({"nodes_featureids": [0, 0]}, "'nodes_featureids' has 2 entries, but needs 3"),
        ({"nodes_featureids": [-1, 0, 0]}, r"nodes_featureids\[0\] is -1"),
        ({"nodes_featureids": [4, 0, 0]}, "reads 5 features a row"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "is 'BRANCH'"),
        ({"nodes_values": [0.0] * 3}, "has both"),
        ({"target_ids": [0, 1]}, r"target_ids\[1\] is 1, but must be in 0..0"),
        ({"target_treeids": [0, 3]}, "node 2 of tree 3"),
        ({"base_values": [1.0, 2.0]}, "'base_values' has 2 entries"),
        ({"n_targets": 2**40}, "Split it"),
    ],
)
def test_malformed_regressor(changes, message):
    with pytest.raises(ortolan.Error, match=message):
        ml("TreeEnsembleRegressor", **{"n_targets": 1} | by_ids(STUMP) | changes)(SIDES)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_trueleafs": [0]}, "has a cycle"),
        ({"nodes_truenodeids": [2]}, r"nodes_truenodeids\[0\] is 2"),
        ({"tree_roots": [1]}, r"tree_roots\[0\] is 1"),
        ({"nodes_modes": tensor([7], "u1")}, "names no comparison"),
        ({"nodes_modes": tensor([6], "u1")}, "holds 0 sets, but 1 nodes"),
        ({"aggregate_function": 4}, "must be in 0..3"),
    ],
)
def test_malformed_tree_ensemble(changes, message):
    with pytest.raises(ortolan.Error, match=message):
        ml("TreeEnsemble", 5, **by_positions(STUMP) | changes)(SIDES)
