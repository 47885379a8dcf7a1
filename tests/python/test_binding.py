"""Outputs in the caller's memory: `IOBinding`, `OrtValue` and DLPack."""

import weakref

import ml_dtypes
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx.helper import make_node

import ortolan
from ortolan import OrtValue
from support.arrays import random_array
from support.models import Op, assert_close, make_model, open_session

X = random_array((4, 4))


def session_of(nodes, feeds, outputs, constants=None, **options):
    return open_session(make_model(nodes, feeds, outputs, constants, dynamic=True), **options)


def run_bound(session, feeds, destinations):
    binding = session.io_binding()
    for name, value in feeds.items():
        binding.bind_cpu_input(name, value)
    for name, array in destinations.items():
        binding.bind_output(name) if array is None else binding.bind_ortvalue_output(name, array)
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


@pytest.fixture(scope="module")
def negate():
    return session_of([make_node("Neg", ["x"], ["y"])], {"x": X}, ["y"])


def test_binds_addresses_and_reads_them_at_each_call(negate):
    x, y = X.copy(), np.zeros_like(X)
    binding = ortolan.IOBinding(negate)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    negate.run_with_iobinding(binding)
    (kept,) = binding.copy_outputs_to_cpu()
    x *= 2
    negate.run_with_iobinding(binding)
    assert_close([kept, y], [-X, -2 * X])
    assert binding.get_outputs()[0].data_ptr() == y.ctypes.data


def test_an_empty_tensor_needs_no_address(negate):
    binding = negate.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, (0, 4), 0)
    binding.bind_output("y", "cpu", 0, np.float32, (0, 4), 0)
    negate.run_with_iobinding(binding)
    assert binding.get_outputs()[0].shape() == [0, 4]


def test_new_memory_is_not_written_again(negate):
    binding = negate.io_binding()
    binding.bind_output("y")
    binding.bind_ortvalue_input("x", OrtValue.ortvalue_from_numpy(X))
    negate.run_with_iobinding(binding)
    (first,) = binding.get_outputs()
    binding.bind_ortvalue_input("x", first)
    negate.run_with_iobinding(binding)
    assert_close([first.numpy(), binding.get_outputs()[0].numpy()], [-X, X])


# An output of each kind that the planner knows: computed, read again, reshaped, a view, an input, a constant, a body's.
BRANCH = onnx.helper.make_graph([make_node("Sub", ["a", "b"], ["d"])], "branch", [], [onnx.ValueInfoProto(name="d")])
KINDS = [
    make_node("MatMul", ["a", "b"], ["product"]),
    make_node("Add", ["product", "a"], ["sum"]),
    make_node("Mul", ["a", "b"], ["inner"]),
    make_node("Flatten", ["inner"], ["flat"]),
    make_node("Transpose", ["a"], ["turned"]),
    make_node("Identity", ["b"], ["same"]),
    make_node("Identity", ["sum"], ["twin"]),
    make_node("Identity", ["weight"], ["constant"]),
    make_node("If", ["go"], ["chosen"], then_branch=BRANCH, else_branch=BRANCH),
]
KIND_NAMES = ["product", "sum", "flat", "turned", "same", "twin", "constant", "chosen"]
LAYOUTS = {
    "plain": lambda room: room[:16].reshape(4, 4),
    "shifted": lambda room: room[3:19].reshape(4, 4),
    "turned": lambda room: room[:16].reshape(4, 4).T,
    "reversed": lambda room: room[15::-1].reshape(4, 4),
    "spaced": lambda room: room[::2].reshape(4, 4),
}


@given(st.data(), st.booleans())
def test_any_output_may_go_anywhere(data, optimize):
    """Feeds lie in rooms 0 and 1. Each bound output gets a room, perhaps one of those, in some layout."""
    layouts = st.sampled_from(list(LAYOUTS)).map(LAYOUTS.get)
    for _ in range(8):
        rooms = random_array((5, 32))
        feeds = {"a": data.draw(layouts)(rooms[0]), "b": data.draw(layouts)(rooms[1]), "go": np.array(True)}
        session = session_of(KINDS, feeds, KIND_NAMES, {"weight": X}, optimize=optimize)
        names = data.draw(st.lists(st.sampled_from(KIND_NAMES), min_size=1, max_size=5, unique=True))
        places = data.draw(st.permutations([0, 1, 2, 3, 4, None]))
        places = {name: (place, data.draw(layouts)) for name, place in zip(names, places, strict=False)}
        expected, expected_rooms = session.run(names, feeds), rooms.copy()
        for result, (place, layout) in zip(expected, places.values(), strict=True):
            if place is not None:
                layout(expected_rooms[place])[...] = result
        bound = {name: None if place is None else layout(rooms[place]) for name, (place, layout) in places.items()}
        assert_close([*run_bound(session, feeds, bound), rooms], [*expected, expected_rooms], rtol=0, atol=0)


def test_outputs_may_interleave():
    session = session_of([make_node("Neg", ["x"], ["y"]), make_node("Abs", ["x"], ["z"])], {"x": X}, ["y", "z"])
    both = np.zeros((4, 4, 2), "f4")
    run_bound(session, {"x": X}, {"y": both[..., 0], "z": both[..., 1]})
    assert_close(both, np.stack([-X, abs(X)], -1))


def test_an_output_may_be_an_item_of_a_fed_sequence():
    nodes = [make_node("Neg", ["x"], ["y"]), make_node("ConcatFromSequence", ["items"], ["z"], axis=0)]
    feeds = {"x": X, "items": [X.copy()]}
    session = session_of(nodes, feeds, ["y", "z"])
    assert_close(run_bound(session, feeds, {"y": feeds["items"][0], "z": None}), [-X, X])


def is_written_in_place(session, feeds, destinations, cache):
    """Whether the call leaves most of the cache alone. It is a private mapping, whose written pages can be counted."""
    run_bound(session, feeds, destinations)
    with open("/proc/self/smaps") as maps:
        section = maps.read().partition(f"{cache.ctypes.data:x}-")[2]
    return int(section.partition("Anonymous:")[2].split()[0]) * 1024 < cache.nbytes / 2


@pytest.mark.linux
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_tensor_scatter_appends_in_place(dtype, tmp_path):
    random_array((1, 4096, 64), dtype).tofile(tmp_path / "cache")
    cache = np.memmap(tmp_path / "cache", dtype, "c", shape=(1, 4096, 64))
    model, feeds = Op("TensorScatter").model(cache, np.ones((1, 2, 64), dtype), np.array([7]), dynamic=True)
    session = open_session(model)
    expected = session.run(None, feeds)
    assert is_written_in_place(session, feeds, {"y0": cache}, cache)
    assert_close([np.asarray(cache)], expected, rtol=0, atol=0)


def test_a_cache_that_another_node_reads_keeps_its_old_contents_for_it():
    nodes = [make_node("TensorScatter", ["cache", "update"], ["new"]), make_node("Sub", ["new", "cache"], ["change"])]
    feeds = {"cache": np.zeros((1, 3, 2), "f4"), "update": np.ones((1, 1, 2), "f4")}
    session = session_of(nodes, feeds, ["new", "change"])
    expected = session.run(None, feeds)
    assert_close(run_bound(session, feeds, {"new": feeds["cache"], "change": None}), expected)


@pytest.mark.linux
@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize("crossed", [False, True])
def test_attention_shares_past_and_present(dtype, crossed, tmp_path):
    shape = (2, 1, 2, 1024, 32)
    random_array(shape, dtype).tofile(tmp_path / "cache")
    cache = np.memmap(tmp_path / "cache", dtype, "c", shape=shape)
    op = Op("GroupQueryAttention", domain="com.microsoft", opset=21, outputs=3, num_heads=4, kv_num_heads=2)
    qkv = [random_array((1, 1, 32 * heads), dtype, seed) for seed, heads in enumerate([4, 2, 2])]
    model, feeds = op.model(*qkv, *cache, np.array([9], "i4"), np.array(10, "i4"), dynamic=True)
    session = open_session(model)
    attended, *present = session.run(None, feeds)

    keys, values = cache[::-1] if crossed else cache
    y = np.empty_like(attended)
    in_place = is_written_in_place(session, feeds, {"y0": y, "y1": keys, "y2": values}, cache)
    assert in_place or crossed or dtype == "f2"
    assert_close([y, keys[:, :, :10], values[:, :, :10]], [attended, *(x[:, :, :10] for x in present)], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((4, 3), "f4"), r"'y' is float\[4, 4\], but is bound to memory for float\[4, 3\]"),
        (np.zeros((2, 8), "f4"), r"memory for float\[2, 8\]"),
        (np.zeros((4, 4), "i4"), "memory for int32"),
        (np.zeros((4, 4), ">f4"), "byte-swapped"),
        (np.zeros((4, 4), object), "an array of object"),
        (np.lib.stride_tricks.as_strided(np.zeros(4, "f4"), (4, 4), (0, 4)), "coincide"),
        (np.broadcast_to(X, (4, 4)), "read-only"),
        ([0.0], "a list"),
    ],
)
def test_unfit_memory_is_refused(negate, array, message):
    with pytest.raises(ortolan.InvalidArgument, match=message):
        run_bound(negate, {"x": X}, {"y": array})


def test_state_survives_a_wrong_shape_elsewhere():
    session = session_of([make_node("Neg", ["x"], ["y"]), make_node("Abs", ["x"], ["z"])], {"x": X}, ["y", "z"])
    state = X.copy()
    with pytest.raises(ortolan.InvalidArgument, match="'z'"):
        run_bound(session, {"x": state}, {"y": state, "z": np.zeros(3, "f4")})
    assert_close(state, X)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda b: b.bind_cpu_input("y", X), "no input 'y'. Its inputs are 'x'"),
        (lambda b: b.bind_output("x"), "no output 'x'"),
        (lambda b: b.bind_output("y", "cuda"), "CPUs only"),
        (lambda b: b.bind_output("y", buffer_ptr=X.ctypes.data), "Add element_type and shape"),
        (lambda b: b.bind_input("x", "cpu", 0, np.float32, [4], 0), "address 0"),
        (lambda b: b.bind_input("x", "cpu", 0, np.float32, [-1], X.ctypes.data), r"shape \[-1\]"),
        (lambda b: b.bind_input("x", "cpu", 0, object, [1], X.ctypes.data), "strings"),
        (lambda b: b.bind_input("x", "cpu", 0, 99, [1], X.ctypes.data), "99 is no element type"),
        (lambda b: None, "no output is bound"),
        (lambda b: b.bind_output("y"), "'x' is missing"),
    ],
)
def test_misuse_is_explained(negate, misuse, message):
    with pytest.raises(ortolan.Error, match=message):
        binding = negate.io_binding()
        misuse(binding)
        negate.run_with_iobinding(binding)


def test_values_describe_themselves_as_in_onnxruntime():
    import onnxruntime

    methods = "shape data_type element_type data_ptr tensor_size_in_bytes device_name has_value is_tensor"
    ours, theirs = (module.OrtValue.ortvalue_from_numpy(X) for module in (ortolan, onnxruntime))
    for method in [*methods.split(), "is_tensor_sequence", "is_sparse_tensor"]:
        assert getattr(ours, method)() == getattr(theirs, method)()


@pytest.mark.parametrize("code", sorted(onnx.helper.get_all_tensor_dtypes()))
def test_every_element_type_has_its_code(code):
    value = OrtValue.ortvalue_from_shape_and_type([2], code)
    assert (value.numpy().dtype, value.element_type()) == (onnx.helper.tensor_dtype_to_np_dtype(code), code)


def test_values_are_feeds_and_results(negate):
    value = OrtValue.ortvalue_from_shape_and_type([4, 4], np.float32)
    value.update_inplace(X)
    (result,) = negate.run_with_ort_values(None, {"x": value})
    assert_close([np.asarray(result), *negate.run(None, {"x": result})], [-X, X])
    with pytest.raises(ortolan.InvalidArgument, match=r"float32\[4\]"):
        value.update_inplace(X[0])


def test_a_sequence_goes_round_as_a_value():
    session = session_of([make_node("Identity", ["x"], ["y"])], {"x": [X]}, ["y"])
    (value,) = session.run_with_ort_values(None, {"x": [X, X]})
    assert (value.is_tensor_sequence(), value.data_type()) == (True, "seq(tensor(float))")
    assert_close(session.run(None, {"x": value}), [[X, X]])


class Foreign:
    """A tensor of another library, which has DLPack alone."""

    def __init__(self, value):
        self.value = value

    def __dlpack__(self, **options):
        return self.value.__dlpack__(**options)


@pytest.mark.parametrize("dtype", ["f4", "f2", "i8", "?", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_dlpack_shares_memory_both_ways(dtype):
    array = (4 * X).astype(dtype).T[::2]
    value = OrtValue.ortvalue_from_numpy(array)
    twin = OrtValue.from_dlpack(value).numpy()
    assert (twin.dtype, twin.strides, twin.ctypes.data) == (array.dtype, array.strides, array.ctypes.data)
    assert_close(ortolan.ops.Identity(Foreign(value)), array)


class Older(Foreign):
    """From before DLPack 1.0, as NumPy was up to 2.0."""

    def __dlpack__(self, *, stream=None):
        return self.value.__dlpack__()


KNOWS_VERSIONS = pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="NumPy lacks DLPack 1.0")


@pytest.mark.parametrize(
    "produce",
    [
        np.asarray,
        Foreign,
        Older,
        lambda array: array.__dlpack__(),
        pytest.param(lambda array: array.__dlpack__(max_version=(1, 0)), marks=KNOWS_VERSIONS),
    ],
)
def test_a_dlpack_tensor_takes_an_output(produce):
    array = np.zeros_like(X)
    session = session_of([make_node("Neg", ["x"], ["y"])], {"x": X}, ["y"])
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("y", OrtValue.from_dlpack(produce(array)))
    session.run_with_iobinding(binding)
    assert_close(array, -X)


@KNOWS_VERSIONS
def test_a_read_only_dlpack_tensor_stays_so():
    array = np.frombuffer(X.tobytes(), X.dtype)
    for tensor in array, Foreign(array), array.__dlpack__(max_version=(1, 0)):
        assert not OrtValue.from_dlpack(tensor).numpy().flags.writeable


def test_a_capsule_is_taken_once_and_keeps_its_memory():
    array = X.copy()
    producer, capsule = weakref.ref(array), array.__dlpack__()
    value = OrtValue.from_dlpack(capsule)
    with pytest.raises(ValueError, match="has been taken"):
        OrtValue.from_dlpack(capsule)
    del array, capsule
    assert producer() is not None
    del value
    assert producer() is None
    with pytest.raises(TypeError, match="no DLPack tensor"):
        OrtValue.from_dlpack([1.0])


def test_an_unaligned_dlpack_tensor():
    array = np.frombuffer(bytearray(b" " + X.tobytes()), X.dtype, offset=1)
    assert_close(OrtValue.from_dlpack(Foreign(array)).numpy(), X.ravel())


def test_rows_of_a_classifier_are_separate_dicts():
    node = make_node("ZipMap", ["x"], ["y"], domain="ai.onnx.ml", classlabels_strings=list("abcd"))
    session = session_of([node], {"x": X}, ["y"])
    (rows,) = session.run(None, {"x": X})
    rows[0].clear()
    expected = [dict(zip("abcd", row, strict=True)) for row in X.tolist()]
    assert (rows[1:], session.run(None, {"x": X})) == (expected[1:], [expected])
