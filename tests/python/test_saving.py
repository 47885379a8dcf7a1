"""`optimized_model_filepath`."""

import copy
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import ortolan
from support.models import Op, assert_close, run_onnxruntime

DATA_FILE = "session.optimized_model_external_initializers_file_name"
LEAST_BYTES = "session.optimized_model_external_initializers_min_size_in_bytes"
RANDOM = np.random.default_rng(0)
FEEDS = {"x": RANDOM.normal(size=(3, 32)).astype("f4"), "flag": np.array(True)}
TEXT = """<ir_version: 10, opset_import: ["": 21, "local": 1], producer_name: "maker", metadata_props: ["key": "value"]>
layer (float[batch, 32] x, bool flag, float[32] offset) => (float[batch, 32] y, float[32] same, string[2] words)
    <float[batch, 32] product> {
    turned = Transpose(weight)
    two = Constant<value_float = 2.0>()
    doubled = Mul(turned, two)
    product = MatMul(x, doubled)
    same = Identity(bias)
    shift = Add(offset, same)
    scale = Sqrt(two)
    chosen = If(flag) <
        then_branch = yes () => (float[batch, 32] a) { b = Mul(product, scale) a = MatMul(b, inner) },
        else_branch = no () => (float[batch, 32] a) { a = Neg(product) }>
    stored = Cast<to = 22>(levels)
    restored = DequantizeLinear(stored, two)
    sum = Sum(chosen, shift, restored)
    y = local.Squash(sum)
    stems = Constant<value_strings = ["a", "b"]>()
    words = StringConcat(stems, stems)
}
<domain: "local", opset_import: ["": 21]> Squash (x) => (y) { two = Constant<value_float = 90.0>() y = Div(x, two) }
"""


def make_layer():
    model = onnx.parser.parse_model(TEXT)
    random = np.random.default_rng(1)
    for name, shape in {"weight": (32, 32), "bias": 32, "offset": 32, "unused": 3, "inner": (32, 32)}.items():
        graph = model.graph.node[7].attribute[0].g if name == "inner" else model.graph
        graph.initializer.append(numpy_helper.from_array(random.normal(size=shape).astype("f4"), name))
    model.graph.initializer.append(numpy_helper.from_array(random.integers(-8, 8, 32).astype("f4"), "levels"))
    return model


def save(model, path, entries=None, **fields):
    options = ortolan.SessionOptions()
    options.optimized_model_filepath = path
    for name, value in fields.items():
        setattr(options, name, value)
    for entry in (entries or {}).items():
        options.add_session_config_entry(*entry)
    return ortolan.InferenceSession(model, options)


def assert_equivalent(path):
    onnx.checker.check_model(path, full_check=True)
    expected = run_onnxruntime(make_layer(), FEEDS)
    assert_close(run_onnxruntime(onnx.load(path), FEEDS), expected, atol=1e-5)
    assert_close(ortolan.InferenceSession(path).run(None, FEEDS), expected, atol=1e-5)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_constants_are_folded_and_the_rest_is_kept():
    original = make_layer()
    save(original, "saved.onnx")
    assert_equivalent("saved.onnx")
    saved = onnx.load("saved.onnx")
    assert [node.op_type for node in saved.graph.node] == ["MatMul", "Add", "If", "DequantizeLinear", "Sum", "Squash"]
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in saved.graph.initializer}
    assert sorted(weights) == ["doubled", "offset", "same", "scale", "stored", "two", "words"]
    assert weights["stored"].dtype == ml_dtypes.int4
    for model in saved, original:
        model.graph.ClearField("node")
        model.graph.ClearField("initializer")
    assert saved == original


def test_without_optimisation_nothing_changes(tmp_path):
    save(make_layer(), tmp_path / "saved.onnx", graph_optimization_level=ortolan.GraphOptimizationLevel.ORT_DISABLE_ALL)
    assert (tmp_path / "saved.onnx").read_bytes() == make_layer().SerializeToString()


def test_random_numbers_and_custom_operators_are_not_folded():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g () => (float[1] y) <float[1] c = {1}> {
        noise = RandomNormalLike(c) own = Neg(c) y = Add(noise, own) }""")
    options = ortolan.SessionOptions()
    options.optimized_model_filepath = "saved.onnx"
    options.add_custom_operator("", "Neg", np.abs)
    ortolan.InferenceSession(model, options)
    assert onnx.load("saved.onnx") == model


@pytest.mark.parametrize("level", [0, 99])
@pytest.mark.parametrize("entries", [{}, {DATA_FILE: "weights/all.bin"}])
def test_the_saved_model_needs_none_of_the_old_files(entries, level):
    os.mkdir("old")
    onnx.save(make_layer(), "old/model.onnx", save_as_external_data=True, location="old.bin", size_threshold=0)
    save("old/model.onnx", "saved.onnx", entries, graph_optimization_level=level)
    os.remove("old/old.bin")
    assert sorted(os.listdir()) == ["old", "saved.onnx", *["weights"] * len(entries)]
    assert_equivalent("saved.onnx")


@pytest.mark.parametrize(
    ("least", "outside"), [("1024", ["doubled"]), ("128", ["offset", "doubled", "same"]), ("9999", [])]
)
def test_large_initializers_go_to_the_data_file(least, outside):
    save(make_layer(), "saved.onnx", {DATA_FILE: "saved.data", LEAST_BYTES: least})
    saved = onnx.load("saved.onnx", load_external_data=False)
    assert [tensor.name for tensor in saved.graph.initializer if tensor.external_data] == outside
    assert os.path.exists("saved.data") == bool(outside)
    assert_equivalent("saved.onnx")


def test_a_model_may_replace_its_own_files():
    onnx.save(make_layer(), "model.onnx", save_as_external_data=True, location="model.data")
    session = save("model.onnx", "model.onnx", {DATA_FILE: "model.data"})
    assert_equivalent("model.onnx")
    assert_close(session.run(None, FEEDS), run_onnxruntime(make_layer(), FEEDS), atol=1e-5)


def test_a_copy_of_the_session_writes_nothing():
    session = save(make_layer(), "saved.onnx")
    os.remove("saved.onnx")
    assert copy.copy(session).get_session_options().optimized_model_filepath == "saved.onnx"
    assert os.listdir() == []


@pytest.mark.linux
@pytest.mark.parametrize(
    ("path", "entries", "message"),
    [
        ("saved.ort", {}, "does not write the .ort format"),
        ("saved.onnx", {"session.save_model_format": "ORT"}, "does not write the .ort format"),
        ("pipe", {}, "is no ordinary file"),
        (".", {}, "is no ordinary file"),
        ("pipe/saved.onnx", {}, "cannot write 'pipe/saved.onnx'"),
        ("inner/saved.onnx", {DATA_FILE: "../saved.data"}, "Name another file"),
        ("saved.onnx", {DATA_FILE: "./saved.onnx"}, "Name another file"),
        ("saved.onnx", {LEAST_BYTES: "-1"}, "Give a number of bytes"),
    ],
)
def test_destinations_that_are_refused(path, entries, message):
    os.mkfifo("pipe")
    with pytest.raises(ortolan.Error, match=f"Cannot save the model as '{path}': .*{message}"):
        save(make_layer(), path, entries)
    assert os.listdir() == ["pipe"]


def test_an_ort_file_is_not_saved_again():
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = "model.ort"
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    onnxruntime.InferenceSession(Op("Neg", opset=21).model(FEEDS["x"])[0].SerializeToString(), options)
    with pytest.raises(ortolan.NotImplemented, match=r"it is a \.ort file"):
        save("model.ort", "saved.onnx")


@pytest.mark.needs("onnxruntime")
def test_preprocessing_lets_onnxruntimes_quantizer_find_a_weight():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]> g (float[n, 32] x) => (float[n, 8] y) {
        turned = Transpose(weight) y = MatMul(x, turned) }""")
    weight = RANDOM.normal(size=(8, 32)).astype("f4")
    model.graph.initializer.append(numpy_helper.from_array(weight, "weight"))
    onnx.save(model, "model.onnx")
    program = """import ortolan; ortolan.install()
from onnxruntime.quantization import quant_pre_process, quantize_dynamic
quant_pre_process("model.onnx", "prepared.onnx", skip_symbolic_shape=True)
quantize_dynamic("prepared.onnx", "int8.onnx")"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert "MatMulInteger" in [node.op_type for node in onnx.load("int8.onnx").graph.node]
    (y,) = ortolan.InferenceSession("int8.onnx").run(None, {"x": FEEDS["x"]})
    assert_close(y, FEEDS["x"] @ weight.T, atol=0.3)
