"""Every way in which a model can hold a tensor."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import ortolan
from support.models import assert_close, run_ortolan
from support.protos import field, model_of, varint

NUMERIC_TYPES = [name for name in TensorProto.DataType.keys() if name not in ("UNDEFINED", "STRING")]  # noqa: SIM118


def loaded(tensor):
    return run_ortolan(model_of([], ["w"], [tensor]), {})[0]


def loaded_from_bytes(tensor):
    """The tensor has to be called w."""
    model = model_of([], ["w"])
    graph = model.graph.SerializeToString() + field(5, tensor)
    model.ClearField("graph")
    return ortolan.InferenceSession(model.SerializeToString() + field(7, graph)).run(None, {})[0]


@pytest.mark.parametrize("shape", [(), (0, 2), (7,), (3, 99)])
@pytest.mark.parametrize("name", NUMERIC_TYPES)
def test_raw_and_typed_fields_give_the_same_elements(name, shape):
    code = TensorProto.DataType.Value(name)
    numbers = np.random.default_rng(0).choice([1, 2, 1] if name[0] == "U" or "E8M0" in name else [-2, 0, 1], shape)
    expected = np.asarray(numbers * (1 + 2j) if "COMPLEX" in name else numbers, "c16" if "COMPLEX" in name else "f4")
    expected = expected.astype(helper.tensor_dtype_to_np_dtype(code))
    assert_close(loaded(numpy_helper.from_array(expected, "w")), expected, rtol=0, atol=0)
    assert_close(loaded(helper.make_tensor("w", code, shape, expected.ravel())), expected, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_typed_integers_keep_their_extremes(dtype):
    expected = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    assert_close(
        loaded(helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(expected.dtype), [2], expected)), expected
    )


def test_strings():
    expected = np.array([["", "a\0b"], ["zażółć", "x" * 300]], object)
    tensor = TensorProto(name="w", data_type=TensorProto.STRING, dims=[2, 2])
    tensor.string_data.extend(text.encode() for text in expected.flat)
    assert_close(loaded(tensor), expected)


@pytest.mark.parametrize(("dtype", "number", "wire"), [("float32", 4, 5), ("float64", 10, 1), ("int64", 7, 0)])
def test_repeated_fields_may_be_packed_unpacked_or_both(dtype, number, wire):
    expected = np.arange(300, dtype=dtype)
    items = [varint(int(item)) if wire == 0 else item.tobytes() for item in expected]
    head = field(1, varint(300)) + field(2, helper.np_dtype_to_tensor_dtype(expected.dtype)) + field(8, b"w")
    unpacked = b"".join(varint(number << 3 | wire) + item for item in items[100:])
    assert_close(loaded_from_bytes(head + field(number, b"".join(items[:100])) + unpacked), expected)


def sparse(values, indices, dims):
    return helper.make_sparse_tensor(
        numpy_helper.from_array(values, "w"), numpy_helper.from_array(np.array(indices, np.int64)), dims
    )


def with_sparse_initializer(tensor):
    model = model_of([], ["w"])
    model.graph.sparse_initializer.append(tensor)
    return model


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
@pytest.mark.parametrize(("values", "zero"), [(np.float32([3, 4]), 0), (np.array(["a", "b"], object), "")])
def test_sparse_initializers_become_dense(values, zero, indices):
    expected = np.array([[zero, values[0], zero], [zero, zero, values[1]]], values.dtype)
    assert_close(run_ortolan(with_sparse_initializer(sparse(values, indices, [2, 3])), {}), [expected])


@pytest.mark.parametrize(
    ("indices", "dims", "message"),
    [
        ([6], [2, 3], r"tensor 'w': its sparse index 6 is outside 0\.\.5"),
        ([[0, -1]], [2, 3], r"sparse index -1 is outside 0\.\.2"),
        ([0, 1], [2, 3], r"indices are int64\[2\], but must be int64\[1\]"),
        ([0], [10**6, 10**6], "4000000000000 bytes when dense"),
    ],
)
def test_bad_sparse_tensors(indices, dims, message):
    with pytest.raises(ortolan.Error, match=message):
        run_ortolan(with_sparse_initializer(sparse(np.float32([1]), indices, dims)), {})


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ({"value": numpy_helper.from_array(np.int8([[1, 2]]))}, np.int8([[1, 2]])),
        ({"sparse_value": sparse(np.int32([7]), [1], [3])}, np.int32([0, 7, 0])),
        ({"value_float": 1.5}, np.float32(1.5)),
        ({"value_floats": [1.5, 2.0]}, np.float32([1.5, 2])),
        ({"value_int": -3}, np.int64(-3)),
        ({"value_ints": [-3, 2**40]}, np.int64([-3, 2**40])),
        ({"value_string": "a"}, np.array("a", object)),
        ({"value_strings": ["a", ""]}, np.array(["a", ""], object)),
    ],
)
def test_constant_nodes(attribute, expected):
    assert_close(run_ortolan(model_of([helper.make_node("Constant", [], ["w"], **attribute)], ["w"]), {}), [expected])


@pytest.mark.parametrize("attributes", [{}, {"value_int": 1, "value_float": 1.0}, {"value_int": 1.0}, {"other": 1}])
def test_a_constant_node_needs_exactly_one_value(attributes):
    with pytest.raises(ortolan.InvalidGraph, match="Constant for 'w' must have one output and one value"):
        run_ortolan(model_of([helper.make_node("Constant", [], ["w"], **attributes)], ["w"]), {})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, r"tensor 'w': float\[3\] needs 12 bytes, but the model gives 8"),
        ({"dims": [1], "float_data": [1, 2]}, "needs 4 bytes, but the model gives 8"),
        ({"dims": [10**6, 10**6]}, "needs 4000000000000 bytes, but the model gives 0"),
        ({"dims": [10**12], "data_type": TensorProto.STRING}, "needs 1000000000000 strings"),
        ({"dims": [2**40, 2**40]}, "overflows 64 bits"),
        ({"dims": [2**62]}, "overflows 64 bits"),
        ({"dims": [-1]}, "negative size"),
        ({"data_type": 0}, "no element type"),
    ],
)
def test_dimensions_must_match_the_bytes(fields, message):
    with pytest.raises(ortolan.InvalidGraph, match=message):
        loaded(TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT, **fields}))


STRIPPED = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[3])
ELSEWHERE = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[3], data_location=TensorProto.EXTERNAL)


@pytest.mark.parametrize("as_node", [False, True])
@pytest.mark.parametrize("tensor", [STRIPPED, ELSEWHERE], ids=["stripped", "elsewhere"])
def test_a_bad_tensor_is_an_error_only_if_it_is_used(tensor, as_node):
    def model(source):
        branch = helper.make_graph([], "branch", [], [helper.make_empty_tensor_value_info(source)])
        nodes = [helper.make_node("If", ["c"], ["y"], then_branch=branch, else_branch=branch)]
        nodes += [helper.make_node("Constant", [], ["w"], value=tensor)] * as_node
        return model_of(nodes, ["y"], [numpy_helper.from_array(np.array(True), "c")] + [tensor] * (not as_node))

    assert_close(run_ortolan(model("c"), {}), [np.array(True)])
    with pytest.raises(ortolan.Error, match="tensor 'w'"):
        run_ortolan(model("w"), {})


def test_rank_has_a_limit():
    with pytest.raises(ortolan.NotImplemented, match="tensor 'w'.* more than 16 axes"):
        loaded(TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[1] * 17, float_data=[1]))


def test_one_error_lists_all_unknown_types():
    model = model_of([], ["w"], [TensorProto(name="w", data_type=77)])
    model.graph.input.append(helper.make_tensor_sequence_value_info("x", 78, None))
    model.graph.input.add(name="y").type.opaque_type.CopyFrom(onnx.TypeProto.Opaque(name="thing"))
    with pytest.raises(ortolan.NotImplemented, match="element type 77, element type 78, opaque"):
        run_ortolan(model, {})
