"""Whether an optimised run agrees with the plain graph, on data that may be far from well behaved.

An element must be close to the plain graph's, and finite just where that is. It is excused only as far as the plain
graph is itself in doubt there: as far as that differs from its float64 twin, and from itself with some noise.
Or where one of its products overflows, since the order of the terms then decides between +inf, -inf and NaN.
"""

import copy
import functools

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from support.models import open_session, run_ortolan

NARROW_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16)


def float64_twin(model):
    twin = copy.deepcopy(model)
    for constant in twin.graph.initializer:
        if constant.data_type in NARROW_FLOATS:
            constant.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(constant).astype("f8"), constant.name))
    for declared in twin.graph.input:
        if declared.type.tensor_type.elem_type in NARROW_FLOATS:
            declared.type.tensor_type.elem_type = TensorProto.DOUBLE
    for attribute in (attribute for node in twin.graph.node for attribute in node.attribute):
        if attribute.name == "to" and attribute.i in NARROW_FLOATS:
            attribute.i = TensorProto.DOUBLE
    return twin


def with_noisy_products(model):
    """Each element of a MatMul is off by a few units in the last place, as with another order of its terms."""
    noisy = copy.deepcopy(model)
    del noisy.graph.node[:]
    for node in model.graph.node:
        noisy.graph.node.append(node)
        if node.op_type == "MatMul":
            name = node.output[0]
            exact, factor = f"{name}/exact", f"{name}/factor"
            noisy.graph.node[-1].output[0] = exact
            noise = {"low": 1 - 3e-7, "high": 1 + 3e-7, "seed": float(len(noisy.graph.node))}
            noisy.graph.node.append(helper.make_node("RandomUniformLike", [exact], [factor], **noise))
            noisy.graph.node.append(helper.make_node("Mul", [exact, factor], [name]))
    return noisy


def map_floats(function, feeds):
    return {name: function(value) if value.dtype.kind == "f" else value for name, value in feeds.items()}


def as_float64(feeds):
    return map_floats(lambda x: x.astype("f8"), feeds)


def distance(a, b):
    """Zero between two elements that are not finite, and infinite between such an element and a finite one."""
    a, b = a.astype("f8"), b.astype("f8")
    with np.errstate(invalid="ignore"):
        return np.where(
            np.isfinite(a) & np.isfinite(b), abs(a - b), np.where(np.isfinite(a) | np.isfinite(b), np.inf, 0)
        )


class Oracle:
    """`channels` is the axis whose elements are sums over the same terms, and so share their rounding errors."""

    def __init__(self, model, channels):
        self.model, self.channels, self.plain = model, channels, open_session(model, optimize=False)

    @functools.cached_property
    def twin(self):
        return open_session(float64_twin(self.model), optimize=False)

    @functools.cached_property
    def noisy(self):
        return open_session(with_noisy_products(self.model), optimize=False)

    def across_channels(self, errors):
        return errors.max(self.channels, keepdims=True, initial=0) if errors.ndim > 1 else errors

    def doubt(self, name, feeds, expected, runs):
        random = np.random.default_rng(0)
        others = self.twin.run([name], as_float64(feeds))
        for _ in range(runs):
            moved = map_floats(lambda x: (x * random.uniform(1 - 1e-5, 1 + 1e-5, x.shape)).astype(x.dtype), feeds)
            others += self.noisy.run([name], moved)
        return self.across_channels(np.max([distance(other, expected) for other in others], axis=0))

    def a_product_overflows(self, feeds):
        model = copy.deepcopy(self.model)
        del model.graph.output[:]
        products = [node.output[0] for node in model.graph.node if node.op_type == "MatMul"]
        model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in products)
        if not products:
            return False
        narrow = run_ortolan(model, feeds, optimize=False)
        wide = run_ortolan(float64_twin(model), as_float64(feeds), optimize=False)
        return any(np.any(np.isfinite(b) & ~np.isfinite(a)) for a, b in zip(narrow, wide, strict=True))

    def check(self, names, feeds, results):
        for name, got, expected in zip(names, results, self.plain.run(names, feeds), strict=True):
            assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
            size = self.across_channels(np.nan_to_num(abs(expected.astype("f8")), posinf=0))
            errors, allowed = distance(got, expected), 2e-4 + 1e-4 * size
            wrong = errors > allowed
            # A rounding that seldom flips takes many runs to show.
            for runs in (8, 256):
                if wrong.any():
                    wrong = errors > allowed + 4 * self.doubt(name, feeds, expected, runs)
            assert not wrong.any() or self.a_product_overflows(feeds), (
                f"{name} is {got[wrong]}, not {expected[wrong]}, at {np.argwhere(wrong)[0]}"
            )
