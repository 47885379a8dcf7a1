"""Real exports must be right and fully fused. scripts/test_exports.sh makes them, and names their folder in
ORTOLAN_EXPORTS; they need PyTorch, so the usual test run has none."""

import os
from pathlib import Path

import numpy as np
import pytest

import ortolan
from support.graphs import Plan
from support.models import assert_close

EXPORTS = sorted(Path(os.environ["ORTOLAN_EXPORTS"]).glob("*/expected.npy")) if "ORTOLAN_EXPORTS" in os.environ else []
ATTENTIONS = {"roberta": 2, "t5": 6, "bart": 6, "gpt2": 2, "llama": 2}
SPELLED_OUT = {"Softmax", "ReduceMean", "Sqrt", "Erf", "Tanh", "Sigmoid", "Pow", "Shape", "Gemm"}


@pytest.mark.skipif("ORTOLAN_EXPORTS" not in os.environ, reason="run scripts/test_exports.sh DIR")
def test_no_family_and_no_exporter_is_missing():
    """PyTorch fails at some pairs, which the script then leaves out."""
    names = [path.parent.name.split("-") for path in EXPORTS]
    assert {family for family, *_ in names} == ATTENTIONS.keys()
    assert {exporter for _, _, exporter, _ in names} == {"torchscript", "dynamo"}


@pytest.mark.parametrize("folder", [path.parent for path in EXPORTS], ids=lambda folder: folder.name)
def test_export(folder):
    session = ortolan.InferenceSession(folder / "model.onnx")
    (result,) = session.run(None, dict(np.load(folder / "feeds.npz")))
    assert_close(result, np.load(folder / "expected.npy"), rtol=1e-4, atol=1e-4)
    plan = Plan(session)
    assert sum("kv_heads" in line for line in plan.of("Attention")) == ATTENTIONS[folder.name.split("-")[0]]
    assert not SPELLED_OUT & set(plan.steps)
    assert "Turned down" not in plan.text
