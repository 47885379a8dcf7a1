"""Standing in for ONNX Runtime. Each case runs in an interpreter of its own."""

import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import ortolan
from support.arrays import random_array
from support.models import make_model

IS_OURS = """
def is_ours(_=None):
    import onnxruntime, ortolan
    return onnxruntime.InferenceSession is ortolan.InferenceSession
"""


@pytest.fixture
def python(tmp_path):
    def run(code, *options, arguments=(), **settings):
        (tmp_path / "app.py").write_text(IS_OURS + code)
        command = [sys.executable, *options, "app.py", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False, **settings)

    return run


def assert_passed(result):
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.needs("onnxruntime")
def test_importing_changes_nothing(python):
    assert_passed(python("import ortolan, ortolan.dropin\nassert not is_ours()"))


LOOKS_REAL = """
import importlib.metadata, importlib.util, sys
import ortolan
ortolan.install()
ortolan.install()
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from onnxruntime.transformers.io_binding_helper import TypeHelper
assert is_ours() and InvalidArgument is ortolan.InvalidArgument
assert onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented is ortolan.NotImplemented
assert importlib.util.find_spec("onnxruntime").submodule_search_locations
assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__ == "1.32.0"
assert TypeHelper.ort_type_to_numpy_type("tensor(float)").__name__ == "float32"
assert not {"onnx", "torch"} & set(sys.modules)
assert "onnxruntime_pybind11_state" not in open("/proc/self/maps").read()
"""


@pytest.mark.linux
def test_looks_like_the_real_package(python):
    assert_passed(python(LOOKS_REAL))


@pytest.mark.linux
def test_needs_no_onnxruntime(python, tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    for module in (np, ml_dtypes, ortolan):
        folder = Path(module.__file__).parent
        for path in (folder, *folder.parent.glob(f"{folder.name}.libs")):
            (site / path.name).symlink_to(path)
    absent = "import importlib.util\nassert not importlib.util.find_spec('onnxruntime')\n"
    assert_passed(python(absent + LOOKS_REAL, "-S", env={**os.environ, "PYTHONPATH": str(site)}))


def test_reaches_workers(python):
    code = """
if __name__ == "__main__":
    import multiprocessing, subprocess, sys, ortolan
    ortolan.install()
    for method in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.apply(is_ours), method
    subprocess.run([sys.executable, "-c", "import app; assert app.is_ours()"], check=True)
"""
    assert_passed(python(code))


@pytest.mark.needs("onnxruntime")
def test_a_late_call_names_who_keeps_onnxruntime(python, tmp_path):
    (tmp_path / "client.py").write_text("from onnxruntime import InferenceSession")
    code = """
import client, ortolan
ortolan.install()
from onnxruntime.capi._pybind_state import quantize_matmul_4bits
assert is_ours()
"""
    result = python(code)
    assert result.returncode == 0
    assert "keeps ONNX Runtime: client." in result.stderr


@pytest.mark.needs("onnxruntime")
def test_onnxruntimes_quantizers_stay_usable(python, tmp_path):
    x, weight = random_array((2, 64)), random_array((64, 16), seed=1)
    model = make_model([onnx.helper.make_node("MatMul", ["x", "w"], ["y"])], {"x": x}, ["y"], {"w": weight}, opset=21)
    onnx.save(onnx.shape_inference.infer_shapes(model), tmp_path / "float.onnx")
    np.save(tmp_path / "x.npy", x)
    code = """
import numpy, onnx
from onnxruntime import quantization

class Reader(quantization.CalibrationDataReader):
    feeds = iter([{"x": numpy.load("x.npy")}])
    def get_next(self):
        return next(self.feeds, None)

quantization.quantize_dynamic("float.onnx", "dynamic.onnx")
quantization.quantize_static("float.onnx", "static.onnx", Reader())
from onnxruntime.capi._pybind_state import quantize_matmul_4bits
assert is_ours() and callable(quantize_matmul_4bits)
"""
    result = python(code, "-m", "ortolan.dropin")
    assert result.returncode == 0, result.stderr
    for name in ("dynamic.onnx", "static.onnx"):
        (y,) = ortolan.InferenceSession(tmp_path / name).run(None, {"x": x})
        assert 0 < abs(y - x @ weight).max() < 0.05 * abs(y).max()


def test_the_launcher_passes_on_options_arguments_and_status(python):
    code = "import sys\nprint(is_ours(), __name__, sys.flags.optimize, sys.argv)\nsys.exit(7)"
    result = python(code, "-O", "-m", "ortolan.dropin", arguments=["--help"])
    assert (result.returncode, result.stdout) == (7, "True __main__ 1 ['app.py', '--help']\n")


def test_the_launcher_explains_itself(python):
    result = python("", "-m", "ortolan.dropin", "-I")
    assert result.returncode == 2
    assert "usage:" in result.stderr
