"""Models that once harmed a fuzz target. Each is refused now."""

import pytest

import ortolan
from support.models import open_session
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
