"""ONNX's own backend cases. Generating them is slow, so they are kept in the user's cache folder."""

import os
import pickle
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
import onnx
from onnx import numpy_helper

DATA = Path(onnx.__file__).parent / "backend/test/data"


class Case(NamedTuple):
    model: bytes
    #: Pairs of inputs and expected outputs.
    data_sets: list
    rtol: float = 1e-3
    atol: float = 1e-7


def read_folder(folder):
    """A case in the layout of ONNX's test data: model.onnx, and test_data_set_N/{input,output}_N.pb."""
    graph = onnx.load(folder / "model.onnx").graph

    def read(data_set, role, ports):
        paths = [data_set / f"{role}_{k}.pb" for k in range(len(ports))]
        return [_read_value(path, port.type) for path, port in zip(paths, ports, strict=True) if path.exists()]

    data_sets = [
        (read(data_set, "input", graph.input), read(data_set, "output", graph.output))
        for data_set in sorted(folder.glob("test_data_set_*"))
    ]
    return Case((folder / "model.onnx").read_bytes(), data_sets)


def _read_value(path, declared):
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def _generate():
    from onnx.backend.test.loader import load_model_tests

    def plain(values):
        return [numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value for value in values]

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        node_cases = load_model_tests(kind="node")
    for case in node_cases:
        data_sets = [(plain(inputs), plain(outputs)) for inputs, outputs in case.data_sets]
        yield case.name, Case(case.model.SerializeToString(), data_sets, case.rtol, case.atol)
    for model in (DATA / "simple").glob("*/model.onnx"):
        yield model.parent.name, read_folder(model.parent)


def _cache():
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ortolan"
    folder = root / f"onnx-cases-{onnx.__version__}-{np.__version__}-{ml_dtypes.__version__}"
    if not folder.exists():
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root) as temporary:
            draft = Path(temporary, "cases")
            draft.mkdir()
            for name, case in _generate():
                (draft / name.removeprefix("test_")).write_bytes(pickle.dumps(tuple(case)))
            if not folder.exists():
                draft.rename(folder)
    return folder


def names():
    return sorted(os.listdir(_cache()))


def load(name):
    return Case(*pickle.loads((_cache() / name).read_bytes()))


def assert_matches(got, expected, rtol, atol):
    """ONNX's own comparison, but that it also checks the lengths of sequences, and takes empty optionals."""
    if expected is None:
        assert got is None
    elif isinstance(expected, list | tuple):
        assert isinstance(got, list | tuple)
        for pair in zip(got, expected, strict=True):
            assert_matches(*pair, rtol, atol)
    else:
        expected = np.asarray(expected)
        is_text = expected.dtype.kind in "OU"
        assert (got.dtype, got.shape) == (object if is_text else expected.dtype, expected.shape)
        if "float" in expected.dtype.name:
            rtol = max(rtol, 2**-6) if expected.dtype.name == "bfloat16" else rtol
            np.testing.assert_allclose(got.astype("f8"), expected.astype("f8"), rtol, atol)
        elif expected.dtype.kind == "c":
            np.testing.assert_allclose(got, expected, rtol, atol)
        else:
            np.testing.assert_array_equal(got, expected)
