"""A layer is recognised behind what hides the rank of its input."""

import numpy as np
import pytest
from onnx import parser

import ortolan
from support.arrays import random_array
from support.graphs import Graph
from support.models import open_session


def layer(g, x):
    return g.Relu(x @ g.weight(32, 16))


def feeds_of(*shapes):
    return [{"x0": random_array(shape)} for shape in shapes]


def test_behind_a_squeeze_without_axes():
    g = Graph()
    y = layer(g, g.Squeeze(g.input((2, 3, 32))))
    assert g.check(y, also=feeds_of((1, 3, 32), (2, 1, 32), (1, 1, 32), (0, 1, 32))).work == ["Linear"]


def test_behind_a_branch_on_a_size():
    g = Graph()
    x = g.input((2, 1, 32))
    branches = {
        "then_branch": parser.parse_graph("a () => (y) { axes = Constant<value_ints = [1]>()  y = Squeeze(x0, axes) }"),
        "else_branch": parser.parse_graph("b () => (y) { y = Identity(x0) }"),
    }
    y = layer(g, g.If(g.Equal(x.size(1), [1]), **branches))
    assert g.check(y, also=feeds_of((2, 3, 32), (2, 0, 32))).work == ["Linear"]


@pytest.mark.parametrize("position", [0, 2, -1])
@pytest.mark.parametrize(("split", "keepdims"), [(None, 0), (None, 1), (np.int64(3), 1), ([2, 0, 5], 1)])
def test_behind_an_item_of_a_split(split, keepdims, position):
    g = Graph()
    items = g.SplitToSequence(g.input((7, 2, 32)), split, keepdims=keepdims)
    y = layer(g, g.SequenceAt(items, np.int64(position)))
    assert "Linear" in g.check(y, also=[] if isinstance(split, list) else feeds_of((8, 1, 32))).steps


def test_an_item_that_a_split_lacks_is_still_an_error():
    g = Graph()
    session = open_session(g.model(g.SequenceAt(g.SplitToSequence(g.input((7, 2))), np.int64(5))))
    with pytest.raises(ortolan.InvalidArgument, match="position 5 is outside the sequence"):
        session.run(None, feeds_of((3, 2))[0])


@pytest.mark.parametrize("new_axis", [0, 1])
def test_behind_a_list(new_axis):
    g = Graph()
    x = g.input((2, 3, 32))
    items = g.SequenceInsert(g.SequenceConstruct(x, g.Neg(x)), g.Abs(x))
    joined = g.ConcatFromSequence(items, axis=-2, new_axis=new_axis)
    assert len(g.check(layer(g, joined), layer(g, g.SequenceAt(items, np.int64(-2)))).linears) == 2
