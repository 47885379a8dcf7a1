import threading

import numpy as np
import pytest

import ortolan
from support.models import assert_close, open_session
from support.protos import parse, run_both_ways

X = np.float32([1, 2, 3])
YES, NO = np.array(True), np.array(False)


@pytest.mark.parametrize("other", ["Neg(x)", "Concat<axis = 0>(x, x)", "Unsqueeze(x, zero)"])
def test_the_branches_of_an_if_may_differ_in_shape(other):
    model = parse(f"""
        g (bool[1] c, float[N] x) => (y, size) <int64[1] zero = {{0}}> {{
            y = If(c) <then_branch = a () => (x) {{}}, else_branch = b () => (e) {{ e = {other} }}>
            size = Shape(y)
        }}""")
    expected = {"N": -X, "C": np.tile(X, 2), "U": X[None]}[other[0]]
    assert_close(run_both_ways(model, c=YES[None], x=X), [X, np.int64([3])])
    assert_close(run_both_ways(model, c=NO[None], x=X), [expected, np.int64(expected.shape)])


def test_the_branch_that_is_not_taken_may_be_impossible():
    model = parse("""
        g (bool c, float[3] x) => (y) <int64[1] seven = {7}> {
            y = If(c) <then_branch = a () => (x) {}, else_branch = b () => (e) { e = Reshape(x, seven) }>
        }""")
    assert_close(run_both_ways(model, c=YES, x=X), [X])
    with pytest.raises(ortolan.InvalidArgument, match="If for 'y': Reshape for 'e'"):
        run_both_ways(model, c=NO, x=X)


def loop(trips, condition):
    """Doubles x. Its body asks to stop after iteration 3."""
    return parse(f"""
        g (int64 n, bool c, float[3] x) => (y, history, size, counts) {{
            y, history, counts = Loop({trips}, {condition}, x) <
                body = b (int64 i, bool on, float[3] v) => (bool more, float[3] next, float[3] v, int64 i) {{
                    three = Constant<value_int = 3>()
                    more = Less(i, three)
                    next = Add(v, v)
                }}>
            size = Shape(history)
        }}""")


@pytest.mark.parametrize(
    ("trips", "condition", "n", "c", "count"),
    [
        ("n", "c", 2, YES, 2),
        ("n", "c", 9, YES, 4),
        ("n", "c", 9, NO, 0),
        ("n", "c", 0, YES, 0),
        ("n", "c", -1, YES, 0),
        ("n", '""', 9, NO, 4),
        ("n", '""', 3, NO, 3),
        ("n", '""', 0, NO, 0),
        ('""', "c", 0, YES, 4),
        ('""', '""', 0, NO, 4),
    ],
)
def test_how_often_a_loop_runs(trips, condition, n, c, count):
    history = (2.0 ** np.arange(count)[:, None] * X).astype("f4")
    expected = [X * 2**count, history, np.int64([count, 3]), np.arange(count)]
    assert_close(run_both_ways(loop(trips, condition), n=np.array(n), c=c, x=X), expected)


@pytest.mark.parametrize(("condition", "count"), [("Identity(on)", 5), ("Or(on, on)", 5), ("Not(on)", 1)])
def test_the_length_of_a_scan_output_is_foreseen_only_if_the_body_never_breaks(condition, count):
    model = parse(f"""
        g (float[N] x) => (size) {{
            n = Size(x)
            counts = Loop(n, "") <body = b (int64 i, bool on) => (more, i) {{ more = {condition} }}>
            size = Shape(counts)
        }}""")
    assert_close(run_both_ways(model, x=np.ones(5, "f4")), [np.int64([count])])
    assert ("Loop" in open_session(model).explain()) == (count == 1)


@pytest.mark.parametrize("declared", ["row", "float[] row", "float[?, K] row"])
def test_a_loop_that_never_runs_gives_the_inferred_shape(declared):
    model = parse(f"""
        g (int64 n, float[3] x) => (y) <int64[1] zero = {{0}}> {{
            y = Loop(n, "") <body = b (int64 i, bool on) => (on, {declared}) {{ row = Unsqueeze(x, zero) }}>
        }}""")
    assert_close(run_both_ways(model, n=np.array(0), x=X), [np.zeros((0, 1, 3), "f4")])


def test_the_counter_is_not_aliased_by_a_state():
    model = parse("""
        g (int64 n, int64 s) => (last, before) {
            last, before = Loop(n, "", s, s) <body = b (int64 i, bool c, p, q) => (c, i, p) {}>
        }""")
    assert_close(run_both_ways(model, n=np.array(5), s=np.array(-1)), [np.int64(4), np.int64(3)])


@pytest.mark.parametrize("n", range(5))
def test_states_may_swap_grow_and_change_rank(n):
    """Each state's shape reaches the next one iteration later, so no early guess about them holds."""
    model = parse("""
        g (int64 n, float[3] x) => (a, b, c, d, sizes) <int64[1] zero = {0}> {
            a, b, c, d, sizes = Loop(n, "", x, x, x, x) <
                body = body (int64 i, bool on, p, q, r, s) => (on, longer, p, q, deeper, int64[1] size) {
                    longer = Concat<axis = 0>(p, x)
                    deeper = Unsqueeze(s, zero)
                    size = Shape(r)
                }>
        }""")
    grown = [np.tile(X, max(n + 1 - lag, 1)) for lag in range(3)]
    sizes = np.int64([3 * max(i - 1, 1) for i in range(n)]).reshape(n, 1)
    assert_close(run_both_ways(model, n=np.array(n), x=X), [*grown, X.reshape([1] * n + [3]), sizes])


def test_a_constant_start_is_not_taken_for_a_constant_state():
    model = parse("""
        g (int64 n) => (y) <int64 one = {1}> {
            y = Loop(n, "", one) <body = b (int64 i, bool c, v) => (c, next) { next = Add(v, v) }>
        }""")
    assert_close(run_both_ways(model, n=np.array(10)), [np.int64(1024)])


def test_counters_that_are_declared_as_vectors_are_vectors():
    model = parse("""
        g (int64[1] n, bool[1] c) => (counts, flags) {
            counts, flags = Loop(n, c) <body = b (int64[1] i, bool[1] on) => (on, i, same) { same = Identity(on) }>
        }""")
    assert_close(run_both_ways(model, n=np.int64([2]), c=YES[None]), [np.int64([[0], [1]]), np.ones((2, 1), bool)])


def test_a_loop_collects_strings_and_sequences():
    model = parse("""
        g (int64 n, string[2] x) => (items, stacked) {
            empty = SequenceEmpty<dtype = 8>()
            items, stacked = Loop(n, "", empty) <
                body = b (int64 i, bool c, s) => (c, more, x) { more = SequenceInsert(s, x) }>
        }""")
    x = np.array(["a", "b" * 99], object)
    assert_close(run_both_ways(model, n=np.array(5), x=x), [[x] * 5, np.stack([x] * 5)])


def test_deeply_nested_loops_compile_at_once():
    nodes = "r0 = Concat<axis = 0>(v1, v1)"
    for k in range(1, 25):
        nodes = f'r{k} = Loop(n, "", x) <body = b (int64 i{k}, bool c{k}, v{k}) => (c{k}, r{k - 1}) {{ {nodes} }}>'
    model = parse(f"g (int64 n, float[3] x) => (r24) {{ {nodes} }}")
    assert_close(run_both_ways(model, n=np.array(1), x=X), [np.tile(X, 2)])


def test_an_endless_loop_can_be_stopped():
    session = open_session(
        parse('g (int64 n, float[3] x) => (y) { y = Loop(n, "", x) <body = b (i, c, v) => (c, v) {}> }')
    )
    options = ortolan.RunOptions()
    threading.Timer(0.02, setattr, (options, "terminate", True)).start()
    with pytest.raises(ortolan.Cancelled):
        session.run(None, {"n": np.array(2**62), "x": X}, options)
    assert_close(session.run(None, {"n": np.array(2), "x": X}), [X])


@pytest.mark.parametrize(
    ("node", "n", "message"),
    [
        (
            "y = Loop(n, c, x) <body = b (i, on) => (on, x) {}>",
            1,
            "body has 2 inputs and 2 outputs, but the node needs 3",
        ),
        ("y = Loop(n, c, x) <body = b (i, on, v) => (i, v) {}>", 1, r"gives int64\[\] as the condition"),
        ("y = Loop(n, c) <body = b (i, on) => (on, s) { s = SequenceEmpty() }>", 0, "never ran and declares no tensor"),
        ("y = Loop(n, c) <body = b (i, on) => (on, s) { s = SequenceEmpty() }>", 1, "gives a sequence for output 0"),
        (
            "z, y = Loop(n, c, x) <body = b (i, on, v) => (on, w, v) { w = Concat<axis = 0>(v, v) }>",
            2,
            r"iteration 1 gives float\[6\] for output 1, which was float\[3\]",
        ),
        (
            "y, z = If(c) <then_branch = a () => (x) {}, else_branch = b () => (x) {}>",
            0,
            "then_branch has 0 inputs and 1",
        ),
        (
            "k = Cast<to = 9>(x)  y = If(k) <then_branch = a () => (x) {}, else_branch = b () => (x) {}>",
            0,
            "must have one element",
        ),
    ],
)
def test_errors(node, n, message):
    with pytest.raises(ortolan.Error, match=message):
        run_both_ways(parse(f"g (int64 n, bool c, float[3] x) => (y) {{ {node} }}"), n=np.array(n), c=YES, x=X)


def test_a_state_that_is_updated_where_it_lies_changes_no_other_value():
    model = parse("""
        g (int64 n, float[N] x) => (a, b, c, earlier) <int64[2] axes = {0, 1}, float[1] nine = {9}> {
            a, b, c, earlier = Loop(n, "", x, x, x) <body = body (i, go, p, q, r) => (go, next, p, sum, q) {
                at = Unsqueeze(i, axes)
                next = ScatterND(p, at, nine)
                sum = Add(r, r)
            }>
        }""")
    expected = [[9, 9, 9], [9, 9, 3], 8 * X, [X, X, [9, 2, 3]]]
    x = X.copy()
    assert_close(run_both_ways(model, n=np.array(3), x=x), [np.float32(each) for each in expected])
    assert_close(x, X)


def test_a_loop_that_writes_rows_holds_its_state_once():
    model = parse("""
        g (int64 n, float[N, 256] x) => (y) <int64[2] axes = {0, 1}> {
            y = Loop(n, "", x) <body = body (i, go, rows) => (go, next) {
                at = Unsqueeze(i, axes)
                before = GatherND(rows, at)
                row = Neg(before)
                next = ScatterND(rows, at, row)
            }>
        }""")
    x = np.ones((4096, 256), "f4")
    (y,) = open_session(model, memory_limit=x.nbytes * 3 // 2).run(None, {"n": np.array(4096), "x": x})
    assert_close(y, -x)


def test_sequences_that_grow_from_one_do_not_see_each_other():
    model = parse("""
        g (int64 n, float[N] x) => (base, left, right) {
            empty = SequenceEmpty()
            base = Loop(n, "", empty) <body = body (i, go, items) => (go, more) { more = SequenceInsert(items, x) }>
            negative = Neg(x)
            square = Mul(x, x)
            left = SequenceInsert(base, negative)
            right = SequenceInsert(base, square)
        }""")
    for n in (0, 1, 2, 5):
        assert_close(run_both_ways(model, n=np.array(n), x=X), [[X] * n, [X] * n + [-X], [X] * n + [X * X]])
