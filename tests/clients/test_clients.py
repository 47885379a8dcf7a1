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


@pytest.mark.parametrize("job", ["chromadb", "fastembed", "faster_whisper", "magika", "piper", "rapidocr", "skl2onnx"])
def test_without_torch(job, tmp_path):
    if importlib.util.find_spec(job) is None:
        pytest.skip(f"{job} is not installed; run scripts/test.sh")
    compare(sys.executable, job, tmp_path)


@pytest.mark.skipif("ORTOLAN_TORCH_PYTHON" not in os.environ, reason="run scripts/test_clients.sh DIR")
@pytest.mark.parametrize("job", ["optimum", "optimum_optimizer", "sentence_transformers", "silero_vad", "torch"])
def test_with_torch(job, tmp_path):
    compare(os.environ["ORTOLAN_TORCH_PYTHON"], job, tmp_path)
