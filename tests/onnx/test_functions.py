"""A model's local functions."""

import numpy as np
import pytest

import ortolan
from support.models import assert_close, open_session
from support.protos import parse, run_both_ways

X = np.float32([1, 2])


def function(text, opset=21, overload=""):
    return f'\n<domain: "local", overload: "{overload}", opset_import: ["": {opset}, "local": 1]>\n{text}'


def test_calls_nest_and_keep_their_names_apart():
    model = parse(
        "g (float[2] x) => (y) { y = local.Times4(t)  t = local.Twice(x) }"
        + function("Times4 (x) => (y) { t = local.Twice(x)  y = local.Twice(t) }")
        + function("Twice (t) => (x) { x = Add(t, t) }")
    )
    assert_close(run_both_ways(model, x=X), [8 * X])


def test_attributes_come_from_the_call_then_the_function_then_the_operator():
    model = parse(
        "g (float[2] x) => (a, b, c) { a = local.Outer<s = 3.0>(x)  b = local.Outer(x)  c = local.Leaky(x) }"
        + function("Outer <s> (x) => (y) { y = local.Scale<factor: float = @s>(x) }")
        + function(
            "Scale <factor: float = 5.0> (x) => (y) { k = Constant<value_float: float = @factor>() y = Mul(x, k) }"
        )
        + function("Leaky <slope> (x) => (y) { n = Neg(x)  y = LeakyRelu<alpha: float = @slope>(n) }")
    )
    assert_close(run_both_ways(model, x=X), [3 * X, 5 * X, -0.01 * X])


def test_overloads():
    model = parse(
        "g (float[2] x) => (a, b) { a = local.F:neg(x)  b = local.F(x) }"
        + function("F (x) => (y) { y = Add(x, x) }")
        + function("F (x) => (y) { y = Neg(x) }", overload="neg")
    )
    assert_close(run_both_ways(model, x=X), [-X, 2 * X])


def test_a_function_has_its_own_opset():
    model = parse(
        "g (float[2] x) => (y) { y = local.F(x) }" + function("F (x) => (y) { y = Unsqueeze<axes = [0]>(x) }", opset=11)
    )
    assert_close(run_both_ways(model, x=X), [X[None]])


def test_inputs_and_outputs_may_be_left_out():
    model = parse(
        'g (float[2] x) => (y) <float top = {1.5}> { "", y = local.F(x, "", top) }'
        + function("F (x, low, high, unused) => (a, b, c) { a = Neg(x)  b = Clip(x, low, high)  c = Neg(a) }")
    )
    assert_close(run_both_ways(model, x=X), [np.float32([1, 1.5])])


def test_a_function_may_return_an_input_a_constant_or_one_value_twice():
    model = parse(
        "g (float[2] x) => (a, b, c, d) { a, b, c, d = local.F(x) }"
        + function("F (x) => (x, k, n, n) { k = Constant<value_int = 4>()  n = Neg(x) }")
    )
    assert_close(run_both_ways(model, x=X), [X, np.int64(4), -X, -X])


@pytest.mark.parametrize(("c", "factor"), [(True, 9), (False, 1)])
def test_calls_inside_bodies_and_bodies_inside_functions(c, factor):
    model = parse(
        """g (bool c, float[2] x) => (y) {
            y = If(c) <then_branch = a () => (t) { t = local.Scale<by = 9.0>(c, x) }, else_branch = b () => (x) {}>
        }"""
        + function("""Scale <by> (on, v) => (r) {
            r = If(on) <then_branch = a () => (t) { k = Constant<value_float: float = @by>()  t = Mul(v, k) },
                        else_branch = b () => (v) {}>
        }""")
    )
    assert_close(run_both_ways(model, c=np.array(c), x=X), [factor * X])


def test_a_graph_argument_reads_the_names_of_its_caller():
    model = parse(
        "g (bool c, float[2] x) => (y) { n = Neg(x)  y = local.When<then = a () => (t) { t = Add(x, x) }>(c, n) }"
        + function("When <then> (c, x) => (y) { y = If(c) <then_branch: graph = @then, else_branch = b () => (x) {}> }")
    )
    assert_close(run_both_ways(model, c=np.array(True), x=X), [2 * X])
    assert_close(run_both_ways(model, c=np.array(False), x=X), [-X])


def test_an_error_names_the_call_around_its_node():
    model = parse(
        "g (float[N] x, int64 i) => (y) { [lookup] y = local.F(x, i) }"
        + function("F (x, i) => (y) { [pick] y = Gather(x, i) }")
    )
    with pytest.raises(ortolan.InvalidArgument, match="Gather 'lookup/pick'"):
        run_both_ways(model, x=X, i=np.array(5))


def chain(depth, calls):
    return [f"F{k or ''} (x) => (y) {{ {calls.replace('@', f'local.F{k + 1}')} }}" for k in range(depth)] + [
        f"F{depth} (x) => (y) {{ y = Neg(x) }}"
    ]


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        (["F (x) => (y) { y = local.F(x) }"], "'F' calls itself"),
        (["F (x) => (y) { y = local.G(x) }", "G (x) => (y) { y = local.F(x) }"], "'F' calls itself"),
        (["F (x) => (y) { y = Neg(x) }"] * 2, "'F' is defined twice"),
        (["F () => (y) { y = Constant<value_int = 1>() }"], "has 1 inputs and 1 outputs, but its function has 0 and 1"),
        (["F (v) => (y) { y = Neg(x) }"], "reads 'x'"),
        (["F (x) => (y) { z = Neg(x) }"], "defines the output 'y'"),
        (chain(100, "y = @(x)"), "nested more than 64 deep"),
        (chain(40, "t = @(x)  y = @(t)"), "expand to more than 1000000"),
        (chain(12, f"t = @(x)  y = @(t)  {'n' * 10**5} = Neg(x)"), "expand to more than 1000000"),
    ],
)
def test_broken_functions(functions, message):
    with pytest.raises(ortolan.Error, match=message):
        open_session(parse("g (float x) => (y) { y = local.F(x) }" + "".join(map(function, functions))))
