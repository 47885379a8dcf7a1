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


def with_dynamic_inputs(model, constants):
    """The model with `constants` in place of those inputs, no declared sizes, and the shape of each output as well."""
    graph = model.graph
    graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items())
    for port in [port for port in graph.input if port.name in constants]:
        graph.input.remove(port)
    for port in [*graph.input, *graph.output]:
        for dim in port.type.tensor_type.shape.dim:
            dim.Clear()
    for name in [port.name for port in graph.output if port.type.HasField("tensor_type")]:
        graph.node.append(onnx.helper.make_node("Shape", [name], [f"{name}.shape"]))
        graph.output.add(name=f"{name}.shape")
    if all(opset.domain for opset in model.opset_import):
        model.opset_import.add(version=onnx.defs.onnx_opset_version())
    return model


@pytest.mark.parametrize("name", [name for name in NAMES if name not in EXPECTED_FAILURES])
def test_case_on_symbols(name):
    """The cases have fixed shapes and no weights. Like this, they also check the symbolic shape rules and packing."""
    case = onnx_cases.load(name)
    inputs, expected = case.data_sets[0]
    graph = onnx.load_from_string(case.model).graph
    fed = graph.input[: len(inputs)]
    feeds = {port.name: value for port, value in zip(fed, inputs, strict=True)}
    later = {port.name: feeds[port.name] for port in fed[1:] if port.type.HasField("tensor_type")}
    ports = zip(graph.output, expected, strict=True)
    shapes = [np.int64(np.shape(value)) for port, value in ports if port.type.HasField("tensor_type")]
    for constants in [{}, later] if later else [{}]:
        model = ortolan.backend.prepare(with_dynamic_inputs(onnx.load_from_string(case.model), constants))
        results = model.run({name: value for name, value in feeds.items() if name not in constants})
        onnx_cases.assert_matches(results, [*expected, *shapes], case.rtol, case.atol)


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
