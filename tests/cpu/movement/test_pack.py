import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto

import ortolan
from support.arrays import seeds, shapes
from support.models import Op, assert_close

packings = st.builds(dict, bits=st.integers(1, 8)) | st.sampled_from(
    [{"radix": 3, "group_size": 5}, {"radix": 3, "group_size": 39}, {"radix": 256, "group_size": 7}]
)


@given(shapes(1, 3, max_size=600), packings, st.sampled_from([0, -1]), st.sampled_from(["UINT8", "UINT32"]), seeds)
def test_round_trip(shape, packing, axis, word, seed):
    x = np.random.default_rng(seed).integers(0, packing.get("radix") or 2 ** packing["bits"], shape, np.uint8)
    pack = Op("Pack", axis=axis, output_type=getattr(TensorProto, word), **packing)
    words = pack(x)
    assert_close(words, pack.reference(x))
    assert_close(Op("Unpack", axis=axis, **packing)(words, shape[axis]), x)


@pytest.mark.parametrize(
    "op, count, message",
    [
        (Op("Pack"), [], "either bits, or radix and group_size"),
        (Op("Pack", bits=9), [], "1 to 8"),
        (Op("Pack", radix=2, group_size=2**62), [], "fits int64"),
        (Op("Pack", bits=3), [], "the code 255"),
        (Op("Unpack", bits=3), [3], "3 codes do not fill the 1 words"),
        (Op("Unpack", radix=3, group_size=5), [5], "must be less than 243"),
    ],
)
def test_errors(op, count, message):
    with pytest.raises(ortolan.Error, match=message):
        op(np.uint8([255]), *count)
