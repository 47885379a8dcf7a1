"""Models spelled out exactly: in ONNX's text syntax, from bare parts, or as protobuf bytes."""

import onnx.parser
from onnx import helper

from support.models import assert_close, run_ortolan


def parse(text, opset=21, ir_version=10):
    """A graph, and any functions of the domain `local`, in ONNX's text syntax."""
    return onnx.parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["": {opset}, "local": 1]>\n{text}')


def run_both_ways(model, **feeds):
    """The outputs, which optimising must not change."""
    results = run_ortolan(model, feeds, optimize=False)
    assert_close(run_ortolan(model, feeds), results, rtol=0, atol=0)
    return results


def model_of(nodes, outputs, initializers=(), inputs=()):
    declared = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "test", inputs, declared, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field_head(number, length):
    """What precedes the `length` bytes of a protobuf field."""
    return varint(number << 3 | 2) + varint(length)


def field(number, value):
    """A protobuf field that holds an integer or bytes."""
    return varint(number << 3) + varint(value) if isinstance(value, int) else field_head(number, len(value)) + value
