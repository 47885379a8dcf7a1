"""Feeds from files, or made up."""

import argparse
import json
import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ortolan import InferenceSession, InvalidArgument, NodeArg, _feeds
from ortolan._cli.common import Failure, require
from ortolan._cli.output import type_and_shape
from ortolan._types import dtype_of, kind_of

Feeds = dict[str, Any]

#: For axes whose size nothing gives, where 1 fails. Networks that halve an image need a multiple of their stride.
_LARGER_SIZES = (64, 224, 256, 640, 1024, 16000)
_MOST_GUESSED_ELEMENTS = 1 << 24


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="a .npy, .pb or .json file for one input, or a .npz or a JSON object for several",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    options: dict[str, Any] = {"action": "append", "default": [], "type": _sizes}
    parser.add_argument("--dim", metavar="NAME=SIZE", help="a named axis of made-up inputs; default 1", **options)
    parser.add_argument("--shape", metavar="INPUT=SIZE,...", help="the whole shape of a made-up input", **options)


def read(session: InferenceSession, specifications: list[str]) -> Feeds:
    ports = {port.name: port for port in session.get_inputs() + session.get_overridable_initializers()}
    feeds: Feeds = {}
    for specification in specifications:
        for name, value in _read_one(specification, session, ports).items():
            if name in feeds:
                raise Failure(f"input '{name}' is given a second time by '{specification}'. Give it once.")
            if name not in ports:
                raise Failure(f"'{specification}' gives '{name}', which the model does not take. Use {list(ports)}.")
            feeds[name] = None if value is None else _converted(value, ports[name])
    return feeds


def read_or_make_up(session: InferenceSession, arguments: argparse.Namespace) -> tuple[Feeds, dict[str, str]]:
    """The feeds, and a few words on each."""
    given = read(session, arguments.input)
    missing = [p for p in session.get_inputs() if p.name not in given and not p.type.startswith("optional")]
    dims, shapes = dict(arguments.dim), dict(arguments.shape)
    _check_names("--shape", shapes, [port.name for port in missing])
    _check_names("--dim", dims, [size for port in missing for size in port.shape if isinstance(size, str)])
    for name, sizes in dims.items():
        if len(sizes) != 1:
            raise Failure(f"--dim gives '{name}' {len(sizes)} sizes. Give one.")

    known: dict[object, int] = {}
    for port in session.get_inputs():
        known.update(zip(port.shape, shapes.get(port.name, getattr(given.get(port.name), "shape", ())), strict=False))
    known.pop(None, None)
    known.update((name, sizes[0]) for name, sizes in dims.items())

    def shapes_with(guess: int) -> dict[str, list[int]]:
        """A first axis is a batch, unless it is the only one."""
        return {
            port.name: [
                size if isinstance(size, int) else known.get(size, guess if axis or len(port.shape) == 1 else 1)
                for axis, size in enumerate(port.shape)
            ]
            for port in missing
        } | shapes

    feeds = _first_that_runs(session, given, missing, [shapes_with(guess) for guess in (1, *_LARGER_SIZES)])
    return feeds, {name: type_and_shape(value) + " (made up)" * (name not in given) for name, value in feeds.items()}


def _first_that_runs(
    session: InferenceSession, given: Feeds, missing: list[NodeArg], candidates: list[dict[str, list[int]]]
) -> Feeds:
    """Completes the feeds with the first shapes that the model accepts."""

    def feeds_with(shapes: dict[str, list[int]]) -> Feeds:
        random = np.random.default_rng(0)
        return given | {port.name: _made_up(port, shapes[port.name], random) for port in missing}

    first = candidates[0]
    if candidates[1] == first:
        return feeds_with(first)
    errors: list[Exception] = []
    for shapes in candidates:
        if errors and sum(map(math.prod, shapes.values())) > _MOST_GUESSED_ELEMENTS:
            break
        feeds = feeds_with(shapes)
        try:
            session.run(None, feeds)
        except InvalidArgument as error:
            errors.append(error)
        else:
            return feeds
    name = next(name for name in first if first[name] != candidates[1][name])
    raise Failure(
        f"the model fails on made-up inputs of every size that was tried. With '{name}' of shape {first[name]}: "
        f"{errors[0]}\nGive the sizes with --shape {name}=SIZE,... or --dim NAME=SIZE, or real inputs with --input."
    )


def _sizes(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    if not name or not all(size.strip().isdecimal() for size in sizes.split(",")):
        raise argparse.ArgumentTypeError(f"'{text}' is not a name, an = and sizes")
    return name, [int(size) for size in sizes.split(",")]


def _check_names(option: str, given: dict[str, Any], names: list[str]) -> None:
    for name in given.keys() - names:
        advice = f"Use one of {sorted(set(names))}." if names else "Leave it out."
        raise Failure(f"{option} names '{name}', which is not among those of the inputs to make up. {advice}")


def _made_up(port: NodeArg, shape: list[int], random: np.random.Generator) -> Any:
    if not port.type.startswith("tensor("):
        raise Failure(f"input '{port.name}' is a {port.type}, which cannot be made up. Give it with --input.")
    dtype = dtype_of(port.type.removeprefix("tensor(").removesuffix(")"))
    try:
        if kind_of(dtype) in ("float", "complex"):
            return np.asarray(random.standard_normal(shape, np.float32)).astype(dtype)
        # 1 is valid as a token, a token type, a length and a position, and as a mask it hides nothing.
        return np.full(shape, "text" if dtype.kind == "O" else 1, dtype)
    except (ValueError, MemoryError) as error:
        raise Failure(f"cannot make up '{port.name}' with shape {shape}: {error}. Give smaller sizes.") from error


def _converted(value: Any, port: NodeArg) -> Any:
    """Once and for all, so that no timed call converts, and ONNX Runtime takes the same feeds."""
    if "map(" not in port.type:
        return _feeds.convert(value, port.name, port.type)
    if port.type.startswith("map(int") and isinstance(value, dict):
        return {int(key) if key.removeprefix("-").isdecimal() else key: item for key, item in value.items()}
    return value


def _read_one(specification: str, session: InferenceSession, ports: dict[str, NodeArg]) -> Feeds:
    name = max((name for name in ports if specification.startswith(name + "=")), key=len, default=None)
    path = Path(specification if name is None else specification[len(name) + 1 :])
    if name is None and "=" in specification and not path.exists():
        raise Failure(f"'{specification}' is no file, and begins with no input's name. Use one of {list(ports)}.")
    own_name, value = _read_file(path)
    only = session.get_inputs()[0] if len(session.get_inputs()) == 1 else None
    if name is not None:
        return {name: value}
    if isinstance(value, dict) and not (only and only.type.startswith("map(") and only.name not in value):
        return value
    if own_name in ports:
        return {own_name: value}
    if only is None:
        raise Failure(f"'{path}' does not say which input it is for. Write NAME={path}, with one of {list(ports)}.")
    return {only.name: value}


def _read_file(path: Path) -> tuple[str, Any]:
    """The name that the file suggests for its contents, and those."""
    suffix = path.suffix.lower()
    try:
        if suffix in (".npy", ".npz"):
            loaded = np.load(path)
            if isinstance(loaded, np.ndarray):
                return path.stem, loaded
            with loaded:
                return path.stem, dict(loaded)
        if suffix == ".pb":
            return _read_proto(path)
        if suffix in (".json", ""):
            return path.stem, json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise Failure(f"cannot read '{path}': {error.strerror or error}. Check the path.") from error
    except (ValueError, EOFError, RecursionError, zipfile.BadZipFile) as error:
        advice = "Save arrays with numpy.save, and strings with dtype=str" if "np" in suffix else _json_advice(error)
        raise Failure(f"cannot read '{path}': {str(error).partition('. ')[0].rstrip('.')}. {advice}.") from error
    raise Failure(f"'{path}' has no known suffix. Give a .npy, .npz, .pb or .json file.")


def _json_advice(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return "Save it in UTF-8 or UTF-16"
    if isinstance(error, json.JSONDecodeError):
        before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip()
        if not before and not after:
            return "The file is empty. Write the values in it"
        if after.startswith(("//", "/*", "#")):
            return "JSON has no comments. Remove them"
        if "trailing comma" in error.msg or (before.endswith(",") and after.startswith(("]", "}"))):
            return "JSON allows no comma after the last item. Remove it"
    return 'Write JSON such as {"x": [[1, 2], [3, 4]]}'


def _read_proto(path: Path) -> tuple[str, Any]:
    onnx = require("onnx", "reading a .pb file")
    contents = path.read_bytes()
    try:
        tensor = onnx.TensorProto.FromString(contents)
        return tensor.name, onnx.numpy_helper.to_array(tensor, str(path.parent))
    except Exception as error:
        raise Failure(f"cannot read '{path}': {error}. Give a serialised TensorProto.") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"an object has the key '{key}' twice")
        result[key] = value
    return result
