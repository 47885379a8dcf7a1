import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ortolan
from support.arrays import layouts, random_array, with_layout
from support.models import assert_close
from support.protos import parse, run_both_ways

RUNNING_SUM = "body = b (float[2, 3] s, float[2, 3] v) => (float[2, 3] t, float[2, 3] t) { t = Add(s, v) }"
axes = st.integers(-3, 2)
directions = st.integers(0, 1)


@given(st.sampled_from([0, 1, 5]), axes, directions, axes, directions, layouts)
def test_axes_and_directions(length, in_axis, in_backward, out_axis, out_backward, layout):
    model = parse(f"""
        g (float[2, 3] start, float[A, B, C] x) => (total, sums, size) {{
            total, sums = Scan(start, x) <
                num_scan_inputs = 1, scan_input_axes = [{in_axis}], scan_input_directions = [{in_backward}],
                scan_output_axes = [{out_axis}], scan_output_directions = [{out_backward}], {RUNNING_SUM}>
            size = Shape(sums)
        }}""")
    start, slices = random_array((2, 3), seed=1), random_array((length, 2, 3))
    sums = start + np.cumsum(slices[:: -1 if in_backward else 1], axis=0)
    sums = np.moveaxis(sums[:: -1 if out_backward else 1], 0, out_axis)
    results = run_both_ways(model, start=start, x=with_layout(np.moveaxis(slices, 0, in_axis), layout))
    assert_close(results, [start + slices.sum(0), sums, np.int64(sums.shape)])


def test_two_scan_inputs_and_no_state():
    model = parse("""
        g (float[N] x) => (y) {
            y = Scan(x, x) <num_scan_inputs = 2, scan_input_directions = [0, 1],
                            body = b (p, q) => (d) { d = Sub(p, q) }>
        }""")
    x = random_array(7)
    assert_close(run_both_ways(model, x=x), [x - x[::-1]])


def batched(backward=0):
    return parse(
        f"""g (int64[N] lengths, float[N, 2, 3] start, float[N, T, 2, 3] x) => (total, sums) {{
            total, sums = Scan(lengths, start, x) <num_scan_inputs = 1, directions = [{backward}], {RUNNING_SUM}>
        }}""",
        opset=8,
    )


@given(st.lists(st.integers(0, 4), max_size=3), directions)
def test_opset_8_scans_each_sample_up_to_its_length(lengths, backward):
    start, x = random_array((len(lengths), 2, 3), seed=1), random_array((len(lengths), 4, 2, 3))
    total, sums = start.copy(), np.zeros_like(x)
    for sample, length in enumerate(lengths):
        total[sample] += x[sample, :length].sum(0)
        sums[sample, :length] = start[sample] + np.cumsum(x[sample, :length][:: -1 if backward else 1], axis=0)
    assert_close(run_both_ways(batched(backward), lengths=np.int64(lengths), start=start, x=x), [total, sums])


@pytest.mark.parametrize("length", [-1, 5])
def test_opset_8_checks_the_lengths(length):
    with pytest.raises(ortolan.InvalidArgument, match=rf"lengths\[0\] is {length}.* 0 to 4"):
        run_both_ways(
            batched(), lengths=np.int64([length]), start=random_array((1, 2, 3)), x=random_array((1, 4, 2, 3))
        )


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ("num_scan_inputs = 0", "num_scan_inputs is 0"),
        ("num_scan_inputs = 3", "num_scan_inputs is 3"),
        ("num_scan_inputs = 2, scan_input_axes = [0]", "has 1 entries, but there are 2"),
        ("num_scan_inputs = 2, scan_input_axes = [0, 2]", "axis 2 does not exist"),
        ("num_scan_inputs = 2, scan_input_axes = [0, 1]", "axis 1 of 'x' has size 3, but the inputs before it have 2"),
        ("num_scan_inputs = 2, scan_output_axes = [2]", "axis 2 does not exist"),
        ("num_scan_inputs = 2, scan_output_directions = [2]", "0 for forward"),
    ],
)
def test_errors(attributes, message):
    model = parse(f"g (float[A, B] x) => (y) {{ y = Scan(x, x) <{attributes}, body = b (p, q) => (p) {{}}> }}")
    with pytest.raises(ortolan.Error, match=message):
        run_both_ways(model, x=random_array((2, 3)))
