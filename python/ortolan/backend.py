"""ONNX's backend interface. This is the only module of the package that needs `onnx`.

import ortolan.backend

outputs = ortolan.backend.prepare(model).run([x, y])
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from ortolan import _errors
from ortolan._options import SessionOptions
from ortolan._session import InferenceSession

__all__ = ["Backend", "PreparedModel", "is_compatible", "prepare", "run", "run_model", "run_node", "supports_device"]

Model = onnx.ModelProto | bytes | str | os.PathLike[str]


class PreparedModel(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self._input_names = [port.name for port in session.get_inputs()]
        self._results = base.namedtupledict("Outputs", [port.name for port in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a mapping by name, a list in the model's order, or one array. Gives outputs by position and by name."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(self._input_names):
                raise _errors.InvalidArgument(
                    f"{len(values)} inputs were given, but the model takes {len(self._input_names)}. "
                    f"Give {self._input_names} in that order, or a mapping by name."
                )
            inputs = dict(zip(self._input_names, values, strict=True))
        return self._results(*self.session.run(None, inputs))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: Model, device: str = "CPU", **kwargs: Any) -> bool:
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: Model, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        """Keywords that name an attribute of `SessionOptions` set it. Others, such as a test's `rtol`, are ignored."""
        if not cls.supports_device(device):
            raise _errors.InvalidArgument(f"the device is '{device}', but Ortolan runs on CPUs only. Pass 'CPU'.")
        options = SessionOptions()
        for name, value in kwargs.items():
            if hasattr(options, name):
                setattr(options, name, value)
        return PreparedModel(InferenceSession(model, options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Takes an array for each input that the node names. `opset_version` defaults to the newest."""
        names = [name for name in node.input if name]
        feeds = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True)}
        graph = onnx.helper.make_graph(
            [node],
            node.op_type,
            [_declare(name, value) for name, value in feeds.items()],
            [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        domain = node.domain if "opset_version" in kwargs else ""
        imports = [onnx.helper.make_opsetid(domain, kwargs.get("opset_version", onnx.defs.onnx_opset_version()))]
        return cls.run_model(onnx.helper.make_model(graph, opset_imports=imports), feeds, device, **kwargs)


def _declare(name: str, value: np.ndarray[Any, np.dtype[Any]]) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run = run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
