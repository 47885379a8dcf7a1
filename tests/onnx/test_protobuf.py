"""What protobuf allows, but its usual writers never write. onnx's own parser says what the bytes mean."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import ortolan
from support.models import assert_close, open_session
from support.protos import field, parse, varint

MODEL = parse("""
    g (bool c, float[2, n] x, seq(float[2]) s, map(int64, float) m) => (float[2, n] y, e, t) <float[1] w = {3}> {
        y = If(c) <then_branch = a () => (v) { k = Constant<value = float[2, 1] {1, 2}>()  v = Mul(x, k) },
                   else_branch = b () => (x) {}>
        e = Add(w, sparse)
        o = Optional<type = float[2]>()
        t = OptionalHasElement(o)
    }""")
MODEL.graph.sparse_initializer.append(
    onnx.helper.make_sparse_tensor(
        onnx.numpy_helper.from_array(np.float32([5]), "sparse"), onnx.numpy_helper.from_array(np.int64([1])), [3]
    )
)
FEEDS = {"c": np.array(True), "x": np.ones((2, 3), "f4"), "s": [], "m": {1: 2.0}}
OPSET = field(8, field(2, 21))


def pieces_of(message, between):
    """The fields of `message` one by one, where each message in a singular field is again in pieces."""
    for descriptor, value in message.ListFields():
        is_single = hasattr(value, "ListFields")
        if descriptor.message_type is None:
            yield type(message)(**{descriptor.name: value}).SerializeToString() + between
        elif is_single:
            yield from (field(descriptor.number, piece) for piece in [*pieces_of(value, between), b""])
        else:
            yield from (field(descriptor.number, b"".join(pieces_of(item, between))) for item in value)


def group(number, contents=b""):
    return varint(number << 3 | 3) + contents + varint(number << 3 | 4)


def ports_of(session):
    return [(port.name, port.type, port.shape) for port in session.get_inputs() + session.get_outputs()]


@pytest.mark.parametrize("between", [b"", group(99, field(1, 7) + group(2, field(7, b"\xff")))], ids=["", "groups"])
def test_pieces_merge_and_unknown_groups_are_skipped(between):
    scattered = b"".join(pieces_of(MODEL, between))
    gathered = onnx.ModelProto.FromString(scattered)
    gathered.DiscardUnknownFields()
    assert gathered == MODEL
    session, whole = ortolan.InferenceSession(scattered), open_session(MODEL)
    assert ports_of(session) == ports_of(whole)
    assert_close(session.run(None, FEEDS), whole.run(None, FEEDS))


def test_the_last_member_of_a_oneof_counts():
    dims = field(1, field(1, 5) + field(2, b"n")) + field(1, field(2, b"m") + field(1, 3))
    discarded = field(1, field(2, field(1, field(1, 9)))) + field(4, b"")
    port = field(1, b"x") + field(2, discarded + field(1, field(1, TensorProto.FLOAT) + field(2, dims)))
    session = ortolan.InferenceSession(field(7, field(11, port) + field(12, port)) + OPSET)
    assert ports_of(session)[0] == ("x", "tensor(float)", ["n", 3])


def test_an_attribute_is_read_from_the_field_that_its_type_names():
    model = parse("g () => (y) { y = Constant<value = float {2}>() }")
    model.graph.node[0].attribute[0].g.name = "unused"
    assert_close(open_session(model).run(None, {}), [np.float32(2)])


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        (group(99)[:2], "truncated"),
        (group(99)[:2] + group(98)[2:], "group 99 ends as group 98"),
        (group(99)[2:], "wire type 4"),
        (group(99)[:2] * 100_000, "nested more than 64 deep"),
        (group(7), "field 7 has wire type 3"),
    ],
    ids=["open", "mismatched", "only closed", "deep", "known"],
)
def test_bad_groups(tail, message):
    with pytest.raises(ortolan.InvalidProtobuf, match=message):
        ortolan.InferenceSession(MODEL.SerializeToString() + tail)
