"""Weights that come from the session's options, and not from the model's files."""

import copy
import mmap
import pickle
import weakref

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import ortolan
from support.arrays import random_array
from support.models import assert_close, make_model, run_onnxruntime

X = random_array((3, 64))
OWN, GIVEN = random_array((64, 32), seed=1), random_array((64, 32), seed=2)


def product(weight=OWN, *, location=None, offset=None):
    """With a location, the model expects its weight in that file."""
    model = make_model([onnx.helper.make_node("MatMul", ["x", "w"], ["y"])], {"x": X}, ["y"], {"w": weight}, opset=21)
    if location:
        onnx.external_data_helper.set_external_data(model.graph.initializer[0], location, offset)
        model.graph.initializer[0].ClearField("raw_data")
    return model


def given(**weights):
    options = ortolan.SessionOptions()
    for name, value in weights.items():
        options.add_initializer(name, value)
    return options


def assert_uses(session, weight):
    assert_close(session.run(None, {"x": X})[0], X @ weight, atol=1e-4)


@pytest.mark.parametrize("level", [0, 99])
@pytest.mark.parametrize("location", [None, "absent.bin"])
@pytest.mark.parametrize(
    "form", [np.array, ortolan.OrtValue.ortvalue_from_numpy, np.asfortranarray, lambda w: w.astype(">f4")]
)
def test_an_initializer_takes_the_place_of_the_models(form, location, level):
    options = given(w=form(GIVEN))
    options.graph_optimization_level = level
    assert_uses(ortolan.InferenceSession(product(location=location), options), GIVEN)


@pytest.mark.parametrize("level", [0, 99])
def test_a_session_does_not_depend_on_the_memory_afterwards(level):
    weight, contents = GIVEN.copy(), bytearray(GIVEN.tobytes())
    by_name, by_file = given(w=weight), ortolan.SessionOptions()
    by_file.add_external_initializers_from_files_in_memory(["w.bin"], [contents], [len(contents)])
    by_name.graph_optimization_level = by_file.graph_optimization_level = level
    sessions = [ortolan.InferenceSession(product(location="w.bin"), options) for options in (by_name, by_file)]
    weight[...] = 0
    contents[:] = b""
    for session in sessions:
        assert_uses(session, GIVEN)


def test_the_options_keep_an_array_alive():
    weight = GIVEN.copy()
    options, reference = given(w=weight), weakref.ref(weight)
    del weight
    assert_uses(ortolan.InferenceSession(product(), options), GIVEN)
    del options
    assert reference() is None


@pytest.mark.parametrize(
    ("own", "other"),
    [
        (np.array(["a", "b"], object), np.array(["long", "er"])),
        (np.array([1, -2, 3], ml_dtypes.int4), np.array([-8, 7, 0], ml_dtypes.int4)),
        (np.array(1.5, ml_dtypes.bfloat16), np.array(-3, ml_dtypes.bfloat16)),
        (np.array([True, False]), np.array([False, True])),
        (np.zeros((0, 2), "f4"), np.zeros((0, 2), "f4")),
    ],
)
def test_any_element_type(own, other, tmp_path):
    model = make_model([onnx.helper.make_node("Identity", ["w"], ["y"])], {}, ["y"], {"w": own})
    options = given(w=other)
    options.graph_optimization_level, options.optimized_model_filepath = 0, tmp_path / "saved.onnx"
    assert ortolan.InferenceSession(model, options).run(None, {})[0].tolist() == other.tolist()
    assert numpy_helper.to_array(onnx.load(tmp_path / "saved.onnx").graph.initializer[0]).tolist() == other.tolist()


def test_a_feed_still_overrides_it():
    model = product()
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, OWN.shape))
    session = ortolan.InferenceSession(model, given(w=GIVEN))
    assert_uses(session, GIVEN)
    assert_close(session.run(None, {"x": X, "w": OWN})[0], X @ OWN, atol=1e-4)


@pytest.mark.parametrize("level", [0, 99])
def test_a_saved_model_holds_it(level, tmp_path):
    options = given(w=GIVEN)
    options.graph_optimization_level, options.optimized_model_filepath = level, tmp_path / "saved.onnx"
    ortolan.InferenceSession(product(location="absent.bin"), options)
    assert_close(run_onnxruntime(onnx.load(tmp_path / "saved.onnx"), {"x": X})[0], X @ GIVEN, atol=1e-4)


def test_a_file_in_memory_comes_before_the_one_on_disk(tmp_path):
    onnx.save(product(location="w.bin", offset=3), tmp_path / "model.onnx")
    (tmp_path / "w.bin").write_bytes(b"pad" + OWN.tobytes())
    with mmap.mmap(-1, GIVEN.nbytes + 100) as memory:
        memory.write(b"pad" + GIVEN.tobytes())
        options = ortolan.SessionOptions()
        options.add_external_initializers_from_files_in_memory(["./w.bin"], [memory], [GIVEN.nbytes + 3])
        session = ortolan.InferenceSession(tmp_path / "model.onnx", options)
        twin = pickle.loads(pickle.dumps(session))
    assert_uses(session, GIVEN)
    assert_uses(twin, GIVEN)
    assert_uses(ortolan.InferenceSession(tmp_path / "model.onnx"), OWN)


def test_copies_have_the_weights_and_add_their_own():
    options = given(w=GIVEN)
    session = ortolan.InferenceSession(product(location="absent.bin"), options)
    assert_uses(pickle.loads(pickle.dumps(session)), GIVEN)
    copy.copy(options).add_initializer("other", X)
    options.add_initializer("other", X)
    with pytest.warns(ortolan.ModelWarning, match="main graph lacks, such as 'other'"):
        assert_uses(ortolan.InferenceSession(product(), options), GIVEN)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (GIVEN.T, r"give float\[32, 64\] for the initializer 'w', which is float\[64, 32\]"),
        (GIVEN.astype("f8"), r"give double\[64, 32\] for the initializer 'w'"),
        ([[1], [1, 2]], "initializer 'w', a list, does not convert to an array"),
        (np.zeros(2, "M8[s]"), "'w'"),
        (None, "'w'"),
    ],
)
def test_a_value_that_does_not_fit(value, message):
    with pytest.raises(ortolan.InvalidArgument, match=message):
        ortolan.InferenceSession(product(), given(w=value))


def test_arguments_that_are_refused():
    options = given(w=GIVEN)
    add_files = options.add_external_initializers_from_files_in_memory
    for call, arguments, message in [
        (options.add_initializer, ("w", GIVEN), "already have 'w'"),
        (options.add_external_initializers, (["a", "b"], [GIVEN]), "2 names, 1 values"),
        (add_files, (["a"], [b"four"], [5]), "is 5, but its buffer has 4 bytes"),
        (add_files, (["a"], ["text"], [4]), "the buffer of 'a' cannot be read"),
    ]:
        with pytest.raises(ortolan.InvalidArgument, match=message):
            call(*arguments)


def test_a_file_in_memory_that_is_too_short():
    options = ortolan.SessionOptions()
    options.add_external_initializers_from_files_in_memory(["w.bin"], [GIVEN.tobytes()], [100])
    with pytest.raises(ortolan.InvalidGraph, match="that file has only 100 bytes"):
        ortolan.InferenceSession(product(location="w.bin"), options)
