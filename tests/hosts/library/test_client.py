"""A C++ program that is linked with ONNX Runtime prints the same on Ortolan's library, under LD_LIBRARY_PATH."""

import importlib.util
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import ortolan

BUILT = Path(ortolan._native.__file__).parents[2] / "hosts/library"
CLIENT = BUILT / "ortolan_onnxruntime_client"
pytestmark = pytest.mark.skipif(
    not CLIENT.exists() and os.environ.get("CI") != "true", reason="needs ONNX Runtime's headers and library"
)

HEADER = """<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3, "com.microsoft": 1, "example": 1],
             producer_name: "tests", domain: "example", model_version: 3, doc_string: "a model">"""
MODELS = {
    "affine": """
        affine (float[batch, 2] x, float[2] bias) => (float[batch, 2] y, int64[2] shape)
        <float[2, 2] w = {1, 2, 3, 4}, float[2] bias = {10, 20}> {
            product = MatMul(x, w)
            y = Add(product, bias)
            shape = Shape(x)
        }""",
    "custom": """
        custom (float[n, 2] x) => (float[n, 2] y, int64[n, 2] integers, int64[3] zeros, string[1] text)
        <float one = {1}, int64 nine = {9}> {
            y = example.Scale<factor = 3>(x, one)
            whole = Cast<to = 7>(y)
            integers = example.Scale<factor = -2>(whole)
            zeros = example.Zeros<shape = [3]>(x)
            [describer] text = example.Describe<word = "w", numbers = [1.5, 2.0], table = int64[2] {7, 8}>(y, nine)
        }""",
    "text": "text (string[n] words) => (string[m] twice) { twice = Concat<axis = 0>(words, words) }",
    "containers": """
        containers (seq(float[1, 3]) rows, map(string, float) counts, optional(float[1]) maybe)
        => (seq(float[1, 3]) longer, seq(map(string, float)) scores, float[1, 3] vector, optional(float[1]) same) {
            vector = ai.onnx.ml.DictVectorizer<string_vocabulary = ["c", "b", "a"]>(counts)
            longer = SequenceInsert(rows, vector)
            scores = ai.onnx.ml.ZipMap<classlabels_strings = ["z", "x", "y"]>(vector)
            same = Identity(maybe)
        }""",
    "decoder": """
        decoder (float[1, 1, 8] x, float[1, 1, n, 8] keys, float[1, 1, n, 8] values, int32[1] last, int32 total)
        => (float[1, 1, 8] y, float[1, 1, m, 8] new_keys, float[1, 1, m, 8] new_values) {
            y, new_keys, new_values = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1, scale = 0.1>(
                x, x, x, keys, values, last, total)
        }""",
}


@pytest.fixture
def run(tmp_path):
    for name, text in MODELS.items():
        model = onnx.parser.parse_model(HEADER + text)
        if name == "affine":
            model.graph.doc_string = "a graph"
            onnx.helper.set_model_props(model, {"rate": "16000", "language": "en"})
        onnx.save(model, tmp_path / f"{name}.onnx")
    hollow = onnx.load(tmp_path / "affine.onnx")
    hollow.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.ones((2, 2), "f4"), "w"))
    onnx.save(hollow, tmp_path / "hollow.onnx", save_as_external_data=True, location="absent.bin", size_threshold=0)
    (tmp_path / "absent.bin").unlink()
    (tmp_path / "operators.so").symlink_to(BUILT / "libortolan_onnxruntime_operators.so")

    def run(scenario, library="ortolan", **variables):
        if library == "ortolan" and not variables:
            variables = {"LD_LIBRARY_PATH": BUILT}
        done = subprocess.run(
            [CLIENT, scenario], cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        found, *lines = map(str.strip, done.stdout.splitlines())
        assert found == library
        return lines, done.stderr

    return run


@pytest.mark.parametrize(
    "scenario",
    [
        *("allocators", "asynchronous", "binding", "building", "cache", "cancelling", "containers", "custom"),
        *("devices", "errors", "metadata", "options", "tensors", "text", "types", "unaligned", "weights"),
    ],
)
def test_same_as_onnxruntime(run, scenario):
    assert run(scenario)[0] == run(scenario, "onnxruntime")[0]


@pytest.mark.parametrize(
    ("variable", "value"), [("LD_LIBRARY_PATH", BUILT), ("LD_PRELOAD", BUILT / "libonnxruntime.so")]
)
def test_the_loader_takes_it_silently(run, variable, value):
    assert run("tensors", **{variable: value})[1] == ""


def test_the_entries_after_api_24_are_where_onnxruntime_1_32_has_them(run, tmp_path):
    ours = run("later")[0]
    profiles = [json.loads(path.read_text()) for path in tmp_path.glob("run_*.json")]
    assert [[event["name"] for event in profile].count("model_run") for profile in profiles] == [1, 1]
    assert ours[0] == "1.32.0 1"
    # Its symbols have another version than the program asks for, so only dlopen can reach it.
    (stock,) = Path(importlib.util.find_spec("onnxruntime").origin).parent.glob("capi/libonnxruntime.so.1.32.*")
    assert run("later", "onnxruntime", CLIENT_LIBRARY=stock)[0] == ours


def test_it_has_onnxruntimes_soname():
    assert "[libonnxruntime.so.1]" in subprocess.check_output(
        ["readelf", "-d", ortolan.libonnxruntime_path()], text=True
    )


def test_it_leaves_room_on_a_small_stack():
    """Once it is preloaded, each thread's stack holds its thread-local data. Node has a thread with 32 KB."""
    segments = subprocess.check_output(["readelf", "-lW", ortolan.libonnxruntime_path()], text=True)
    (size,) = (int(line.split()[5], 16) for line in segments.splitlines() if line.startswith("  TLS "))
    assert size < 1024


def test_it_exports_two_symbols():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", ortolan.libonnxruntime_path()], text=True)
    assert [name for _, kind, name in map(str.split, symbols.splitlines()) if kind != "A"] == [
        "OrtGetApiBase",
        "OrtSessionOptionsAppendExecutionProvider_CPU",
    ]


def test_every_entry_survives_zeros_and_names_itself(run):
    lines, printed = run("zeros")
    messages = {name: message for name, _, message in (line.partition(" ") for line in lines)}
    assert len(messages) > 300
    unnamed = {name for name, message in messages.items() if not message.startswith(f"{name}: ")}
    assert unnamed == {"CreateStatus", "ReleaseAvailableProviders"}
    assert messages["SessionEndProfiling"] == "SessionEndProfiling: argument 3 is null. Pass a valid pointer."
    assert "ClearBoundInputs: argument 1 is null" in printed
    assert "SyncStream_GetHandle: Ortolan's libonnxruntime lacks this function" in printed
    assert "Release" not in printed


def test_what_it_lacks_is_an_error_with_advice(run):
    lines, printed = run("refusals")
    assert [line.rpartition(" ")[2] for line in lines] == ["9", "9", "9", "2", "9", "9", "1", "9", "9", "9", "9"]
    for part in [
        "EnableOrtCustomOps: Ortolan's libonnxruntime lacks this function. It has no extensions built in",
        "SessionOptionsAppendExecutionProvider_CUDA: Ortolan's libonnxruntime lacks this function. It runs on the CPU",
        "CreateSession: Cannot save the model as 'saved.ort'",
        "AddSessionConfigEntry: Ortolan has no option 'ortolan.skip'",
        "CreateModelCompilationOptionsFromSessionOptions: Ortolan's",
        "CreateTensorAsOrtValue: tensors of int4",
        "CreateTensorAsOrtValue: tensors of uint2",
        "the function 30 places past the end",
    ]:
        assert part in printed


def test_a_model_that_is_built_with_containers(run):
    *ports, scores = run("building_containers")[0][1:]
    assert ports == [
        "input x 1[-1,2,][rows,,]",
        "input maybe optional 1[-1,2,][rows,,]",
        "output scores sequence map 8 1[][]",
    ]
    assert scores.count("[a,b,]") == 2
    assert "[9.250000,-98100.000000,]" in scores


def test_a_model_that_is_built_wrongly(run):
    lines, printed = run("misbuilding")
    assert [line.rpartition(" ")[2] for line in lines] == ["2", "succeeds", "succeeds", *"22222"]
    for part in "has no graph", "already owns", "already has this name or value", "twice", "already has a graph":
        assert part in printed


def test_the_engine_s_message_comes_through(run):
    assert "Run: Input 'x' has shape [1, 1], but the model takes [batch, 2]" in run("errors")[1]


def test_external_data_comes_from_the_folder_that_is_named(run, tmp_path):
    model = onnx.load(tmp_path / "affine.onnx")
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.ones((2, 2), "f4"), "w"))
    onnx.save(model, tmp_path / "affine.onnx", save_as_external_data=True, location="w", size_threshold=0)
    (tmp_path / "weights").mkdir()
    np.full(4, 5, "f4").tofile(tmp_path / "weights/w")
    assert run("elsewhere")[0][0].endswith("[15.000000,25.000000,]")


def test_logging(run):
    assert run("logging")[0] == [f"1 mine Ortolan {ortolan.__version__} loaded 'affine'."]


def test_profile(run, tmp_path):
    run("options")
    (path,) = tmp_path.glob("profile_*.json")
    *steps, call = json.loads(path.read_text())
    assert (call["cat"], call["name"]) == ("Session", "model_run")
    assert [step["args"]["op_name"] for step in steps] == ["MatMul", "Add"]
