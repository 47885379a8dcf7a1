"""ONNX's operators as functions, without a model.

    from ortolan import ops

    rows = ops.Gather(data, indices, axis=1)
    values, positions = ops.TopK(scores, [5])

Inputs go by position, with None for an omitted one, and attributes by keyword. Three keywords are Ortolan's own:
`outputs`, the number of results; `opset`, by default the newest; and `domain`, for a name that several domains have.
"""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from ortolan import _errors, _feeds, _native
from ortolan._types import Array, as_dtype, code_of, name_of
from ortolan._value import unwrapped

if TYPE_CHECKING:
    from ortolan._native import _Operator, _Parameter

_NEED_A_MODEL = {"If", "Loop", "Scan", "SequenceMap"}
_CONSTANT_ELEMENTS = {
    "value": "undefined",
    **dict.fromkeys(["value_float", "value_floats"], "float"),
    **dict.fromkeys(["value_int", "value_ints"], "int64"),
    **dict.fromkeys(["value_string", "value_strings"], "string"),
}

#: A name, a kind and a hashable value. Floats are in hexadecimal, since 0.0 == -0.0.
_Attribute = tuple[str, str, Any]


@functools.cache
def _rows() -> "dict[str, list[_Operator]]":
    """For each name, the standard domain's rows come first, and of those the newest."""
    rows: dict[str, list[_Operator]] = {}
    for row in sorted(_native.operators(), key=lambda row: (row["domain"], -row["first_opset"])):
        if row["name"] not in _NEED_A_MODEL:
            rows.setdefault(row["name"], []).append(row)
    return rows


def __dir__() -> list[str]:
    return sorted(["Constant", *_rows()])


def Constant(**attribute: Any) -> Array:
    """ONNX's Constant, which has no kernel: the value of its one attribute, as an array."""
    if len(attribute) != 1 or not attribute.keys() <= _CONSTANT_ELEMENTS.keys():
        raise _errors.InvalidGraph(f"Constant is given {list(attribute)}. Give one of {list(_CONSTANT_ELEMENTS)}.")
    ((name, value),) = attribute.items()
    return _feeds.tensor(value, f"attribute '{name}'", _CONSTANT_ELEMENTS[name]).copy()


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    if name in _NEED_A_MODEL:
        raise AttributeError(f"{name} has a subgraph, so it needs a model. Use Python's own control flow.")
    if name not in _rows():
        raise AttributeError(f"Ortolan has no operator '{name}'. dir(ortolan.ops) lists them.")

    def operator(
        *inputs: Any, outputs: int | None = None, opset: int = 0, domain: str | None = None, **attributes: Any
    ) -> Any:
        count = _output_count(name, inputs, attributes) if outputs is None else outputs
        frozen = tuple(_freeze(key, value) for key, value in attributes.items() if value is not None)
        # A kernel carries its stream of random numbers on from call to call, but a seed should give the same again.
        make = _kernel.__wrapped__ if "seed" in attributes else _kernel
        row, kernel = make(name, domain, opset, tuple(value is not None for value in inputs), frozen, count)
        results = kernel.run(inputs) if all(type(value) is np.ndarray or value is None for value in inputs) else None
        if results is None:
            results = kernel.run(_converted(row, inputs))
        if results is None:
            raise _errors.InvalidArgument(f"{name}: an input has a type that ONNX lacks. Convert it with .astype().")
        return results[0] if count == 1 and name != "Split" else tuple(results)

    operator.__name__ = operator.__qualname__ = name
    operator.__doc__ = f"ONNX's {name}, with inputs by position and attributes by keyword."
    globals()[name] = operator
    return operator


def _output_count(name: str, inputs: tuple[Any, ...], attributes: dict[str, Any]) -> int:
    if name != "Split":
        return _rows()[name][0]["outputs"]
    sizes = inputs[1] if len(inputs) > 1 else attributes.get("split")
    return int(attributes.get("num_outputs", 1) if sizes is None else np.size(sizes))


def _freeze(name: str, value: Any) -> _Attribute:
    if isinstance(value, np.dtype | type):
        return name, "int", code_of(as_dtype(value))
    if isinstance(value, np.ndarray):
        array = _feeds.tensor(value, f"attribute '{name}'", "undefined")
        return (
            name,
            "tensor",
            (array.dtype, array.shape, tuple(array.flat) if array.dtype == object else array.tobytes()),
        )
    is_list = isinstance(value, list | tuple | range)
    items = value if is_list else (value,)
    if all(isinstance(item, int | np.integer | np.bool_) and -(2**63) <= int(item) < 2**63 for item in items):
        kind, frozen = "int", tuple[Any, ...](map(int, items))
    elif all(isinstance(item, int | float | np.integer | np.floating) for item in items):
        kind, frozen = "float", tuple(float(item).hex() for item in items)
    elif all(isinstance(item, str | bytes) for item in items):
        kind, frozen = "string", tuple(items)
    else:
        raise TypeError(f"attribute '{name}' is {value!r}. Give a number, a string, a list of either, or an array.")
    return (name, kind + "s", frozen) if is_list else (name, kind, frozen[0])


def _thaw(kind: str, value: Any) -> Any:
    if kind == "tensor":
        dtype, shape, contents = value
        return (np.array(contents, object) if dtype.kind == "O" else np.frombuffer(contents, dtype)).reshape(shape)
    if kind == "floats":
        return [float.fromhex(item) for item in value]
    return float.fromhex(value) if kind == "float" else value


@functools.lru_cache(maxsize=1024)
def _kernel(
    name: str, domain: str | None, opset: int, present: tuple[bool, ...], frozen: tuple[_Attribute, ...], outputs: int
) -> "tuple[_Operator, _native.Operator]":
    row = _find_row(name, domain, opset)
    inputs = [f"#{position}" if is_given else "" for position, is_given in enumerate(present)]
    attributes = [(key, kind, _thaw(kind, value)) for key, kind, value in frozen]
    return row, _native.Operator(name, row["domain"], opset, inputs, attributes, outputs)


def _find_row(name: str, domain: str | None, opset: int) -> "_Operator":
    rows = _rows()[name]
    wanted = rows[0]["domain"] if domain is None else "" if domain == "ai.onnx" else domain
    for row in rows:
        if row["domain"] == wanted and (opset == 0 or row["first_opset"] <= opset <= row["last_opset"]):
            return row
    offered = ", ".join(f"{row['domain'] or 'ai.onnx'} from opset {row['first_opset']}" for row in rows)
    raise _errors.NotImplemented(
        f"Ortolan has no {name} in {wanted or 'ai.onnx'}{f' at opset {opset}' if opset else ''}. Use {offered}."
    )


def _converted(row: "_Operator", inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """Arrays keep their types. Python's numbers take that of an array which the operator ties them to."""
    parameters = [row["inputs"][min(position, len(row["inputs"]) - 1)] for position in range(len(inputs))]
    groups = [_group_of(row, position) for position in range(len(inputs))]
    values = [unwrapped(value) for value in inputs]
    elements: dict[int, str] = {}
    # Arrays come first, then floats, so that Add(1, 0.5) is a sum of floats.
    for position in sorted(range(len(values)), key=lambda position: _looseness(values[position])):
        value, parameter, group = values[position], parameters[position], groups[position]
        if value is None:
            continue
        what = f"input {position} of {row['name']}"
        if isinstance(value, dict) or parameter["kind"] == "sequence" or _is_list_of_arrays(value):
            declared = "seq(tensor(undefined))" if parameter["kind"] == "sequence" else "unspecified"
            values[position] = _feeds.of_type(value, what, declared)
            continue
        is_literal = _feeds.is_literal(value)
        element = (elements.get(group) or _natural_element(value, what, parameter)) if is_literal else "undefined"
        values[position] = _feeds.tensor(value, what, element)
        elements.setdefault(group, name_of(values[position].dtype))
    return tuple(values)


def _group_of(row: "_Operator", position: int) -> int:
    """The first input whose element type this one shares."""
    position = min(position, len(row["inputs"]) - 1)
    like = row["inputs"][position]["like"]
    return position if like is None or like == position else _group_of(row, like)


def _looseness(value: Any) -> int:
    if not _feeds.is_literal(value):
        return 0
    return 1 if any(isinstance(item, float) for item in np.array(value, object).flat) else 2


def _is_list_of_arrays(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, np.ndarray) for item in value)


def _natural_element(literal: Any, what: str, parameter: "_Parameter") -> str:
    array = _feeds.tensor(literal, what, "undefined")
    found = name_of(array.dtype) if array.size else "int64"
    preferred = {"double": ["float", "double"], "int64": ["int64", "int32", "float"]}.get(found, [found])
    return next((element for element in preferred if element in parameter["types"]), found)
