"""Models from onnxruntime-genai's own builder generate on Ortolan what they do on ONNX Runtime.

scripts/test_genai.sh builds them, and runs these.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ortolan

pytestmark = pytest.mark.skipif("ORTOLAN_GENAI_MODELS" not in os.environ, reason="run scripts/test_genai.sh DIR")

LAUNCHERS = {"onnxruntime": [], "ortolan": ["-m", "ortolan.dropin"]}


def generate(engine, model, result, *earlier):
    program, folder = Path(__file__).with_name("generate.py"), Path(os.environ["ORTOLAN_GENAI_MODELS"], model)
    subprocess.run([sys.executable, *LAUNCHERS[engine], program, folder, result, *earlier], check=True)
    saved = np.load(result)
    assert (list(saved["libraries"]) == [os.path.realpath(ortolan.libonnxruntime_path())]) == (engine == "ortolan")
    return saved["tokens"], saved["logits"]


@pytest.mark.parametrize("name", ["qwen3.5", "qwen3.5-moe", "qwen3-vl", "gemma3", "phi2", "phi3-small", "phi4-mini"])
def test_generates_the_tokens_of_onnxruntime(name, tmp_path):
    exact = tmp_path / "exact.npz"
    tokens, logits = generate("onnxruntime", f"float-activations/{name}", exact)
    our_tokens, our_logits = generate("ortolan", f"float-activations/{name}", tmp_path / "ours.npz")
    np.testing.assert_array_equal(our_tokens, tokens)
    np.testing.assert_allclose(our_logits, logits, rtol=0, atol=1e-4 * logits.std())

    # By default the builder lets activations be rounded to 8 bits. The last bit of a sum then decides between tokens
    # that nearly tie, as they often do with random weights. So both engines are held to the unrounded model.
    (their_tokens, their_logits), (our_tokens, our_logits) = (
        generate(engine, f"default/{name}", tmp_path / f"{engine}.npz", exact) for engine in LAUNCHERS
    )
    their_error, our_error = (np.median((each - logits).std(axis=1)) for each in (their_logits, our_logits))
    assert our_error < 1.1 * their_error
    assert np.mean(our_tokens == their_tokens) > 0.8
