"""`InferenceSession`, and what it tells of its model."""

import copy
import functools
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from ortolan import _errors, _native
from ortolan._binding import IOBinding
from ortolan._devices import CPU_PROVIDER, OrtDevice, OrtEpDevice, OrtMemoryInfo, cpu_memory
from ortolan._options import SessionOptions, warn_of_other_provider
from ortolan._sources import Bytes, File
from ortolan._types import ElementType
from ortolan._value import OrtValue, OrtValueVector, unwrapped

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from ortolan._profile import Profile

_ERRORS_ONLY = 3

Provider = str | tuple[str, Mapping[str, Any]]


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


class NodeArg(NamedTuple):
    """An input or an output of a model."""

    name: str
    #: Such as "tensor(float)" or "seq(map(int64,tensor(float)))".
    type: str
    #: A size, a name or None for each axis. Empty for a scalar, an unknown rank and a non-tensor alike.
    shape: list[int | str | None]


class ModelMetadata(NamedTuple):
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession(_native.Session):
    """A compiled model, from a path, its bytes or a `ModelProto`. Any number of threads may `run` it at once."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview | ModelProto,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: object,
    ) -> None:
        options = self._sess_options = _checked_options(sess_options)
        _warn_of_other_providers(providers)
        self._model_path = os.fsdecode(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else None
        source = _model_bytes(path_or_bytes) if self._model_path is None else _path_bytes(self._model_path)
        self._source = Bytes.shared(source) if self._model_path is None else File.at(self._model_path)
        # The native session holds them weakly.
        self._custom_operators = options._custom_operators
        model = source, self._model_path is not None, options._to_native(), self._custom_operators
        try:
            _native.Session.__init__(self, *model, (sess_options or SessionOptions())._load_cancellation())
        except _errors.Cancelled as error:
            raise _errors.ModelLoadCanceled(*error.args) from None
        self._files = [File.at(os.fsdecode(path)) for path in self._source_files()]
        if options.optimized_model_filepath:
            _native.save_model(*model, options._encoded_entries(), os.fsencode(options.optimized_model_filepath))
        if options.log_severity_level < _ERRORS_ONLY:
            self._start_warning()
        self._profiling_start_ns = time.time_ns() if options.enable_profiling else 0
        if options.enable_profiling:
            self._start_recording()

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the model's path if it has one, and otherwise its bytes."""
        source = self._source
        for file in [source, *self._files]:
            if isinstance(file, File) and File.at(file.path) != file:
                raise _errors.NoSuchFile(
                    f"cannot pickle the session: '{file.path}' has changed or gone since it was loaded. "
                    "Keep the file as it is, or make the session from bytes that hold all its weights."
                )
        model = source.path if isinstance(source, File) else source.contents
        set_by_loading = ("_source", "_files", "_model_path", "_custom_operators")
        state = {name: value for name, value in vars(self).items() if name not in set_by_loading}
        return (
            _load_again,
            (type(self), model, self._sess_options, {file: file.digest() for file in self._files}),
            state,
        )

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: _native.RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread then calls `callback(results, user_data, error)`, with "" for no error."""
        names, feeds = copy.copy(output_names), dict(input_feed)

        def run_and_report() -> None:
            try:
                results, message = _native.Session.run(self, names, feeds, run_options), ""
            except Exception as error:
                results, message = [], str(error) or repr(error)
            try:
                callback(results, user_data, message)
            except Exception as error:
                sys.excepthook(type(error), error, error.__traceback__)

        _background(os.getpid()).submit(run_and_report)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: _native.RunOptions | None = None,
    ) -> list[OrtValue]:
        feeds = {name: unwrapped(value) for name, value in input_dict_ort_values.items()}
        return [OrtValue(result) for result in _native.Session.run(self, output_names, feeds, run_options)]

    def run_with_ortvaluevector(
        self,
        run_options: _native.RunOptions | None,
        feed_names: Sequence[str],
        feeds: OrtValueVector,
        fetch_names: Sequence[str],
        fetches: OrtValueVector,
        fetch_devices: Sequence[OrtDevice],
    ) -> None:
        """The results are added to `fetches` if it is empty, and are otherwise written into its tensors."""
        if len(feeds) != len(feed_names) or len(fetches) not in (0, len(fetch_names)):
            raise _errors.InvalidArgument(
                f"there are {len(feeds)} feeds for {len(feed_names)} names, and {len(fetches)} fetches for "
                f"{len(fetch_names)}. Give a value for each name, or no fetches at all."
            )
        for device in fetch_devices:
            device._check()
        named = dict(zip(feed_names, feeds, strict=True))
        if len(fetches) == 0:
            for result in self.run_with_ort_values(fetch_names, named, run_options):
                fetches.push_back(result)
            return
        binding = IOBinding(self)
        for name, value in named.items():
            binding.bind_ortvalue_input(name, value)
        for name, value in zip(fetch_names, fetches, strict=True):
            binding.bind_ortvalue_output(name, value)
        binding._run(self, run_options)

    def create_ortvalue_from_shape_and_type(
        self, shape: Sequence[int], element_type: ElementType, device_type: str, device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: _native.RunOptions | None = None) -> None:
        iobinding._run(self, run_options)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no default."""
        return [
            NodeArg(name, type_, shape) for name, type_, shape, has_default in self._input_ports() if not has_default
        ]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default."""
        return [NodeArg(name, type_, shape) for name, type_, shape, has_default in self._input_ports() if has_default]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg(name, type_, shape) for name, type_, shape, _ in self._output_ports()]

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [cpu_memory() for _ in self.get_inputs()]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [cpu_memory() for _ in self.get_outputs()]

    def get_input_epdevices(self) -> list[OrtEpDevice]:
        return [OrtEpDevice() for _ in self.get_inputs()]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(*self._metadata())

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(
        self, providers: Sequence[Provider] | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        _warn_of_other_providers(providers)

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        """Without effect: they tune other providers."""

    def disable_fallback(self) -> None:
        """Without effect: there is one provider."""

    def enable_fallback(self) -> None:
        """Without effect: there is one provider."""

    def profile(
        self, input_feed: Mapping[str, Any], *, runs: int = 10, output_names: Sequence[str] | None = None
    ) -> "Profile":
        """Times every step of the plan over `runs` calls, after one that warms up. Print the result for a table."""
        if runs < 1:
            raise _errors.InvalidArgument(f"runs is {runs}. Profile at least 1.")
        calls = [self._run_profiled(output_names, input_feed) for _ in range(runs + 1)]
        return _profile_of(calls[1:])

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_ns

    def end_profiling(self) -> str:
        """Ends what `enable_profiling` began. Returns the path of a Chrome trace, or "" if nothing was recording."""
        calls = self._stop_recording()
        if calls is None:
            return ""
        seconds, microseconds = divmod(time.time_ns() // 1000, 10**6)
        stamp = time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(seconds))
        path = f"{os.fspath(self._sess_options.profile_file_prefix)}_{stamp}_{microseconds:06}.json"
        _profile_of(calls).save_trace(path)
        return path


def _profile_of(calls: Sequence[Sequence[Any]]) -> "Profile":
    from ortolan._profile import Event, Profile

    return Profile([[Event(*event) for event in call] for call in calls])


def _load_again(
    kind: type[InferenceSession],
    model: str | bytes,
    options: SessionOptions,
    digests: Mapping[File, bytes] | None = None,
) -> InferenceSession:
    session = kind.__new__(kind)
    options = copy.copy(options)
    options.optimized_model_filepath = ""  # Only the original writes it.
    InferenceSession.__init__(session, model, options)
    for file in session._files:
        if digests and file not in digests and file.digest() not in digests.values():
            raise _errors.NoSuchFile(
                f"cannot unpickle the session: '{file.path}' has changed since it was pickled. "
                "Put the earlier file back, or make a new session."
            )
    return session


@functools.cache
def _background(process: int) -> "Executor":
    """Threads do not survive a fork, so each process has its own. They are few, since each call uses the whole pool."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(4, "ortolan")


def _checked_options(options: SessionOptions | None) -> SessionOptions:
    if options is None:
        return SessionOptions()
    if not isinstance(options, SessionOptions):
        kind = type(options)
        raise TypeError(f"sess_options is a {kind.__module__}.{kind.__name__}. Pass an ortolan.SessionOptions.")
    return options._anchored()


def _warn_of_other_providers(providers: Sequence[Provider] | None) -> None:
    for provider in [providers] if isinstance(providers, str) else providers or []:
        warn_of_other_provider(provider if isinstance(provider, str) else provider[0], stacklevel=3)


def _path_bytes(path: str) -> bytes:
    if "\0" in path:
        raise _errors.NoSuchFile(f"the path {path[:80]!r} holds a null character. Pass a model's contents as bytes.")
    return os.fsencode(path)


def _model_bytes(model: object) -> bytes:
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return bytes(model.SerializeToString())
    raise TypeError(f"the model is a {type(model).__name__}. Pass a path, the bytes of an ONNX file, or a ModelProto.")
