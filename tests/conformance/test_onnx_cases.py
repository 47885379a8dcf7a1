"""Runs ONNX's node and simple cases, and its light models, through `ortolan.backend`. Choose some with `-k NAME`."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from conformance import onnx_cases
from onnx import numpy_helper

import ortolan
import ortolan.backend

LEVELS = ortolan.GraphOptimizationLevel.ORT_DISABLE_ALL, ortolan.GraphOptimizationLevel.ORT_ENABLE_ALL
NAMES = onnx_cases.names()


def read_expected_failures():
    reasons, reason = {}, None
    for line in Path(__file__).with_name("expected_failures.txt").read_text().splitlines():
        if line.startswith(" "):
            reasons[line.strip()] = reason
        elif not line.startswith("#"):
            reason = line
    return reasons


EXPECTED_FAILURES = read_expected_failures()


def marked(name):
    if name not in EXPECTED_FAILURES:
        return name
    failure = pytest.mark.xfail(reason=EXPECTED_FAILURES[name], raises=(AssertionError, ortolan.Error), strict=True)
    return pytest.param(name, marks=failure)


@pytest.mark.parametrize("name", [marked(name) for name in NAMES])
def test_case(name):
    case = onnx_cases.load(name)
    for level in LEVELS:
        model = ortolan.backend.prepare(case.model, graph_optimization_level=level)
        for inputs, expected in case.data_sets:
            onnx_cases.assert_matches(model.run(inputs), expected, case.rtol, case.atol)


def test_every_listed_failure_is_a_case_with_a_reason():
    assert set(EXPECTED_FAILURES) <= set(NAMES)
    assert all(EXPECTED_FAILURES.values())


@pytest.mark.parametrize("name", sorted(path.stem for path in (onnx_cases.DATA / "light").glob("*.onnx")))
def test_light_model(name):
    model = ortolan.backend.prepare(onnx_cases.DATA / f"light/{name}.onnx")
    [port] = model.session.get_inputs()
    size = np.prod(port.shape)
    image = (np.arange(size).reshape(port.shape) / size).astype(np.float32)
    expected = numpy_helper.to_array(onnx.load_tensor(onnx_cases.DATA / f"light/{name}_output_0.pb"))
    settings = json.loads((onnx_cases.DATA / f"real/test_{name.removeprefix('light_')}/data.json").read_text())
    onnx_cases.assert_matches(model.run(image), [expected], settings["rtol"], settings["atol"])
