import copy
import os
import pickle
import shutil

import numpy as np
import onnx
import pytest

import ortolan
from support.graphs import Graph
from support.models import assert_close

FOLDER = "session.model_external_initializers_file_folder_path"
FEEDS = {"x0": np.zeros(1000, "f4")}


def options_with(entries):
    options = ortolan.SessionOptions()
    for key, value in entries.items():
        options.add_session_config_entry(key, value)
    return options


def save(folder, weight):
    g = Graph()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    model = g.model(g.input(FEEDS["x0"]) + np.full(1000, weight, "f4"))
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights")
    return folder / "model.onnx"


def weight_of(session):
    return session.run(None, FEEDS)[0][0]


@pytest.mark.parametrize("as_bytes", [False, True])
@pytest.mark.linux
def test_external_data_comes_from_the_folder_that_is_named(tmp_path, monkeypatch, as_bytes):
    path, _ = save(tmp_path / "own", 1), save(tmp_path / "other", 2)
    source = path.read_bytes() if as_bytes else path
    monkeypatch.chdir(tmp_path)
    session = ortolan.InferenceSession(source, options_with({FOLDER: "other"}))
    monkeypatch.chdir(tmp_path / "own")
    assert weight_of(session) == weight_of(pickle.loads(pickle.dumps(session))) == 2

    with pytest.raises(ortolan.NoSuchFile, match="weights': No such file"):
        ortolan.InferenceSession(source, options_with({FOLDER: str(tmp_path)}))
    (tmp_path / "weights").symlink_to(tmp_path.parent)
    with pytest.raises(ortolan.InvalidGraph, match="is outside .* the folder that the options give"):
        ortolan.InferenceSession(source, options_with({FOLDER: str(tmp_path)}))


def test_an_empty_folder_is_the_models_own(tmp_path):
    assert weight_of(ortolan.InferenceSession(save(tmp_path / "own", 1), options_with({FOLDER: ""}))) == 1


def test_a_pickle_never_opens_with_other_weights(tmp_path):
    session = ortolan.InferenceSession(save(tmp_path / "own", 1))
    pickled = pickle.dumps(session)
    os.utime(tmp_path / "own/weights", (1, 1))
    assert weight_of(pickle.loads(pickled)) == 1
    with pytest.raises(ortolan.NoSuchFile, match="cannot pickle .*weights' has changed"):
        copy.copy(session)
    save(tmp_path / "own", 2)
    with pytest.raises(ortolan.NoSuchFile, match="cannot unpickle .*weights' has changed"):
        pickle.loads(pickled)


def test_ortolans_own_options_are_entries_too(tmp_path):
    g = Graph()
    model = g.model(g.input((3, 100)) @ g.weight(100, 100)).SerializeToString()
    options = options_with({"ortolan.cache_dir": str(tmp_path), "ortolan.memory_limit": "1000000"})
    session = ortolan.InferenceSession(model, options)
    assert list(tmp_path.glob("*.weight"))
    with pytest.raises(ortolan.OutOfMemory, match="memory_limit is 1.0 MB"):
        session.run(None, {"x0": np.ones((3000, 100), "f4")})
    with pytest.raises(ortolan.InvalidArgument, match="no option 'ortolan.cache'"):
        options_with({"ortolan.cache": "x"})
    with pytest.raises(ortolan.InvalidArgument, match="Give 0 or 1"):
        options_with({"ortolan.skip_padding": "yes"})
    with pytest.raises(ortolan.InvalidArgument, match="Give it in the session's options"):
        ortolan.RunOptions().add_run_config_entry("ortolan.memory_limit", "1")


def test_denormals_are_zero_on_all_threads_of_the_session_that_asks():
    g = Graph()
    model = g.model(g.input(np.full(1_000_000, 1e-40, "f4")) * 2).SerializeToString()
    for flag, expected in ("1", 0 * g.feeds["x0"]), ("0", 2 * g.feeds["x0"]):
        options = options_with({"session.set_denormal_as_zero": flag})
        options.intra_op_num_threads = 2
        assert_close(ortolan.InferenceSession(model, options).run(None, g.feeds), [expected], rtol=0, atol=0)


def test_denormals_are_zero_in_an_epilogue_too_if_the_session_asks():
    g = Graph()
    model = g.model(g.Exp(g.input(np.ones((4, 16), "f4")) @ np.full((16, 16), -5.625, "f4"))).SerializeToString()
    for flag in "01":
        (y,) = ortolan.InferenceSession(model, options_with({"session.set_denormal_as_zero": flag})).run(None, g.feeds)
        assert y.any() == (flag == "0")


def test_a_qdq_group_can_keep_its_float_spelling():
    g = Graph()
    x = g.DequantizeLinear(g.input(np.ones((2, 32), "u1")), 0.1, np.uint8(0))
    w = g.DequantizeLinear(np.ones((32, 32), "i1"), 0.1, np.int8(0))
    model = g.model(g.QuantizeLinear(x @ w, 0.1, np.uint8(0))).SerializeToString()
    for flag in "01":
        plan = ortolan.InferenceSession(model, options_with({"session.disable_quant_qdq": flag})).explain()
        assert ("format=int8" in plan) == (flag == "0")


@pytest.mark.parametrize(
    ("key", "refused", "accepted"),
    [
        ("optimization.enable_gelu_approximation", "1", "0"),
        ("optimization.enable_cast_chain_elimination", "1", "0"),
        ("session.enable_quant_qdq_cleanup", "1", "0"),
        ("mlas.qnbit.force_fp32", "1", "0"),
        ("session.gqa_value_layout", "BNHS", "BNSH"),
        ("session.moe.offload.min_expert_weight", "0.1", "0.0"),
        ("session.compile_only", "1", "0"),
        ("session.node_partition_config_file", "streams.json", ""),
        ("ep.context_enable", "1", "0"),
    ],
)
def test_what_cannot_be_honoured_is_refused(key, refused, accepted):
    options_with({key: accepted, "session.intra_op.allow_spinning": "0", "unheard of": "1"})
    with pytest.raises(ortolan.NotImplemented, match=f"'{key}' is '{refused}', but Ortolan .* Leave it out"):
        options_with({key: refused})


def test_a_calls_entries_are_checked_too():
    options = ortolan.RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    with pytest.raises(ortolan.NotImplemented, match="no LoRA adapters"):
        options.add_run_config_entry("qnn.lora_config", "adapter.txt")
