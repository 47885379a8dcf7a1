"""Options for a session and for one call, spelled as in ONNX Runtime."""

import copy
import enum
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from ortolan import _errors, _native

if TYPE_CHECKING:
    from ortolan._custom import CustomOperator

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"


class GraphOptimizationLevel(enum.IntEnum):
    """Ortolan has two levels: `ORT_DISABLE_ALL` runs the graph node by node, and any other compiles it fully."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def encoded(text: object) -> bytes:
    """A config entry's key or value, as the native module takes it."""
    return os.fsencode(text if isinstance(text, bytes | os.PathLike) else str(text))


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"there is no config entry '{key}'. Add it before reading it.")
    return entries[key]


def _refuse_weights(method: str) -> NoReturn:
    raise _errors.NotImplemented(
        f"{method} is not supported: Ortolan takes weights from the model and the files beside it. "
        "Save them there, or list them among the graph's inputs and feed them."
    )


class SessionOptions:
    """How to load a model. A session reads its options once, when it is made."""

    #: The most threads that one call uses; 0 for all usable cores. Results do not depend on it.
    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    #: Leaves out the rows that an attention mask marks as padding. In an output they come back as zeros.
    skip_padding: bool = False
    #: A folder for packed weights, which sessions then map: processes share one copy, and only the pages in use take
    #: memory. Its files may be deleted at any time.
    cache_dir: str | os.PathLike[str] | None = None
    #: The most bytes that loading may hold, and that each call may hold besides the weights. Beyond that they raise
    #: `OutOfMemory`. 0 for all that the process may use.
    memory_limit: int = 0
    #: From 3 up, warnings about the model are dropped.
    log_severity_level: int = -1
    #: Records every call until `InferenceSession.end_profiling`, which writes PREFIX_DATE_TIME.json.
    enable_profiling: bool = False
    profile_file_prefix: str = "ortolan_profile"
    #: Not supported: a session refuses any but the empty path.
    optimized_model_filepath: str = ""

    # These tune parts that Ortolan does not have, and are without effect.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_verbosity_level: int = 0
    logid: str = ""

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}
        self._custom_operators: tuple[CustomOperator, ...] = ()

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_") and not hasattr(type(self), name):
            fields = ", ".join(SessionOptions.__annotations__)
            raise AttributeError(f"SessionOptions has no field '{name}'. Its fields are {fields}.")
        super().__setattr__(name, value)

    def add_custom_operator(
        self,
        domain: str,
        name: str,
        function: Callable[..., Any],
        *,
        infer: Callable[..., Any] | None = None,
        pure: bool = False,
    ) -> None:
        """Lets `function(*inputs, **attributes)` run the nodes of this domain and type. It gives an array, or a tuple
        for several outputs. `infer` takes and gives a `TensorType` in the place of each array. If equal inputs give
        equal outputs, `pure` lets a node run at load, or in place of its twin."""
        if not isinstance(domain, str) or not isinstance(name, str):
            raise TypeError(f"the domain and the name are {domain!r} and {name!r}. Pass two strings.")
        if not callable(function) or not (infer is None or callable(infer)):
            raise TypeError(f"the function or the shape rule of {name} is not callable. Pass functions.")
        from ortolan._custom import CustomOperator

        self._custom_operators += (CustomOperator(domain, name, function, infer, bool(pure)),)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """An entry that changes a result, or the files that are read or written, is honoured or refused here."""
        _native.check_session_entry(encoded(key), encoded(value))
        self._entries = {**self._entries, key: value}

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def _anchored(self) -> "SessionOptions":
        """A copy that names the same weights in a process with another working folder."""
        twin = copy.copy(self)
        if folder := self._entries.get(_DATA_FOLDER):
            twin._entries = {**self._entries, _DATA_FOLDER: os.path.realpath(os.fsdecode(encoded(folder)))}
        return twin

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Without effect: a plan serves every size."""

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Without effect: a plan serves every size."""

    def add_initializer(self, name: str, value: object) -> NoReturn:
        _refuse_weights("add_initializer")

    def add_external_initializers(self, names: object, values: object) -> NoReturn:
        _refuse_weights("add_external_initializers")

    def add_external_initializers_from_files_in_memory(
        self, names: object, buffers: object, lengths: object
    ) -> NoReturn:
        _refuse_weights("add_external_initializers_from_files_in_memory")

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise _errors.NotImplemented(
            f"cannot load '{path}': Ortolan does not run ONNX Runtime's custom operators. "
            "Export the model with standard operators, or supply them with add_custom_operator."
        )


class RunOptions(_native.RunOptions):
    """Options for calls of `InferenceSession.run`. Only `terminate` has an effect."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    def __init__(self) -> None:
        super().__init__()
        self._entries: dict[str, str] = {}

    def add_run_config_entry(self, key: str, value: str) -> None:
        _native.check_run_entry(encoded(key), encoded(value))
        self._entries = {**self._entries, key: value}

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: object) -> NoReturn:
        raise _errors.NotImplemented("Ortolan has no LoRA adapters. Feed the adapter's weights as inputs.")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (), (dict(vars(self)), {"terminate": self.terminate})
