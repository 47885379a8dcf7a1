"""What a program sets for all the sessions of its process. Each case has a process of its own."""

import os

import onnx
import pytest

import ortolan
from support.processes import reported

NOISE = """<ir_version: 10, opset_import: ["": 21]>
g (float[n, 8] x) => (float[n, 8] a, float[n, 8] b, float[n, 8] dropped, float[n, 8] own) <float half = {0.5}> {
    a = RandomUniformLike(x)
    b = RandomUniformLike(x)
    on = Constant<value = bool {1}>()
    dropped = Dropout(x, half, on)
    own = RandomNormalLike<seed = 3.0>(x)
}"""


def test_a_seed_makes_later_sessions_repeatable(tmp_path):
    onnx.save(onnx.parser.parse_model(NOISE), tmp_path / "model.onnx")
    script = """
        def draw():
            session = load(sys.argv[1])
            return [[y.tolist() for y in session.run(None, {"x": np.ones((8, 8), "f4")})] for _ in range(2)]
        draws = [draw(), draw()]
        for seed in 1, 1, -2:
            ortolan.set_seed(seed)
            draws.append(draw())
        report(draws)
    """
    free, free_again, one, one_again, other = reported(script, tmp_path / "model.onnx")
    assert one == one_again
    for first, second in (free[0], free_again[0]), (one[0], other[0]), (one[0], free[0]):
        assert [a == b for a, b in zip(first, second, strict=True)] == [False, False, False, True]
    assert one[0][0] != one[0][1]
    assert one[0][0] != one[1][0]


@pytest.mark.linux
def test_the_global_number_of_threads_serves_sessions_that_ask_for_it(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g (float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }""")
    onnx.save(model, tmp_path / "model.onnx")
    script = """
        x = np.ones((1000, 1000), "f4")
        ortolan.set_global_thread_pool_sizes(4, 1)
        counts = [len(os.listdir("/proc/self/task"))]
        for own in True, False:
            load(sys.argv[1], intra_op_num_threads=1, use_per_session_threads=own).run(None, {"x": x})
            counts.append(len(os.listdir("/proc/self/task")))
        report(np.diff(counts).tolist())
    """
    assert reported(script, os.fspath(tmp_path / "model.onnx")) == [0, 3]


def test_numbers_that_are_refused():
    with pytest.raises(ortolan.InvalidArgument, match="fits in an int64"):
        ortolan.set_seed(2**63)
    with pytest.raises(ortolan.InvalidArgument, match="intra_op_num_threads is -1"):
        ortolan.set_global_thread_pool_sizes(-1)
