"""The command line."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import pytest

import ortolan
from ortolan._cli import main, verify

HEADER = '<ir_version: 10, opset_import: ["": 21, "acme": 1]>'
MODELS = {
    "gate": """gate (float[batch, 2] x, int64[count] at) => (float[?, 2] y, float[batch, 2] gated) {
        [squash] s = Sigmoid(x)
        [scale] gated = Mul(s, x)
        [pick] y = Gather(x, at)
    }""",
    "words": "words (string[n] text) => (string[n] file) { file = StringConcat(text, text) }",
    "alien": "alien (float[1] x) => (float[1] y) { y = acme.Warp(x) }",
    "calm": "calm (float[64] x) => (float[64] y) { y = Sin(x) }",
    "calm16": "calm16 (float16[64] angle) => (float16[64] sine) { sine = Sin(angle) }",
    "twin": """twin (float[batch, 2] x) => (float[batch, 2] gated, float[batch, 2] same) {
        s = Sigmoid(x)
        gated = Mul(s, x)
        same = Identity(x)
    }""",
    "halved": """halved (float[64] x, float[1] scale) => (float[?] y) { y = Resize(x, , scale) }""",
    "chaotic": "chaotic (float[64] x) => (float[64] y) { k = Constant<value_float=1e9>() a = Mul(x, k) y = Sin(a) }",
    "skip": """skip (float[batch, 1, h, w] x) => (float[batch, 2, h, w] y) {
        half = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
        twice = Constant<value_floats = [1.0, 1.0, 2.0, 2.0]>()
        back = Resize(half, , twice)
        y = Concat<axis = 1>(x, back)
    }""",
    "odd": "odd (float[n] x) => (float[7] y) { to = Constant<value_ints = [7]>() y = Reshape(x, to) }",
    "lot": "lot (float[64] x) => (bool[64] y) { noise = RandomNormalLike(x) y = Less(x, noise) }",
    "noisy": """noisy (float[64] x) => (float[64] y) {
        a = Neg(x)
        b = Abs(a)
        [dice] noise = RandomUniformLike(b)
        c = Exp(b)
        d = Mul(c, noise)
        e = Relu(d)
        y = Add(e, a)
    }""",
}
FEEDS = {"x": np.array([[1, 2], [3, 4]], "f4"), "at": np.array([1])}

ONNX_RUNTIME = pytest.param("onnxruntime", marks=pytest.mark.needs("onnxruntime"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in MODELS.items():
        onnx.save(onnx.parser.parse_model(HEADER + text), f"{name}.onnx")
    np.savez("feeds.npz", **FEEDS)
    np.save("x.npy", FEEDS["x"])
    np.save("scale.npy", np.array([0.5], "f4"))
    onnx.save_tensor(onnx.numpy_helper.from_array(FEEDS["at"], "at"), "input_1.pb")
    return tmp_path


@pytest.fixture
def product():
    """Saves a model of one product that is large enough for a lower precision."""
    weight = np.random.default_rng(0).standard_normal((256, 256), "f4")
    text = "product (float[8, 256] x) => (float[8, 256] y) { [project] y = MatMul(x, weight) }"
    model = onnx.parser.parse_model(HEADER + text)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "weight"))
    onnx.save(model, "product.onnx")


@pytest.fixture
def report(capsys):
    def run(line, status=0):
        assert main([*line.split(), "--json"]) == status
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return run


def test_inspect(report):
    found = report("inspect gate.onnx")
    assert found["inputs"][0] == {"name": "x", "type": "tensor(float)", "shape": ["batch", 2]}
    assert found["operators"] == {"Sigmoid": 1, "Mul": 1, "Gather": 1}
    assert (sum(found["steps"].values()), [row["nodes_in_each"] for row in found["fused"]]) == (2, [2])
    assert report("inspect alien.onnx", 3)["unsupported"] == [{"operator": "Warp", "domain": "acme", "opset": 1}]


def test_inspect_shows_a_model_that_cannot_load_and_names_the_plugin(capsys):
    assert main(["inspect", "alien.onnx"]) == 3
    assert re.search(
        r"inputs\s+x .*outputs\s+y .*1 nodes in the model\s+1 +Warp.*plugin_path", capsys.readouterr().out, re.S
    )
    assert "add_provider_for_devices" in ortolan.plugin_path.__doc__


def test_bench_with_several_callers(report):
    found = report("bench calm.onnx --callers 3 --runs 30")
    assert found["callers"] == 3 and 30 <= found["engines"]["ortolan"]["runs"] <= 32
    assert found["engines"]["ortolan"]["calls_per_second"] > 0


def test_made_up_sizes_satisfy_the_model(report):
    assert "[1, 1, 64, 64]" in report("bench skip.onnx --runs 1")["inputs"]["x"]
    assert "--shape x=" in report("bench odd.onnx", 2)["error"]


def test_verify_counts_the_elements_that_must_be_equal(capsys):
    assert main(["verify", "lot.onnx"]) == 1
    text = capsys.readouterr().out
    assert re.search(r"y +differs in \d+ of 64 elements", text) and "inf" not in text


def test_inspect_is_not_misled_by_names(report):
    model = onnx.load("gate.onnx")
    model.graph.node[0].name = "a, b\n%9 = Fake(c)"
    onnx.save(model, "odd.onnx")
    odd, plain = report("inspect odd.onnx"), report("inspect gate.onnx")
    assert [odd[key] for key in ("operators", "steps", "fused")] == [
        plain[key] for key in ("operators", "steps", "fused")
    ]

    model.graph.node[0].name = "Warp (acme opset 1)"
    model.graph.node[0].input.append("x")
    onnx.save(model, "odd.onnx")
    assert report("inspect odd.onnx", 3).keys() == {"error"}


@pytest.mark.needs("huggingface_hub")
def test_a_model_from_the_hub(report):
    found = report("inspect hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx")
    assert found["outputs"][0]["name"] == "last_hidden_state"
    assert 0.99 * found["file_bytes"] < found["weights"]["bytes"] < found["file_bytes"]
    assert found["weights"]["elements"] == pytest.approx(22.6e6, rel=0.01)


@pytest.mark.parametrize("inputs", ["-i feeds.npz", "-i x.npy -i input_1.pb", "-i at=input_1.pb -i x=x.npy"])
def test_run_reads_arrays(report, inputs):
    assert report(f"run gate.onnx {inputs} --only y")["outputs"] == {"y": {"type": "float[1, 2]", "first": [3, 4]}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_run_reads_json_and_writes_files(report, folder, encoding):
    (folder / "in.json").write_text('{"text": ["ż"]}\r\n', encoding)
    for name in ("out.json", "out.npz", "out.npy"):
        report(f"run words.onnx -i in.json -o {name}")
    assert json.loads((folder / "out.json").read_text()) == {"file": ["żż"]}
    assert np.load("out.npz")["file"].tolist() == np.load("out.npy").tolist() == ["żż"]


def test_json_stays_strict(report, folder):
    (folder / "in.json").write_text('{"x": [[NaN, -Infinity]], "at": [0]}')
    assert report("run gate.onnx -i in.json")["outputs"]["y"]["first"] == ["NaN", "-Infinity"]


@pytest.mark.needs("onnxruntime")
def test_bench_against_onnxruntime(report):
    found = report("bench gate.onnx --dim batch=8 --runs 3 --against onnxruntime")
    assert found["inputs"] == {"x": "float[8, 2] (made up)", "at": "int64[1] (made up)"}
    ours, theirs = found["engines"].values()
    assert (ours["runs"], theirs["runs"]) == (3, 3)
    assert found["speedup"] == theirs["latency_ms"]["p50"] / ours["latency_ms"]["p50"]


@pytest.mark.needs("onnxruntime")
def test_bench_compares_the_levels_of_precision(report, product):
    found = report("bench product.onnx --runs 3 --precision all --against onnxruntime")["engines"]
    assert list(found) == ["highest", "high", "medium", "onnxruntime"]
    highest, high, medium, peer = found.values()
    assert highest["error"] == 0 and high["error"] < 1e-3 < medium["error"] < 0.05 and peer["error"] < 1e-5
    assert medium["speed"] == highest["latency_ms"]["p50"] / medium["latency_ms"]["p50"]


def test_profile(report, folder):
    found = report("profile gate.onnx -i x.npy --shape at=5 --trace trace.json")
    assert found["inputs"] == {"x": "float[2, 2]", "at": "int64[5] (made up)"}
    assert sum(step["share"] for step in found["steps"]) == pytest.approx(1)
    assert "pick" in {event["name"] for event in json.loads((folder / "trace.json").read_text())}


@pytest.mark.parametrize("against", ["unoptimized", ONNX_RUNTIME])
def test_verify(report, against):
    assert report(f"verify gate.onnx -i feeds.npz --against {against}")["agree"]
    assert report(f"verify noisy.onnx --against {against}", 1)["first_difference"]["node"] == "dice"


@pytest.mark.parametrize("against", ["unoptimized", ONNX_RUNTIME, "product.onnx"])
def test_verify_judges_a_level_by_its_bound(report, product, monkeypatch, against):
    high = report(f"verify product.onnx --precision high --against {against}")
    monkeypatch.setenv("ORTOLAN_PRECISION", "medium")
    medium = report(f"verify product.onnx --against {against}")
    assert (high["norm"], high["tolerance"], medium["tolerance"]) == ("l2", 1e-3, 0.05)
    assert medium["errors"]["y"] > 1e-3
    strict = report(f"verify product.onnx --tolerance 1e-3 --against {against}", 1)
    assert strict.get("first_difference", {}).get("node") == (None if against == "product.onnx" else "project")


def test_verify_pairs_two_models_by_name_and_then_by_place(report):
    errors = report("verify gate.onnx -i x.npy --shape at=2 --against twin.onnx", 1)["errors"]
    x = FEEDS["x"]
    assert errors == pytest.approx({"gated": 0, "y": np.linalg.norm(x[[1, 1]] - x) / np.linalg.norm(x)}, abs=1e-6)
    assert 1e-5 < report("verify calm.onnx --against calm16.onnx --tolerance 1e-3")["errors"]["y"] < 1e-3


@pytest.mark.parametrize(("model", "is_sensitive"), [("chaotic", True), ("calm", False)])
def test_verify_tells_a_sensitive_model_from_a_wrong_result(model, is_sensitive, monkeypatch, capsys):
    reference = verify._reference
    monkeypatch.setattr(verify, "_reference", lambda *arguments: [y + np.float32(1) for y in reference(*arguments)])
    assert main(["verify", f"{model}.onnx"]) == 1
    assert ("the reference itself moves" in capsys.readouterr().out) == is_sensitive


def test_verify_does_not_excuse_a_difference_by_a_change_of_shape(monkeypatch, capsys):
    monkeypatch.setattr(verify, "_nudged", lambda feeds: feeds | {"scale": np.array([0.4], "f4")})
    reference = verify._reference
    monkeypatch.setattr(verify, "_reference", lambda *arguments: [y + np.float32(1) for y in reference(*arguments)])
    assert main(["verify", "halved.onnx", "-i", "scale.npy"]) == 1
    assert "the reference itself moves" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("inspect gate.onnx --plan", "from 2 nodes"),
        ("inspect alien.onnx", "Warp (acme opset 1)"),
        ("run gate.onnx -i feeds.npz", "y: float[1, 2]\n  3.0, 4.0"),
        ("bench gate.onnx --dim batch=2 --seconds 0", "p99 ms"),
        ("bench calm.onnx --seconds 0 --precision all", "Errors on made-up inputs say little"),
        ("profile gate.onnx --dim batch=2", "in all"),
        ("verify calm.onnx --against calm16.onnx", "differ from calm16.onnx by more than 0.0001"),
        ("verify noisy.onnx", "The first node that differs is RandomUniformLike 'dice'"),
    ],
)
def test_text(capsys, line, text):
    main(line.split())
    assert text in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "contents", "status", "message"),
    [
        ("inspect absent.onnx", "", 3, "absent.onnx"),
        ("inspect in.json", "{}", 3, "in.json"),
        ("inspect hf://owner/model.onnx", "", 2, "hf://OWNER/REPOSITORY/FILE"),
        ("run gate.onnx", "", 2, "'x' is missing"),
        ("run gate.onnx -i absent.npy", "", 2, "cannot read 'absent.npy'"),
        ("run gate.onnx -i y=x.npy", "", 2, "no input's name"),
        ("run gate.onnx -i x.npy -i feeds.npz", "", 2, "a second time"),
        ("run gate.onnx -i in.json", "[1]", 2, "which input"),
        ("run gate.onnx -i in.json", '{"x": [1,]}', 2, "line 1 column"),
        ("run gate.onnx -i in.json", '{"x": [1, ]}', 2, "no comma after the last item"),
        ("run gate.onnx -i in.json", '// rows\n{"x": [1]}', 2, "no comments"),
        ("run gate.onnx -i in.json", "\n", 2, "is empty"),
        ("run gate.onnx -i in.json", '{"x": [[null, 2]]}', 2, "takes NaN"),
        ("run gate.onnx -i in.json", '{"x": 1, "x": 2}', 2, "'x' twice"),
        ("run gate.onnx -i in.json", '{"X": 1}', 2, "gives 'X'"),
        ("run gate.onnx -i x.npy -i at=in.json", "[0.5]", 2, "0.5"),
        ("run gate.onnx -i in.json", '{"x": [[1, "N/A"]]}', 2, "holds 'N/A' at [0, 1]"),
        ("run gate.onnx -i in.json", '{"x": [[null, 2]]}', 2, "holds None at [0, 0]"),
        ("run gate.onnx -i feeds.npz -o out.npy", "", 2, "holds one array"),
        ("run gate.onnx -i feeds.npz -o absent/out.npz", "", 2, "out.npz"),
        ("bench gate.onnx --dim size=2", "", 2, "['batch', 'count']"),
        ("bench gate.onnx --dim batch=-1", "", 2, "batch=-1"),
        ("bench gate.onnx --dim batch=0", "", 2, "Gather 'pick'"),
        ("run gate.onnx -i feeds.npz --precision all", "", 2, "Give highest, high or medium"),
        ("verify gate.onnx --precision low", "", 2, "Give highest, high or medium"),
        ("verify calm.onnx --against onnxrt", "", 2, "Give unoptimized, onnxruntime, or a model's path"),
        ("verify calm.onnx --against gate.onnx", "", 2, "the inputs ['at'] of one model have no counterparts"),
        ("verify calm.onnx --against words.onnx", "", 4, "the reference (words.onnx) cannot run this"),
        ("verify gate.onnx --tolerance nan", "", 2, "not a number of 0 or more"),
    ],
)
def test_failures(report, folder, line, contents, status, message):
    (folder / "in.json").write_text(contents)
    assert message in report(line, status)["error"]


@pytest.mark.linux
def test_progress_shows_on_a_terminal_only():
    command = [sys.executable, "-m", "ortolan", "inspect", "gate.onnx"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    screen, terminal = os.openpty()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    assert b"loading the model" in os.read(screen, 1000)
    os.close(terminal)
    os.close(screen)
