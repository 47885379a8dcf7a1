"""Sequences, optionals, and Identity on each kind of value."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ortolan
from support.arrays import layouts, random_array, shapes, with_layout
from support.models import Op, assert_close, open_session
from support.protos import parse, run_both_ways

A, B, C, NEW = (random_array((size, 2), seed=size) for size in (1, 0, 3, 4))
ITEMS = [A, B, C]
dtypes = st.sampled_from(["float32", "bool", "int16", "complex128", "object"])


@given(shapes(max_size=200), dtypes, layouts)
def test_identity_copies_a_tensor(shape, dtype, layout):
    x = with_layout(random_array(shape, dtype), layout)
    y = Op("Identity")(x)
    assert_close(y, x)
    assert not np.shares_memory(x, y)


def test_no_two_items_share_memory_with_each_other_or_an_input():
    [items] = run_both_ways(parse("g (float[N, 2] x) => (y) { s = SequenceConstruct(x, x)  y = Identity(s) }"), x=C)
    assert_close(items, [C, C])
    assert not any(np.shares_memory(*pair) for pair in [items, (C, items[0]), (C, items[1])])


def test_an_item_outlives_the_buffer_that_it_was_computed_in():
    model = parse("""
        g (float[N, 2] x) => (y) {
            a = Neg(x)  s = SequenceConstruct(a)  b = Abs(a)  c = Add(b, b)  d = Neg(c)  y = SequenceInsert(s, d)
        }""")
    assert_close(run_both_ways(model, x=C), [[-C, -2 * abs(C)]])


@pytest.mark.parametrize("position", range(-3, 3))
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_positions(position, index):
    assert_close(Op("SequenceAt")(ITEMS, index(position)), ITEMS[position])
    assert_close(Op("SequenceInsert")(ITEMS, NEW, index(position)), [*ITEMS[:position], NEW, *ITEMS[position:]])
    assert_close(Op("SequenceErase")(ITEMS, index(position)), [x for x in ITEMS if x is not ITEMS[position]])


def test_the_default_position_is_the_end():
    assert_close(Op("SequenceInsert")(ITEMS, NEW), [*ITEMS, NEW])
    assert_close(Op("SequenceInsert")(ITEMS, NEW, 3), [*ITEMS, NEW])
    assert_close(Op("SequenceErase")(ITEMS), [A, B])
    assert_close(Op("SequenceLength")(ITEMS), np.int64(3))


@given(shapes(1, 3, max_size=200), dtypes, layouts, st.data())
def test_splitting_and_joining(shape, dtype, layout, data):
    x = with_layout(random_array(shape, dtype), layout)
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    cuts = sorted(data.draw(st.lists(st.integers(0, shape[axis]), max_size=3)))
    parts = np.split(x, cuts, axis)
    assert_close(Op("SplitToSequence", axis=axis, keepdims=0)(x, np.diff([0, *cuts, shape[axis]])), parts)
    assert_close(Op("ConcatFromSequence", axis=axis)(parts), x)
    chunks = [x.take(range(k, min(k + 2, shape[axis])), axis) for k in range(0, shape[axis], 2)]
    assert_close(Op("SplitToSequence", axis=axis)(x, np.int32(2)), chunks)
    slices = [x.take([k], axis).squeeze(axis) for k in range(shape[axis])]
    assert_close(Op("SplitToSequence", axis=axis, keepdims=0)(x), slices)
    if slices:
        assert_close(Op("ConcatFromSequence", axis=axis, new_axis=1)(slices), x)


MAP = parse("""
    g (seq(float[]) s, seq(float[]) t, float k) => (products, sizes) {
        products, sizes = SequenceMap(s, t, k) <
            body = b (float[] p, float[] q, float r) => (float[] m, int64 n) {
                a = Add(p, q)  m = Mul(a, r)  n = Size(p)
            }>
    }""")


@pytest.mark.parametrize("items", [ITEMS, []])
def test_sequence_map(items):
    results = run_both_ways(MAP, s=items, t=items, k=np.array(2, "f4"))
    assert_close(results, [[4 * x for x in items], [np.int64(x.size) for x in items]])


def test_sequence_map_needs_equal_lengths():
    with pytest.raises(ortolan.InvalidArgument, match="'s' and 't' have 3 and 1 items"):
        run_both_ways(MAP, s=ITEMS, t=[A], k=np.array(2, "f4"))


@pytest.mark.parametrize(("content", "value"), [("float[3, 2]", C), ("seq(float[])", ITEMS)])
def test_optionals(content, value):
    model = parse(
        f"g (optional({content}) o) => (has, y) {{ p = Identity(o) has = OptionalHasElement(p) y = Identity(p) }}"
    )
    assert_close(run_both_ways(model, o=value), [np.array(True), value])
    assert open_session(model).run(None, {"o": None}) == [False, None]

    model = parse(f"g (optional({content}) o) => (y) {{ y = OptionalGetElement(o) }}")
    assert_close(run_both_ways(model, o=value), [value])
    with pytest.raises(ortolan.InvalidArgument, match="the optional 'o' is empty"):
        run_both_ways(model, o=None)


@pytest.mark.parametrize("c", [True, False])
def test_a_branch_may_give_an_empty_optional(c):
    model = parse("""
        g (bool c, float[3, 2] x) => (has) {
            o = If(c) <then_branch = a () => (t) { t = Optional(x) },
                       else_branch = b () => (e) { e = Optional<type = float[3, 2]>() }>
            has = OptionalHasElement(o)
        }""")
    assert_close(run_both_ways(model, c=np.array(c), x=C), [np.array(c)])


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        (Op("SequenceAt"), (ITEMS, 3), r"position 3 is outside the sequence 'x0' \(length 3\).* -3\.\.2"),
        (Op("SequenceAt"), (ITEMS, np.int64([0, 1])), "must have one element"),
        (Op("SequenceErase"), (ITEMS, -4), "position -4"),
        (Op("SequenceInsert"), (ITEMS, NEW, 4), r"-3\.\.3"),
        (Op("SequenceInsert"), (ITEMS, np.int8(1)), "types float and int8"),
        (Op("SequenceLength"), (A,), "is a tensor, but must be a sequence"),
        (Op("SplitToSequence"), (C, 0), "cannot have the size 0"),
        (Op("SplitToSequence"), (C, np.int64([4, -1])), "cannot have the size -1"),
        (Op("SplitToSequence"), (C, np.int64([1, 1])), "add up to 2, but the axis has size 3"),
        (Op("SplitToSequence"), (np.empty((2**40, 0), "f4"),), "cannot allocate"),
        (Op("ConcatFromSequence", axis=1), (ITEMS,), r"item 1 of 'x0' is float\[0, 2\].*except on axis 1"),
        (Op("ConcatFromSequence", axis=0, new_axis=1), (ITEMS,), "item 1"),
        (Op("ConcatFromSequence", axis=0), ([A, A[0]],), r"item 1 of 'x0' is float\[2\]"),
    ],
)
def test_errors(op, inputs, message):
    with pytest.raises(ortolan.Error, match=message):
        op(*inputs)


@pytest.mark.parametrize("node", ["SequenceErase(s)", "ConcatFromSequence<axis = 0>(s)"])
def test_an_empty_sequence_has_nothing_to_give(node):
    with pytest.raises(ortolan.InvalidArgument, match="the sequence 's' is empty"):
        run_both_ways(parse(f"g () => (y) {{ s = SequenceEmpty()  y = {node} }}"))
