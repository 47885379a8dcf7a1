"""hf:// models, from a small server that answers as the Hub does."""

import hashlib
import http.server
import json
import os
import subprocess
import sys
import threading
from urllib.parse import unquote

import numpy as np
import onnx
import pytest
from onnx import external_data_helper, numpy_helper

from ortolan._hub import HubFile

pytestmark = pytest.mark.needs("huggingface_hub")

TEXT = """<ir_version: 10, opset_import: ["": 21]> sum () => (float[2] y) {
    c = Constant<value = float[2] {0, 0}>()
    flag = Constant<value = bool {1}>()
    d = If(flag) <then_branch = yes () => (float[2] e) { e = Identity(inner) },
                  else_branch = no () => (float[2] e) { e = Neg(a) }>
    y = Sum(a, b, c, d)
}"""
LOCATIONS = ["model.onnx_data", "model.onnx_data_1", "./constant.bin", "bodies/inner"]


def repository(value, locations=LOCATIONS):
    """The files of a model that adds four tensors of this value, each from a file of its own."""
    model = onnx.parser.parse_model(TEXT)
    graph, body = model.graph, model.graph.node[2].attribute[0].g
    tensors = graph.initializer.add(), graph.initializer.add(), graph.node[0].attribute[0].t, body.initializer.add()
    files = {"onnx/model.onnx.data": b"another model's"}
    for tensor, name, location in zip(tensors, ["a", "b", "c", "inner"], locations, strict=True):
        tensor.CopyFrom(numpy_helper.from_array(np.full(2, value, "f4"), name))
        files[os.path.normpath(f"onnx/{location}")] = tensor.raw_data
        external_data_helper.set_external_data(tensor, location)
        tensor.ClearField("raw_data")
    return files | {"onnx/model.onnx": model.SerializeToString()}


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        revision, _, name = map(unquote, self.path.removeprefix("/acme/sum/resolve/").partition("/"))
        self.server.asked.add(name)
        commits = {hashlib.sha1(ref.encode()).hexdigest(): files for ref, files in self.server.refs.items()}
        commit = revision if revision in commits else hashlib.sha1(revision.encode()).hexdigest()
        contents = commits.get(commit, {}).get(name)
        self.send_response(404 if contents is None else 200)
        if contents is None:
            self.send_header("X-Error-Code", "EntryNotFound" if commit in commits else "RevisionNotFound")
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", f'"{hashlib.sha256(contents or b"").hexdigest()}"')
        self.send_header("Content-Length", str(len(contents or b"")))
        self.end_headers()
        return contents or b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.refs, server.asked = {"main": repository(1), "refs/pr/1": repository(2)}, set()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path), "NO_PROXY": "*"}
        settings |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1", "no_proxy": "*"}
        others = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}

        def run(name, **more):
            command = [sys.executable, "-m", "ortolan", "run", f"hf://acme/{name}", "--json"]
            done = subprocess.run(command, env=others | settings | more, capture_output=True, text=True, check=False)
            return done.returncode, json.loads(done.stdout)

        server.run = run
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_the_files_that_the_model_names_come_from_its_revision(hub):
    for name, total in ("sum", 4), ("sum@refs/pr/1", 8):
        status, report = hub.run(f"{name}/onnx/model.onnx")
        assert (status, report["outputs"]["y"]["first"]) == (0, [total, total])
    assert {name for name in hub.asked if name.startswith("onnx/")} == hub.refs["main"].keys() - {
        "onnx/model.onnx.data"
    }
    assert hub.run("sum@refs/pr/1/onnx/model.onnx", HF_HUB_OFFLINE="1")[1]["outputs"]["y"]["first"] == [8, 8]


def test_a_missing_file_is_named(hub):
    del hub.refs["main"]["onnx/model.onnx_data_1"]
    status, report = hub.run("sum/onnx/model.onnx")
    assert status == 3
    assert "model.onnx_data_1" in report["error"]


def test_data_outside_the_models_folder_is_not_fetched(hub):
    hub.refs["main"] = repository(1, ["../other.bin", *LOCATIONS[1:]])
    status, report = hub.run("sum/onnx/model.onnx")
    assert (status, "other.bin" in hub.asked) == (3, False)
    assert "outside the model's folder" in report["error"]


def test_a_file_that_is_no_model(hub):
    status, report = hub.run("sum/onnx/model.onnx.data")
    assert status == 3
    assert "not an ONNX model" in report["error"]


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("a/b/onnx/m@2.onnx", ("a/b", None, "onnx/m@2.onnx")),
        ("a/b@v1.0/m.onnx", ("a/b", "v1.0", "m.onnx")),
        ("a/b@refs/pr/12/onnx/m.onnx", ("a/b", "refs/pr/12", "onnx/m.onnx")),
        ("a/b@refs%2Fpr%2F1/m.onnx", ("a/b", "refs/pr/1", "m.onnx")),
        ("a/b@refs/pr/1", None),
        ("a/m.onnx", None),
        ("a//m.onnx", None),
    ],
)
def test_names(name, parts):
    assert HubFile.named(f"hf://{name}") == parts
