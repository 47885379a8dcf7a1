"""Paths in any script, and longer than Windows' old limit, wherever Ortolan reads or writes a file."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import ortolan
from support.graphs import Graph


@pytest.fixture(params=["modèle данные 重み 🐦", "/".join(["long " * 19 + "name"] * 3)], ids=["scripts", "long"])
def model(tmp_path, request):
    if len(request.param) > 260 and sys.platform == "win32" and "WINEPREFIX" in os.environ:
        pytest.skip("Wine 8 cannot give the final path of such a folder")
    folder = tmp_path / request.param
    folder.mkdir(parents=True)
    g = Graph()
    model = g.model(g.input(np.ones((2, 256), "f4")) @ (2 * np.eye(256, dtype="f4")))
    (weight,) = model.graph.initializer
    (folder / "βάρη").write_bytes(weight.raw_data)
    onnx.external_data_helper.set_external_data(weight, "βάρη")
    weight.ClearField("raw_data")
    (folder / "モデル.onnx").write_bytes(model.SerializeToString())
    return folder / "モデル.onnx"


def run(path, options=None):
    session = ortolan.InferenceSession(path, options)
    assert session.run(None, {"x0": np.ones((2, 256), "f4")})[0].tolist() == [[2] * 256] * 2
    return session


def test_reading_saving_caching_and_profiling(model):
    options = ortolan.SessionOptions()
    options.cache_dir = model.with_name("кэш")
    options.optimized_model_filepath = str(model.with_name("保存.onnx"))
    options.enable_profiling, options.profile_file_prefix = True, str(model.with_name("פרופיל"))
    profile = Path(run(model, options).end_profiling())
    assert profile.name.startswith("פרופיל") and json.loads(profile.read_bytes())
    assert any(model.with_name("кэш").iterdir())
    run(model.with_name("保存.onnx"))


def test_the_environment(model):
    code = "import sys, ortolan; ortolan.InferenceSession(sys.argv[1])"
    cache = model.with_name("кэш")
    subprocess.run([sys.executable, "-c", code, model], env={**os.environ, "ORTOLAN_CACHE_DIR": str(cache)}, check=True)
    assert any(cache.iterdir())


def test_an_error_spells_the_path(model):
    model.with_name("βάρη").unlink()
    with pytest.raises(ortolan.NoSuchFile, match="βάρη"):
        run(model)
