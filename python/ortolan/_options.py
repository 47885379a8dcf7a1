"""Options for a session and for one call, spelled as in ONNX Runtime."""

import copy
import enum
import operator
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from ortolan import _errors, _native, _weights
from ortolan._devices import CPU_PROVIDER, OrtEpDevice, OrtExecutionProviderDevicePolicy
from ortolan._types import Array
from ortolan._value import OrtValue, unwrapped

if TYPE_CHECKING:
    from ortolan._custom import CustomOperator

DATA_FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"
#: The rows of the engine's table of options, by name.
OPTIONS = {row["name"]: row for row in _native.option_table()}
_MAX_THREADS = 4096
_global_threads: object = 0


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


def option_text(name: str, value: Any) -> bytes:
    """A Python value of an option, as the table's parser takes it."""
    match OPTIONS[name]["type"]:
        case "flag":
            return b"1" if value else b"0"
        case "count":
            if not hasattr(value, "__index__"):
                raise _errors.InvalidArgument(f"{name} is {value!r}. Give a whole number, from 0 up.")
            return encoded(min(operator.index(value), sys.maxsize))
        case "folder":
            if not isinstance(value, str | bytes | os.PathLike | None):
                raise _errors.InvalidArgument(f"{name} is {value!r}. Give the path of a folder, or None.")
            return encoded(value or "")
        case "choice":
            return encoded(value)


def _default(name: str) -> object:
    text = OPTIONS[name]["default"]
    match OPTIONS[name]["type"]:
        case "flag":
            return text == "1"
        case "count":
            return int(text)
        case _:
            return text or None


def _threads(count: Any) -> object:
    if not hasattr(count, "__index__") or not 0 <= count <= _MAX_THREADS:
        raise _errors.InvalidArgument(
            f"intra_op_num_threads is {count!r}. Give an integer from 1 to {_MAX_THREADS}, or 0 for all cores."
        )
    return count


def _optimize(level: object) -> bool:
    if level not in list(GraphOptimizationLevel):
        raise _errors.InvalidArgument(
            f"graph_optimization_level is {level!r}. Give a member of ortolan.GraphOptimizationLevel."
        )
    return level != GraphOptimizationLevel.ORT_DISABLE_ALL


#: The options for which ONNX Runtime has a field: that field, and the function from its value to the option's.
_ONNXRUNTIME_FIELDS: dict[str, tuple[str, Callable[[Any], object]]] = {
    "threads": ("intra_op_num_threads", _threads),
    "optimize": ("graph_optimization_level", _optimize),
}


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"there is no config entry '{key}'. Add it before reading it.")
    return entries[key]


def _add_libraries(options: _native.Options, paths: Sequence[bytes]) -> None:
    if paths:
        from ortolan._libraries import own_instance

        options.add_custom_libraries([own_instance(path) for path in paths])


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    """The first number becomes the `intra_op_num_threads` of new sessions that turn off `use_per_session_threads`."""
    global _global_threads
    _global_threads = _threads(intra_op_num_threads)


def set_seed(seed: int) -> None:
    """Makes the random operators of sessions that are loaded from now on repeatable. A node's own seed comes first."""
    if not -(2**63) <= operator.index(seed) < 2**63:
        raise _errors.InvalidArgument(f"the seed is {seed}. Give one that fits in an int64.")
    _native.set_default_seed(operator.index(seed))


def warn_of_other_provider(name: str, stacklevel: int) -> None:
    if name != CPU_PROVIDER:
        warnings.warn(f"Ortolan has no provider '{name}', and runs the model on the CPU.", stacklevel=stacklevel + 1)


class SessionOptions:
    """How to load a model. A session reads its options once, when it is made."""

    #: The most threads that one call uses; 0 for all usable cores. Results do not depend on it.
    intra_op_num_threads: int = 0
    #: Without it, a number from `set_global_thread_pool_sizes` takes the place of `intra_op_num_threads`.
    use_per_session_threads: bool = True
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL

    # The table of options gives these their defaults.
    #: "highest", "high" or "medium". The last two trade exactness for speed and memory: a float model's relative error
    #: is about 2e-4 at "high", and 0.03 at "medium".
    precision: str
    #: Leaves out the rows that an attention mask marks as padding. In an output they come back as zeros.
    skip_padding: bool
    #: A folder for packed weights, which sessions then map: processes share one copy, and only the pages in use take
    #: memory. Its files may be deleted at any time.
    cache_dir: str | os.PathLike[str] | None
    #: The most bytes that loading may hold, and that each call may hold besides the weights. Beyond that they raise
    #: `OutOfMemory`. 0 for all that the process may use.
    memory_limit: int
    #: Where the model's external data lies, if not in its own folder.
    external_data_dir: str | os.PathLike[str] | None
    #: Makes all arithmetic in a call take denormal numbers for zero.
    flush_denormals: bool

    #: From 3 up, warnings about the model are dropped.
    log_severity_level: int = -1
    #: Records every call until `InferenceSession.end_profiling`, which writes PREFIX_DATE_TIME.json.
    enable_profiling: bool = False
    profile_file_prefix: str = "ortolan_profile"
    #: Where a new session writes an equivalent ONNX model, with its constants folded and nothing fused.
    optimized_model_filepath: str | os.PathLike[str] = ""

    # These tune parts that Ortolan does not have, and are without effect.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_verbosity_level: int = 0
    logid: str = ""

    # A pickle of an earlier release lacks these.
    _initializers: Mapping[str, object] = {}
    _external_files: Mapping[str, _weights.FileInMemory] = {}
    _custom_libraries: tuple[bytes, ...] = ()
    _has_providers: bool = False

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}
        self._custom_operators: tuple[CustomOperator, ...] = ()

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_") and not hasattr(type(self), name):
            fields = ", ".join(field for field in {**SessionOptions.__annotations__, **_DEFAULTS} if field[0] != "_")
            raise AttributeError(f"SessionOptions has no field '{name}'. Its fields are {fields}.")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has a flag of its own."""
        return {name: value for name, value in vars(self).copy().items() if name != "_cancellation"}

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
        if folder := option_text("external_data_dir", self.external_data_dir):
            twin.external_data_dir = os.fsdecode(os.path.realpath(folder))
        for key in DATA_FOLDER_ENTRY, "ortolan.external_data_dir":
            if folder := encoded(self._entries.get(key, "")):
                twin._entries = {**twin._entries, key: os.fsdecode(os.path.realpath(folder))}
        return twin

    def _to_native(self) -> _native.Options:
        """Only the fields that the program has set count, so that the environment can supply the others."""
        values = {}
        for name in OPTIONS:
            field, convert = _ONNXRUNTIME_FIELDS.get(name, (name, lambda value: value))
            value = getattr(self, field)
            if field in vars(self) or value is not getattr(SessionOptions, field):
                values[encoded(name)] = option_text(name, convert(value))
        if _global_threads and not self.use_per_session_threads:
            values[b"threads"] = option_text("threads", _global_threads)
        options = _native.Options(values, self._encoded_entries())
        _add_libraries(options, self._custom_libraries)
        if self._initializers or self._external_files:
            from ortolan._feeds import tensor

            options.lend_weights(
                {
                    encoded(name): tensor(value, f"initializer '{name}'", "undefined")
                    for name, value in self._initializers.items()
                },
                {encoded(name): file.contents() for name, file in self._external_files.items()},
            )
        return options

    def _encoded_entries(self) -> dict[bytes, bytes]:
        return {encoded(key): encoded(value) for key, value in self._entries.items()}

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Without effect: a plan serves every size."""

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Without effect: a plan serves every size."""

    def add_initializer(self, name: str, value: OrtValue | Array) -> None:
        """Takes the place of the model's initializer of this name, type and shape. A session reads it at load."""
        self.add_external_initializers([name], [value])

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue | Array]) -> None:
        """As `add_initializer` for each. The files in which the model looks for them need not exist."""
        _weights.check_lengths(names=names, values=values)
        self._initializers = _weights.extended(self._initializers, names, [unwrapped(value) for value in values])

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """The contents of files of external data, each under the location that the model gives."""
        _weights.check_lengths(names=names, buffers=buffers, lengths=lengths)
        files = [_weights.FileInMemory(*file) for file in zip(names, buffers, lengths, strict=True)]
        self._external_files = _weights.extended(self._external_files, names, files)

    def register_custom_ops_library(self, path: str | os.PathLike[str]) -> None:
        """Adds the operators of a shared library that was written for ONNX Runtime, such as onnxruntime-extensions."""
        name = os.fsencode(path)
        # A bare name is for the system to find.
        name = os.path.abspath(name) if b"/" in name else name
        _add_libraries(_native.Options({}, {}), [name])
        self._custom_libraries += (name,)

    def set_load_cancellation_flag(self, cancel: bool) -> None:
        """While it is set, from any thread, loading with these options stops with `ModelLoadCanceled`."""
        self._load_cancellation().terminate = bool(cancel)

    def _load_cancellation(self) -> _native.RunOptions:
        """`setdefault` is atomic, so the thread that loads and the one that cancels get the same flag."""
        flag: _native.RunOptions = vars(self).setdefault("_cancellation", _native.RunOptions())
        return flag

    def add_provider(self, provider_name: str, provider_options: Mapping[str, str], /) -> None:
        warn_of_other_provider(CPU_PROVIDER if provider_name == "CPU" else provider_name, stacklevel=2)
        self._has_providers = True

    def add_provider_for_devices(self, devices: Sequence[OrtEpDevice], provider_options: Mapping[str, str], /) -> None:
        if list(devices) != [OrtEpDevice()]:
            raise _errors.InvalidArgument("Ortolan has one device. Give that alone, from get_ep_devices().")
        self._has_providers = True

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy, /) -> None:
        """Every policy finds the CPU."""
        self._has_providers = True

    def has_providers(self) -> bool:
        """Whether one of the three methods above has been called."""
        return self._has_providers


_DEFAULTS = {name: _default(name) for name in OPTIONS if name not in _ONNXRUNTIME_FIELDS}
for _name, _value in _DEFAULTS.items():
    setattr(SessionOptions, _name, _value)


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
