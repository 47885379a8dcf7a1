"""What may be fed, and the form of what comes back."""

import gc
import sys
import types

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import ortolan
from support.arrays import random_array, with_layout
from support.models import element_type, open_session

NUMBER_TYPES = [
    code for code in TensorProto.DataType.values() if code not in (TensorProto.UNDEFINED, TensorProto.STRING)
]
FLOAT = helper.make_tensor_type_proto(TensorProto.FLOAT, None)


def echo_of(type_proto):
    """A function that feeds a value to a model whose output is its input."""
    ports = [helper.make_value_info("x", type_proto)]
    session = open_session(helper.make_model(helper.make_graph([], "echo", ports, ports)))
    return lambda value: session.run(None, {"x": value})[0]


def echo(dtype, value):
    return echo_of(helper.make_tensor_type_proto(element_type(dtype), None))(value)


def unaligned(array):
    return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("code", NUMBER_TYPES, ids=TensorProto.DataType.Name)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3), (40, 30)])
def test_every_element_type_keeps_its_bits(code, shape):
    dtype = helper.tensor_dtype_to_np_dtype(code)
    value = with_layout(np.asarray(abs(random_array(shape)) % 1 + 0.5).astype(dtype), "transposed")
    result = echo(dtype, value)
    assert (result.dtype, result.shape, result.tobytes()) == (dtype, shape, value.tobytes())


@pytest.mark.parametrize("size", [4, 4000])
@pytest.mark.parametrize("layout", ["contiguous", "transposed", "stepped", "reversed"])
def test_results_are_the_callers_own(size, layout):
    value = with_layout(random_array((size, 3)), layout)
    value.flags.writeable = False
    result = echo("f4", value)
    gc.collect()
    np.testing.assert_array_equal(result, value)
    assert result.flags.c_contiguous and result.flags.writeable and not np.shares_memory(result, value)


def test_strided_feeds_are_not_copied():
    graph = helper.make_graph(
        [helper.make_node("Shape", ["x"], ["y"])],
        "shape",
        [helper.make_value_info("x", FLOAT)],
        [helper.make_empty_tensor_value_info("y")],
    )
    terabytes = np.broadcast_to(np.float32(1), (10**6, 10**6))
    assert open_session(helper.make_model(graph)).run(None, {"x": terabytes})[0].tolist() == [10**6, 10**6]


def test_references_are_given_back():
    run, good, bad = echo_of(FLOAT), np.zeros(500, "f4"), np.full(3, 0.1)
    before = sys.getrefcount(good), sys.getrefcount(bad)
    run(good)
    with pytest.raises(ortolan.InvalidArgument):
        run(bad)
    gc.collect()
    assert (sys.getrefcount(good), sys.getrefcount(bad)) == before


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        ("i8", np.array([1, -2], "i4"), [1, -2]),
        ("i8", np.array([1, -2], "q"), [1, -2]),
        ("i4", np.array([2**31 - 1], "i8"), [2**31 - 1]),
        ("i8", np.array([True, False]), [1, 0]),
        ("?", np.array([1, 0]), [True, False]),
        ("f4", np.array([0.5, np.nan, -np.inf]), [0.5, np.nan, -np.inf]),
        ("f4", np.array([3, 2**24]), [3, 2**24]),
        ("f4", np.array([1.5, 2], ">f4"), [1.5, 2]),
        ("f4", np.array([1.5], ml_dtypes.bfloat16), [1.5]),
        ("f4", unaligned(np.array([1.5, 2], "f4")), [1.5, 2]),
        ("c8", np.array([(0, 1j), (0, 2j)], "f4,c8")["f1"], [1j, 2j]),
        ("f4", [[0.1, 2], [3, 4]], [[0.1, 2], [3, 4]]),
        ("f4", [np.ones(2, "f4"), np.zeros(2, "f4")], [[1, 1], [0, 0]]),
        ("f4", 0.1, 0.1),
        ("f4", np.float32(2), 2),
        ("f4", OnlyDLPack(np.array([1, 2], "f4")), [1, 2]),
        ("f4", np.array([1, 0.5], object), [1, 0.5]),
        ("i4", (1, 2.0), [1, 2]),
        ("i8", [], []),
        ("i8", 16000, 16000),
        ("u8", [2**64 - 1], [2**64 - 1]),
        (ml_dtypes.bfloat16, [0.1], [0.1]),
        (ml_dtypes.int4, np.array([-8, 7]), [-8, 7]),
    ],
)
def test_conversions_that_lose_nothing_are_made(dtype, value, expected):
    np.testing.assert_array_equal(echo(dtype, value), np.array(expected, dtype), strict=True)


@pytest.mark.parametrize(
    ("dtype", "value", "message"),
    [
        (
            "f4",
            np.array([[1, 0.1]]),
            r"type float64, but the model takes float32.*0\.1 at \[0, 1\].*astype\('float32'\)",
        ),
        ("f4", np.array([2**24 + 1]), "cannot hold its value 16777217"),
        ("f8", np.array([2**53 + 1]), "cannot hold its value 9007199254740993"),
        ("f4", [1e39], r"cannot hold its value 1e\+39"),
        ("f4", [1j], "cannot hold its value 1j"),
        ("i8", [1.7], "cannot hold its value 1.7"),
        ("i8", [np.nan], "cannot hold its value nan"),
        ("i8", np.array([1.0]), "has type float64, but the model takes int64"),
        ("i8", np.array([2**63], "u8"), "cannot hold"),
        ("u8", np.array([-1]), "cannot hold its value -1"),
        ("i4", [2**31], "cannot hold its value 2147483648"),
        ("i8", [2**70], "has type object"),
        ("?", np.array([2]), "cannot hold its value 2"),
        (ml_dtypes.int4, np.array([8]), "cannot hold its value 8"),
        ("f4", ["1"], r"holds '1' at \[0\]"),
        ("f4", [[1, 2], [3]], "does not convert to an array"),
        ("f4", {"a": 1}, "has type object"),
        (object, np.array(["a", None], object), r"holds None at \[1\]"),
        (object, np.array([1.0]), "holds 1.0"),
        (object, ["\ud800"], "no UTF-8 form"),
    ],
)
def test_conversions_that_lose_something_name_the_input(dtype, value, message):
    with pytest.raises(ortolan.InvalidArgument, match=f"(?i)input 'x'.*{message}"):
        echo(dtype, value)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.array([["zażółć", ""], ["a\0b", "c"]], object).T, [["zażółć", "a\0b"], ["", "c"]]),
        (np.array(["ab", "c"]), ["ab", "c"]),
        (np.array([b"ab", b"c"]), ["ab", "c"]),
        (np.array(["ab", "c"], np.dtypes.StringDType()), ["ab", "c"]),
        ([b"a", "b"], ["a", "b"]),
        ([b"\xff", "\udcff"], ["\udcff", "\udcff"]),
        ("alone", "alone"),
        ([], []),
    ],
)
def test_strings(value, expected):
    result = echo(object, value)
    assert (result.dtype, result.tolist()) == (object, expected)


def test_sequences_are_lists():
    run = echo_of(helper.make_sequence_type_proto(FLOAT))
    assert [item.tolist() for item in run([np.ones(2, "f4"), np.zeros((1, 1), "f4")])] == [[1, 1], [[0]]]
    assert [item.tolist() for item in run(([1, 2], 3))] == [[1, 2], 3]
    assert run([]) == []
    with pytest.raises(ortolan.InvalidArgument, match="item 1 of input 'x' has type float64"):
        run([np.ones(1, "f4"), np.array([0.1])])
    with pytest.raises(ortolan.InvalidArgument, match="Feed a list"):
        run(np.ones(2, "f4"))


@pytest.mark.parametrize(
    ("key_type", "value"),
    [(TensorProto.INT64, {3: 0.5, 7: 2.0}), (TensorProto.STRING, {"a": 0.5}), (TensorProto.INT64, {})],
)
def test_maps_are_dicts(key_type, value):
    map_type = helper.make_map_type_proto(key_type, FLOAT)
    assert echo_of(map_type)(types.MappingProxyType(value)) == value
    assert echo_of(helper.make_sequence_type_proto(map_type))([value, value]) == [value, value]


def test_an_empty_optional_is_none():
    run = echo_of(helper.make_optional_type_proto(FLOAT))
    assert run(None) is None
    assert run([1, 2]).tolist() == [1, 2]


def test_too_many_axes_names_the_input():
    with pytest.raises(ortolan.NotImplemented, match=r"input 'x'.*16 axes"):
        echo("f4", np.zeros((1,) * 17, "f4"))
