"""Exceptions, under ONNX Runtime's names where it has one."""


class Error(RuntimeError):
    """The base of all of Ortolan's exceptions. A message says what failed, why, and how to mend it."""


class InvalidArgument(Error, ValueError):
    """An input is missing, or its name, type, shape or contents do not suit the model."""


class NoSuchFile(Error):
    """A model or its external data cannot be opened."""


class InvalidProtobuf(Error):
    """The bytes are not an ONNX model."""


class InvalidGraph(Error):
    """The model breaks ONNX's rules, or uses an unknown operator."""


class NotImplemented(Error):
    """The request is valid, but needs something that Ortolan lacks."""


class Fail(Error):
    """Any other failure."""


class OutOfMemory(Fail, MemoryError):
    """The model or a call needs more memory than the process may use."""


class Cancelled(Fail):
    """`RunOptions.terminate` stopped the call."""


class ModelLoadCanceled(Error):
    """`SessionOptions.set_load_cancellation_flag` stopped the loading."""


class OperatorFailed(Fail):
    """A custom operator raised the exception that is this one's `__cause__`, or gave what it should not."""


class ModelWarning(UserWarning):
    """Something is odd about a model, which runs all the same."""


# Ortolan never raises these. They let `except` clauses written for ONNX Runtime stand.
class DeviceReset(Error): ...


class EngineError(Error): ...


class EPFail(Error): ...


class ModelLoaded(Error): ...


class ModelRequiresCompilation(Error): ...


class NotFound(Error): ...


class NoModel(Error): ...


class RuntimeException(Error): ...
