"""Each row of the table of options, through each front end."""

import multiprocessing
import pickle
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
import onnx
import pytest

import ortolan
from ortolan._options import OPTIONS
from support.docs import ROOT
from support.front_ends import FRONT_ENDS, libonnxruntime, outcome, plugin, plugin_entry
from support.graphs import Graph
from support.transformers import additive_mask, encoder_layer

MANY_THREADS = multiprocessing.cpu_count() + 8


class Outcome(NamedTuple):
    y: np.ndarray | None
    error: str
    new_threads: int


class Probe(NamedTuple):
    """A value for an option, and a model on which it shows."""

    text: str
    graph: Graph
    y: object
    shows: Callable[[Outcome], bool]


def save(g, y, folder):
    folder.mkdir(exist_ok=True)
    model = g.model(g.Identity(y))
    model.graph.node[-1].output[0] = model.graph.output[0].name = "y"
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights")
    return str(folder / "model.onnx")


def product(rows, weight=1):
    g = Graph()
    return g, g.input(np.ones((rows, 128), "f4")) @ (weight * np.eye(128, dtype="f4"))


def probe_threads(folder):
    return Probe(str(MANY_THREADS), *product(20_000), lambda got: got.new_threads >= 8)


def probe_optimize(folder):
    g = Graph()
    # Node by node, the sum is rounded to float16.
    x = g.Cast(g.input(np.float32([0.5])), to=onnx.TensorProto.FLOAT16)
    y = g.Cast(x + np.float16(2048) - np.float16(2048), to=onnx.TensorProto.FLOAT)
    return Probe("0", g, y, lambda got: got.y[0] == 0)


def probe_precision(folder):
    g, random = Graph(), np.random.default_rng(0)
    x, weight = (random.standard_normal((rows, 256), "f4") for rows in (8, 256))

    def is_rounded(got):
        return 1e-5 < np.linalg.norm(got.y - x @ weight) / np.linalg.norm(x @ weight) < 0.05

    return Probe("medium", g, g.input(x) @ weight, is_rounded)


def probe_skip_padding(folder):
    g = Graph()
    x, mask = g.input((2, 6, 16)), g.input(np.array([[1] * 6, [1] * 3 + [0] * 3]))
    return Probe("1", g, encoder_layer(g, x, additive_mask(g, mask, -10000)), lambda got: not got.y[1, 3:].any())


def probe_cache_dir(folder):
    return Probe(str(folder), *product(1), lambda got: any(folder.glob("*.weight")))


def probe_memory_limit(folder):
    return Probe("10000", *product(1), lambda got: "memory_limit is" in got.error)


def probe_external_data_dir(folder):
    save(*product(1, weight=2), folder)
    return Probe(str(folder), *product(1), lambda got: got.y[0, 0] == 2)


def probe_flush_denormals(folder):
    g = Graph()
    return Probe("1", g, g.input(np.float32([1e-40])) * 2, lambda got: got.y[0] == 0)


REFUSALS = {
    ("plugin", "threads"): "Set intra_op_num_threads",
    ("plugin", "external_data_dir"): "Set session.model_external_initializers_file_folder_path",
    ("install", "external_data_dir"): "Its options are threads, optimize",
}


@pytest.fixture(scope="module", params=FRONT_ENDS, ids=lambda front_end: front_end.__name__)
def run(request):
    front_end = request.param
    if front_end in (plugin, plugin_entry):
        pytest.importorskip("onnxruntime")
    if front_end in (libonnxruntime, plugin, plugin_entry):
        try:
            ortolan.plugin_path()
        except FileNotFoundError as error:
            pytest.skip(str(error))

    def run(path, feeds, settings):
        return Outcome(*process.submit(outcome, front_end, path, feeds, settings).result())

    run.name = front_end.__name__.removesuffix("_entry")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield run


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.linux) if name == "threads" else name for name in OPTIONS]
)
def test_an_option_is_honoured_or_refused(run, name, tmp_path):
    probe = globals()[f"probe_{name}"](tmp_path / "other")
    path = save(probe.graph, probe.y, tmp_path)
    run(path, probe.graph.feeds, {})  # It may start the usual threads.
    usual = run(path, probe.graph.feeds, {})
    assert not usual.error and not probe.shows(usual)

    got = run(path, probe.graph.feeds, {name: probe.text})
    if reason := REFUSALS.get((run.name, name)):
        assert reason in got.error
    else:
        has_effect = run.name != "environment" or bool(OPTIONS[name]["variable"])
        assert probe.shows(got) == has_effect, got.error


def test_a_wrong_name_or_value_is_an_error_that_helps(run, tmp_path):
    g, y = product(1)
    path = save(g, y, tmp_path)
    assert re.search("memory_limit.*'-1'. Give a whole number", run(path, g.feeds, {"memory_limit": "-1"}).error)
    assert "'low'. Give highest, high or medium" in run(path, g.feeds, {"precision": "low"}).error
    error = run(path, g.feeds, {"cache": "x"}).error
    if run.name == "command_line":
        assert "See 'ortolan --help'" in error
    elif run.name != "environment":
        assert "cache'" in error and all(name in error for name in ("skip_padding", "cache_dir", "flush_denormals"))


def test_an_entry_overrides_a_field_and_a_field_the_environment(tmp_path, monkeypatch):
    probe = probe_flush_denormals(tmp_path)
    path, options = save(probe.graph, probe.y, tmp_path), ortolan.SessionOptions()

    def flushes():
        return ortolan.InferenceSession(path, options).run(None, probe.graph.feeds)[0][0] == 0

    monkeypatch.setenv("ORTOLAN_FLUSH_DENORMALS", "1")
    assert flushes()
    options.flush_denormals = False
    assert not flushes()
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    assert flushes()
    options = ortolan.SessionOptions()
    options.add_session_config_entry("ortolan.flush_denormals", "0")
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    assert not flushes()

    monkeypatch.setenv("ORTOLAN_FLUSH_DENORMALS", "yes")
    with pytest.raises(ortolan.InvalidArgument, match="ORTOLAN_FLUSH_DENORMALS: .* Give 0 or 1"):
        flushes()


def test_a_pickle_keeps_its_data_folder_in_another_working_folder(tmp_path, monkeypatch):
    probe = probe_external_data_dir(tmp_path / "other")
    path = save(probe.graph, probe.y, tmp_path)
    by_field, by_entry = ortolan.SessionOptions(), ortolan.SessionOptions()
    by_field.external_data_dir = "other"
    by_entry.add_session_config_entry("ortolan.external_data_dir", "other")
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps([ortolan.InferenceSession(path, options) for options in (by_field, by_entry)])
    monkeypatch.chdir(tmp_path / "other")
    assert [session.run(None, probe.graph.feeds)[0][0, 0] for session in pickle.loads(pickled)] == [2, 2]


def test_options_that_the_first_release_pickled_still_open(tmp_path):
    options = pickle.loads(
        b"ccopy_reg\n_reconstructor\np0\n(cortolan._options\nSessionOptions\np1\nc__builtin__\nobject\np2\nNtp3\nRp4\n"
        b"(dp5\nV_entries\np6\n(dp7\nVortolan.unknown\np8\nV1\np9\nssV_custom_operators\np10\n(ts"
        b"Vintra_op_num_threads\np11\nI1\nsVgraph_optimization_level\np12\ncortolan._options\nGraphOptimizationLevel\n"
        b"p13\n(I0\ntp14\nRp15\nsVskip_padding\np16\nI01\nsVmemory_limit\np17\nI1000000\nsb."
    )
    assert (options.skip_padding, options.memory_limit, options.flush_denormals) == (True, 10**6, False)
    probe = probe_optimize(tmp_path)
    session = ortolan.InferenceSession(save(probe.graph, probe.y, tmp_path), options)
    assert session.run(None, probe.graph.feeds)[0][0] == 0


@pytest.mark.parametrize("name", OPTIONS)
def test_an_option_is_documented_and_annotated(name):
    default = OPTIONS[name]["default"]
    assert f"| `{name}` | {f'`{default}`' if default else 'none'} |" in (ROOT / "docs/options.md").read_text("utf-8")
    assert name in ortolan.SessionOptions.__annotations__ or name in ("threads", "optimize")
