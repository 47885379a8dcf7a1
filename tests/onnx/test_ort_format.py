""".ort files, as ONNX Runtime writes them and as nothing should."""

import flatbuffers
import numpy as np
import pytest
from onnx import helper, numpy_helper

import ortolan
from support.models import assert_close, open_session
from support.protos import parse

X = np.arange(6, dtype="f4").reshape(2, 3)
MODELS = {
    "layer": (
        f"""g (float[n, 3] x, float[100] b = {{{", ".join("1" * 100)}}}) => (float[n, 100] y)
              <float[3, 100] w = {{{", ".join(map(str, range(300)))}}}> {{
            t = Gemm<alpha = 0.5>(x, w, b)
            y = Relu(t)
        }}""",
        {"x": X},
    ),
    "bodies": (
        """g (int64 n, float[2, 3] x) => (float[2, 3] y) <float k = {2}> {
            y = Loop(n, "", x) <body = b (int64 i, bool c, float[2, 3] s) => (bool d, float[2, 3] t) {
                d = Identity(c)
                t = If(c) <then_branch = p () => (float[2, 3] u) { u = Mul(s, k) },
                           else_branch = q () => (float[2, 3] v) { v = Neg(x) }>
            }>
        }""",
        {"n": np.array(3), "x": X},
    ),
    "attributes": (
        """g (float[2, 3] x, int64[2] s) => (float[3, 2] y, int32[?, ?] z, float[2, 3] e) <float top = {3}> {
            t = Transpose<perm = [1, 0]>(x)
            y = Clip(t, "", top)
            z = ConstantOfShape<value = int32[1] {7}>(s)
            e = Einsum<equation = "ij,ij->ij">(x, x)
        }""",
        {"x": X, "s": np.int64([1, 2])},
    ),
    "containers": (
        """g (seq(float[2, 3]) s, int64[1] i) => (seq(map(string, float)) y, string[1] word)
              <string[2] words = {"a", "zażółć"}> {
            x = ConcatFromSequence<axis = 0>(s)
            t = ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>(x)
            y = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b", ""]>(t)
            word = Gather(words, i)
        }""",
        {"s": [X], "i": np.int64([1])},
    ),
}


def convert(model, folder, level="ORT_ENABLE_EXTENDED"):
    """The path of the .ort file, and ONNX Runtime's session on it."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.optimized_model_filepath = path = str(folder / "m.ort")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    options.optimized_model_filepath = ""
    return folder / "m.ort", onnxruntime.InferenceSession(path, options)


def ports_of(session):
    ports = session.get_inputs() + session.get_overridable_initializers() + session.get_outputs()
    return [(port.name, port.type, port.shape) for port in ports]


@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_EXTENDED"])
@pytest.mark.parametrize("name", MODELS)
def test_converted_models_load_by_path_and_from_bytes(tmp_path, name, level):
    text, feeds = MODELS[name]
    path, oracle = convert(parse(text), tmp_path, level)
    options = ortolan.SessionOptions()
    options.add_session_config_entry("session.load_model_format", "ORT")
    for source, settings in [(path, None), (path.read_bytes(), None), (path.read_bytes(), options)]:
        session = ortolan.InferenceSession(source, settings)
        assert ports_of(session) == ports_of(oracle)
        np.testing.assert_equal(session.run(None, feeds), oracle.run(None, feeds))


def test_sparse_initializers_and_metadata(tmp_path):
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { y = Add(x, w) }")
    values, indices = numpy_helper.from_array(np.float32([5]), "w"), numpy_helper.from_array(np.int64([1]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [3]))
    model.producer_name, model.domain, model.doc_string, model.graph.doc_string, model.model_version = *"pdtg", 7
    helper.set_model_props(model, {"key": "value"})
    session = ortolan.InferenceSession(convert(model, tmp_path)[0].read_bytes())
    assert_close(session.run(None, {"x": X}), [X + np.float32([0, 5, 0])])
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.domain, meta.description, meta.graph_description, meta.version) == (*"pdtg", 7)
    assert meta.custom_metadata_map == {"key": "value"}


def test_an_onnx_model_may_have_the_identifier_by_chance():
    model = parse("g (float[2, 3] x) => (x) {}")
    model.producer_name = "ORTModule"
    assert model.SerializeToString()[4:8] == b"ORTM"
    assert_close(open_session(model).run(None, {"x": X}), [X])


def test_a_cut_or_damaged_file_gives_a_model_or_an_error(tmp_path):
    whole = convert(parse(MODELS["bodies"][0]), tmp_path)[0].read_bytes()
    for length in range(1, len(whole) - 4, 7):
        with pytest.raises(ortolan.InvalidProtobuf, match="truncated"):
            ortolan.InferenceSession(whole[:length])
    options, refused = ortolan.SessionOptions(), 0
    options.log_severity_level = 3
    for offset in range(len(whole)):
        try:
            flipped = whole[offset] ^ (4, 0x80, 1)[offset % 3]
            ortolan.InferenceSession(whole[:offset] + bytes([flipped]) + whole[offset + 1 :], options)
        except ortolan.Error as error:
            assert not isinstance(error, ortolan.Fail)
            refused += 1
    assert refused > len(whole) / 10


def nested_file(depth, width, version="6"):
    """Each graph lists one node `width` times, whose body is the graph before."""
    builder = flatbuffers.Builder()

    def table(offsets, integers=()):
        builder.StartObject(12)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, value in integers:
            builder.PrependInt32Slot(slot, value, 0)
        return builder.EndObject()

    def repeated(offset, count):
        builder.StartVector(4, count, 4)
        for _ in range(count):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    graph = table({})
    for _ in range(depth):
        attribute = table({7: graph}, [(2, 5)])
        graph = table({2: repeated(table({10: repeated(attribute, 1)}), width)})
    builder.Finish(table({0: builder.CreateString(version), 1: table({7: graph})}), b"ORTM")
    return bytes(builder.Output())


@pytest.mark.parametrize(
    ("shape", "message"),
    [((200, 1), "nested more than 64 deep"), ((40, 10), "more than 16 times its size"), ((0, 0, "7"), "version '7'")],
)
def test_limits(shape, message):
    with pytest.raises(ortolan.NotImplemented, match=message):
        ortolan.InferenceSession(nested_file(*shape))
