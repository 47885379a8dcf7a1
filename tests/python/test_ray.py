"""`ortolan.ray` on a local cluster of two nodes. scripts/test_ray.sh installs Ray."""

import importlib.util
import os
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants, hf_hub_download
from onnx.helper import make_node

import ortolan
from support.arrays import random_array
from support.docs import code_under
from support.models import assert_close, make_model

pytestmark = pytest.mark.skipif(importlib.util.find_spec("ray") is None, reason="run scripts/test_ray.sh")

EXAMPLE = Path(__file__).parents[2] / "examples/embed_parquet.py"
X = random_array((200, 8))
MODEL = make_model([make_node("Softmax", ["x"], ["y"])], {"x": X}, ["y"], dynamic=True).SerializeToString()


@pytest.fixture(scope="module")
def ray(tmp_path_factory):
    # Ray stays on the loopback interface. Without this file it would ask cloud metadata services where it runs.
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", constants.HF_HOME)
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        import ray.cluster_utils

        cluster = ray.cluster_utils.Cluster()
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=3, include_dashboard=False, object_store_memory=500 << 20)
            ray.init(cluster.address)
            patch.setenv("RAY_ADDRESS", cluster.address)
            yield ray
        finally:
            ray.shutdown()
            cluster.shutdown()


def test_columns_go_in_and_come_out(ray, tmp_path):
    from ortolan.ray import map_model

    (tmp_path / "model.onnx").write_bytes(MODEL)
    dataset = ray.data.from_items([{"id": k, "x": row} for k, row in enumerate(X)], override_num_blocks=4)
    rows = sorted(map_model(dataset, tmp_path / "model.onnx", actors=1).take_all(), key=lambda row: row["id"])
    expected = ortolan.InferenceSession(MODEL).run(None, {"x": X})
    assert_close([np.stack([row["y"] for row in rows])], expected, rtol=0, atol=0)


def test_the_example_of_the_docs(ray, tmp_path):
    (tmp_path / "model.onnx").write_bytes(MODEL)
    ray.data.from_items([{"x": row} for row in X], override_num_blocks=1).write_parquet(f"{tmp_path}/rows.parquet")
    subprocess.run([sys.executable, "-c", code_under("ray.md", "Many machines")], cwd=tmp_path, check=True)
    rows = ray.data.read_parquet(f"{tmp_path}/scored").take_all()
    x, y = (np.stack([row[name] for row in rows]) for name in "xy")
    assert len(x) == len(X)
    assert_close([y], ortolan.InferenceSession(MODEL).run(None, {"x": x}), rtol=0, atol=0)


def test_each_node_gets_a_session_with_the_actors_cpus(ray):
    from ortolan.ray import map_model

    def describe(session, batch):
        threads = session.get_session_options().intra_op_num_threads
        return {"node": [ray.get_runtime_context().get_node_id()], "threads": [threads]}

    ray.data.DataContext.get_current().wait_for_min_actors_s = 120
    dataset = ray.data.range(64, override_num_blocks=64).materialize()
    rows = map_model(dataset, MODEL, describe, cpus=2, actors=2, batch_size=1).take_all()
    assert (len({row["node"] for row in rows}), {row["threads"] for row in rows}) == (2, {2})


def test_the_actors_get_the_options(tmp_path):
    from ortolan.ray import map_model

    class Dataset:
        def map_batches(self, actor, fn_constructor_args, **_):
            return actor(*pickle.loads(pickle.dumps(fn_constructor_args)))

    (path := tmp_path / "model.onnx").write_bytes(MODEL)
    options = ortolan.SessionOptions()
    options.precision = "medium"
    assert map_model(Dataset(), path, options=options)._session.get_session_options().precision == "medium"
    options.precision = "low"
    with pytest.raises(ortolan.InvalidArgument, match="Give highest, high or medium"):
        map_model(None, path, options=options)


def test_the_example_agrees_with_one_session(ray, tmp_path):
    import pyarrow.parquet

    texts = [f"Ferry {k} waited " + "and waited " * (k % 7) for k in range(150)]
    pyarrow.parquet.write_table(pyarrow.table({"text": texts}), tmp_path / "texts.parquet")
    subprocess.run([sys.executable, EXAMPLE, tmp_path / "texts.parquet", tmp_path / "out"], check=True)
    found = {row["text"]: row["embedding"] for row in ray.data.read_parquet(os.fspath(tmp_path / "out")).take_all()}

    example = runpy.run_path(str(EXAMPLE))
    session = ortolan.InferenceSession(hf_hub_download(example["REPOSITORY"], "onnx/model.onnx"))
    assert_close(np.stack([found[text] for text in texts]), example["Embed"]()(session, {"text": texts})["embedding"])


def test_a_column_is_neither_overwritten_nor_passed_over():
    from ortolan.ray import _feed_columns

    model = make_model([make_node("Add", ["x", "b"], ["y"])], {"x": X, "b": X}, ["y"], {"b": 0 * X}, dynamic=True)
    session = ortolan.InferenceSession(model)
    assert_close(_feed_columns(session, {"x": X})["y"], X)
    assert_close(_feed_columns(session, {"x": X, "b": X})["y"], 2 * X)
    with pytest.raises(ortolan.InvalidArgument, match="'y' would overwrite the column"):
        _feed_columns(session, {"x": X, "y": X})
