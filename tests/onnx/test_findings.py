"""Models that once harmed a fuzz target. Each is refused now."""

import numpy as np
import pytest

import ortolan
from support.models import Op, open_session
from support.protos import parse

CODES = ", ".join("0" * 16)

FINDINGS = {
    # The scales must be like x, whose type went unchecked along with its rank. Packing read them as floats.
    "a constant that is like an unknown input": (
        f"""(int8[] x) => (y) <uint8[1, 1, 16] codes = {{{CODES}}}, int8[1] scales = {{1}}> {{
            y = com.microsoft.MatMulNBits<K = 32, N = 1, block_size = 32>(x, codes, scales) }}""",
        "'scales' has type int8",
    ),
    # Built with Clang 19, this leaked the parameters.
    "an unknown activation with parameters": (
        """(float[1, 1, 3] x) => (y) {
            y = com.microsoft.FusedConv<activation = "Odd", activation_params = [0.2]>(x, x) }""",
        "'activation' is 'Odd'",
    ),
}


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("name", FINDINGS)
def test_is_refused(name, optimize):
    graph, message = FINDINGS[name]
    with pytest.raises(ortolan.Error, match=message):
        open_session(parse(f"g {graph}"), optimize=optimize)


@pytest.mark.parametrize(
    ("op_type", "dtype", "channels"),
    [("Conv", "f4", (1, 0)), ("ConvTranspose", "f4", (0, 1)), ("ConvInteger", "u1", (1, 0))],
)
def test_an_empty_weight_has_few_taps(op_type, dtype, channels):
    """Walking billions of them took minutes, and could not be cancelled."""
    with pytest.raises(ortolan.InvalidArgument, match="no channels, but more than 4096 taps"):
        Op(op_type)(np.zeros((1, 0, 65537, 65537), dtype), np.zeros((*channels, 65537, 65537), dtype))


def test_statistics_of_unequal_lengths_are_not_combined():
    """Each of them suited the open number of channels, and a rule wrote two numbers into room for one."""
    model = parse("""g (float[1, c, 2] x) => (y) <float[1] one = {1}, float[2] two = {1, 2}> {
        r = Relu(x)
        y = BatchNormalization(r, one, two, one, one) }""")
    session = open_session(model)
    for channels in range(12):
        with pytest.raises(ortolan.InvalidArgument, match="does not suit the other inputs"):
            session.run(None, {"x": np.ones((1, channels, 2), "f4")})
