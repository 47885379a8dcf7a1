"""Libraries give the same results under `ortolan.dropin` as on ONNX Runtime.

A library that is not installed is skipped. scripts/test.sh installs those that need no PyTorch; scripts/test_clients.sh
sets ORTOLAN_TORCH_PYTHON to an interpreter for the others.
"""

import importlib.util
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

JOBS = Path(__file__).with_name("jobs.py")
#: For the norm of the difference over that of the result, as in the model benchmark.
TOLERANCES = {"piper": 1e-3}
#: What a job needs, if not the package of its name.
PACKAGES = {"transformer_optimizer": "sympy"}


def run_job(python, job, folder, *launcher):
    folder.mkdir()
    result = subprocess.run([python, *launcher, JOBS, job, folder], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return pickle.loads((folder / "results").read_bytes())


def assert_same(got, expected, tolerance):
    if isinstance(expected, np.ndarray):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        assert np.linalg.norm(got - expected) <= tolerance * np.linalg.norm(expected)
    elif isinstance(expected, list):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair, tolerance)
    else:
        assert got == expected


def compare(python, job, folder):
    engine, got = run_job(python, job, folder / "ortolan", "-m", "ortolan.dropin")
    reference, expected = run_job(python, job, folder / "onnxruntime")
    assert (engine, reference) == ("ortolan", "onnxruntime")
    assert_same(got, expected, TOLERANCES.get(job, 1e-4))


@pytest.mark.parametrize(
    "job",
    [
        *("chromadb", "fastembed", "faster_whisper", "magika", "onnxruntime_extensions"),
        *("piper", "rapidocr", "skl2onnx", "transformer_optimizer"),
    ],
)
def test_without_torch(job, tmp_path):
    package = PACKAGES.get(job, job)
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"{package} is not installed; run scripts/test.sh")
    compare(sys.executable, job, tmp_path)


def test_the_example_takes_the_older_tokenizers_that_these_libraries_bring():
    pytest.importorskip("tokenizers")
    lines = subprocess.check_output([sys.executable, JOBS.parents[2] / "examples/search.py"], text=True).splitlines()
    assert "Songbirds steer by the stars" in lines[2]


def map_a_word(engines):
    """StringMapping reads an attribute, through a variable that GCC marks as unique in the process."""
    import onnx
    import onnxruntime_extensions

    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21, "ai.onnx.contrib": 1]>
        g (string[n] x) => (string[n] y) { y = ai.onnx.contrib.StringMapping<map = "a\tb">(x) }""")
    for engine in map(importlib.import_module, engines):
        options = engine.SessionOptions()
        options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
        session = engine.InferenceSession(model.SerializeToString(), options)
        assert session.run(None, {"x": np.array(["a"], object)})[0].tolist() == ["b"]


@pytest.mark.skipif(importlib.util.find_spec("onnxruntime_extensions") is None, reason="run scripts/test.sh")
@pytest.mark.parametrize("engines", [("onnxruntime", "ortolan"), ("ortolan", "onnxruntime")])
def test_both_runtimes_use_the_extensions_in_one_process(engines):
    program = f"import test_clients; test_clients.map_a_word({engines})"
    subprocess.run([sys.executable, "-B", "-c", program], cwd=JOBS.parent, check=True)


@pytest.mark.skipif("ORTOLAN_TORCH_PYTHON" not in os.environ, reason="run scripts/test_clients.sh DIR")
@pytest.mark.parametrize("job", ["optimum", "optimum_optimizer", "sentence_transformers", "silero_vad", "torch"])
def test_with_torch(job, tmp_path):
    compare(os.environ["ORTOLAN_TORCH_PYTHON"], job, tmp_path)
