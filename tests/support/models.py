"""Builds small models, runs them on Ortolan and on its oracles, and compares the results."""

import functools
import os

import numpy as np
import onnx
from onnx import helper, numpy_helper

import ortolan

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

NEWEST_OPSET = 29
OTHER_DOMAINS = {"ai.onnx.ml": 5, "ai.onnx.preview": 1, "com.microsoft": 1}


def element_type(dtype):
    dtype = np.dtype(dtype)
    return onnx.TensorProto.STRING if dtype.kind in "OUS" else helper.np_dtype_to_tensor_dtype(dtype)


def describe(name, value, dynamic):
    """The declaration of an input that takes `value`: an array, or a list of arrays for a sequence."""
    if isinstance(value, list):
        return helper.make_tensor_sequence_value_info(name, element_type(value[0].dtype), None)
    shape = [None] * value.ndim if dynamic else value.shape
    return helper.make_tensor_value_info(name, element_type(value.dtype), shape)


def make_model(nodes, feeds, outputs, constants=None, *, opset=NEWEST_OPSET, dynamic=False, domains=None):
    """A model whose inputs suit `feeds`, with outputs of undeclared type."""
    graph = helper.make_graph(
        nodes,
        "test",
        [describe(name, value, dynamic) for name, value in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in (constants or {}).items()],
    )
    used = {node.domain: OTHER_DOMAINS[node.domain] for node in nodes if node.domain in OTHER_DOMAINS}
    imports = [helper.make_opsetid(*pair) for pair in {"": opset, **used, **(domains or {})}.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=10)


def without_shapes(model, feeds):
    for declared in model.graph.input:
        declared.type.tensor_type.ClearField("shape")
    return model, feeds


def open_session(model, *, optimize=True, threads=1, **settings):
    options = ortolan.SessionOptions()
    options.intra_op_num_threads = threads
    if not optimize:
        options.graph_optimization_level = ortolan.GraphOptimizationLevel.ORT_DISABLE_ALL
    for name, value in settings.items():
        setattr(options, name, value)
    return ortolan.InferenceSession(model.SerializeToString(), options)


def run_ortolan(model, feeds, **options):
    return open_session(model, **options).run(None, feeds)


def run_in_place(runtime, session, feeds, shared):
    """Runs a session of the module `runtime`. `shared` maps outputs to the inputs whose memory they are bound to."""
    values = {name: runtime.OrtValue.ortvalue_from_numpy(array.copy()) for name, array in feeds.items()}
    binding = session.io_binding()
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    for output in session.get_outputs():
        if output.name in shared:
            binding.bind_ortvalue_output(output.name, values[shared[output.name]])
        else:
            binding.bind_output(output.name)
    session.run_with_iobinding(binding)
    return [array.copy() for array in binding.copy_outputs_to_cpu()]


def run_reference(model, feeds):
    from onnx.reference import ReferenceEvaluator

    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feeds)


def run_onnxruntime(model, feeds):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def assert_close(got, expected, rtol=1e-5, atol=1e-6):
    """Type and shape must be equal. Floats are compared within the tolerances, everything else exactly."""
    if isinstance(expected, list | tuple):
        assert len(got) == len(expected)
        for pair in zip(got, expected, strict=True):
            assert_close(*pair, rtol=rtol, atol=atol)
        return
    expected = np.asarray(expected)
    assert (element_type(got.dtype), got.shape) == (element_type(expected.dtype), expected.shape)
    if "float" in expected.dtype.name:
        np.testing.assert_allclose(got.astype("f8"), expected.astype("f8"), rtol=rtol, atol=atol)
    else:
        np.testing.assert_array_equal(got, expected)


class Op:
    """One operator as a function of arrays: `Op("Gather", axis=1)(data, indices)`. None is an omitted input.

    A call runs three models, which must agree bit for bit: with fixed shapes and unoptimised; with dynamic shapes on
    two threads; and with every input but the first as a constant, which takes the symbolic and the packed paths.
    """

    def __init__(self, op_type, *, opset=NEWEST_OPSET, outputs=1, domain="", domain_version=None, **attributes):
        self.make_node = functools.partial(helper.make_node, op_type, domain=domain, **attributes)
        self.options = {"opset": opset, "domains": {domain: domain_version} if domain_version else None}
        self.outputs = [f"y{k}" for k in range(outputs)]

    def model(self, *inputs, dynamic=False, constants=False):
        """The model, and its feeds."""
        names = ["" if value is None else f"x{k}" for k, value in enumerate(inputs)]
        values = {n: v if isinstance(v, list) else np.asarray(v) for n, v in zip(names, inputs, strict=True) if n}
        fixed = {n: v for n, v in list(values.items())[1:] if constants and not isinstance(v, list)}
        feeds = {name: value for name, value in values.items() if name not in fixed}
        nodes = [self.make_node(names, self.outputs)]
        return make_model(nodes, feeds, self.outputs, fixed, dynamic=dynamic, **self.options), feeds

    def unwrap(self, results):
        return results[0] if len(self.outputs) == 1 else results

    def __call__(self, *inputs):
        plain, optimised = self.plain_and_optimised(*inputs)
        assert_close(optimised, plain, rtol=0, atol=0)
        return plain

    def each_way(self, *inputs):
        """Not optimised; optimised; and that with all inputs but the first as constants."""
        return [
            self.unwrap(run_ortolan(*self.model(*inputs), optimize=False)),
            self.unwrap(run_ortolan(*self.model(*inputs, dynamic=True), threads=2)),
            self.unwrap(run_ortolan(*self.model(*inputs, dynamic=True, constants=True))),
        ]

    def plain_and_optimised(self, *inputs):
        """For an operator that has a faster algorithm when optimised."""
        plain, optimised, with_constants = self.each_way(*inputs)
        assert_close(with_constants, optimised, rtol=0, atol=0)
        return plain, optimised

    def reference(self, *inputs):
        return self.unwrap(run_reference(*self.model(*inputs)))

    def onnxruntime(self, *inputs):
        return self.unwrap(run_onnxruntime(*self.model(*inputs)))
