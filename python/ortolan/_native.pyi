from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from ortolan._types import Array

_Port = tuple[str, str, list[int | str | None], bool]
_Event = tuple[str, str, tuple[str, ...], str, int, int, int, int, int]

class _Parameter(TypedDict):
    presence: Literal["required", "optional", "repeated"]
    kind: Literal["tensor", "sequence", "map", "any"]
    types: list[str]  # ONNX's names, such as "float".
    like: int | None  # The earlier input whose element type this one shares.

class _Operator(TypedDict):
    domain: str
    name: str
    first_opset: int
    last_opset: int  # 2**31 - 1 for a range that is still open.
    inputs: list[_Parameter]
    outputs: int  # Without the optional ones.

class _Survey(TypedDict):
    inputs: list[tuple[str, str, list[int | str | None], bool]]  # The last says whether it has a default.
    outputs: list[tuple[str, str, list[int | str | None], bool]]
    node_types: list[str]
    weights: tuple[int, int, int]  # Tensors, elements and bytes.
    unsupported: list[tuple[str, str, int]]  # A type, a domain and an opset.
    steps: list[tuple[str, int]]  # A type, and how many nodes it stands for.

class _Option(TypedDict):
    name: str
    type: Literal["flag", "count", "folder", "choice"]
    default: str
    choices: list[str]
    help: str
    variable: str  # Empty if it has none.
    is_compile_option: bool

class Options:
    def __init__(self, values: dict[bytes, bytes], entries: dict[bytes, bytes]) -> None: ...
    def lend_weights(self, initializers: dict[bytes, Array], files: dict[bytes, Array]) -> None: ...
    def add_custom_libraries(self, paths: list[bytes]) -> None: ...

class RunOptions:
    terminate: bool

class Session:
    def __init__(
        self,
        source: bytes,
        is_path: bool,
        options: Options,
        custom_operators: tuple[object, ...],
        cancellation: RunOptions,
    ) -> None: ...
    def run(
        self, output_names: Iterable[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]: ...
    def _run_into(
        self,
        output_names: tuple[str, ...],
        input_feed: Mapping[str, Any],
        arrays: tuple[Any, ...],
        run_options: RunOptions | None,
    ) -> list[Any]: ...
    def explain(self) -> str: ...
    def _run_profiled(self, output_names: Iterable[str] | None, input_feed: Mapping[str, Any]) -> list[_Event]: ...
    def _start_recording(self) -> None: ...
    def _stop_recording(self) -> list[list[_Event]] | None: ...
    def _input_ports(self) -> list[_Port]: ...
    def _output_ports(self) -> list[_Port]: ...
    def _metadata(self) -> tuple[str, str, str, str, str, int, dict[str, str]]: ...
    def _source_files(self) -> list[bytes]: ...
    def _start_warning(self) -> None: ...

class Operator:
    def __init__(
        self,
        type: str,
        domain: str,
        opset: int,
        inputs: list[str],
        attributes: list[tuple[str, str, Any]],
        output_count: int,
    ) -> None: ...
    def run(self, inputs: tuple[Any, ...], /) -> list[Any] | None: ...

def set_default_seed(seed: int) -> None: ...
def check_session_entry(key: bytes, value: bytes, /) -> None: ...
def check_run_entry(key: bytes, value: bytes, /) -> None: ...
def option_table() -> list[_Option]: ...
def chrome_trace(calls: Sequence[tuple[int, Sequence[_Event]]], origin_ns: int, process: int, /) -> str: ...
def from_dlpack(capsule: object) -> Array: ...
def to_dlpack(array: object, versioned: bool) -> object: ...
def operators() -> list[_Operator]: ...
def save_model(
    source: bytes,
    is_path: bool,
    options: Options,
    custom_operators: tuple[object, ...],
    entries: dict[bytes, bytes],
    destination: bytes,
) -> None: ...
def external_files(path: bytes) -> list[str]: ...
def survey(path: bytes, options: Options) -> _Survey: ...
def vector_target() -> str: ...
