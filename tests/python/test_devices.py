"""ONNX Runtime's descriptions of devices and memory, and the calls that take them."""

import enum

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi import _pybind_state

import ortolan

MODEL = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
    g (float[2] a, float[2] b) => (float[2] sum, float[2] difference) { sum = Add(a, b) difference = Sub(a, b) }""")
A, B = np.float32([5, 7]), np.float32([1, 2])
ENGINES = [(ortolan, ortolan), (onnxruntime, _pybind_state)]


def vector_of(engine, native, *arrays):
    vector = native.OrtValueVector()
    vector.reserve(len(arrays))
    for array in arrays:
        vector.push_back(engine.OrtValue.ortvalue_from_numpy(array)._ortvalue)
    return vector


@pytest.mark.parametrize("name", [name for name in dir(ortolan) if isinstance(getattr(ortolan, name), enum.EnumMeta)])
def test_enumerations_have_onnxruntimes_members(name):
    ours, theirs = (
        {key: int(member) for key, member in getattr(engine, name).__members__.items()} for engine, _ in ENGINES
    )
    assert ours == theirs


def descriptions(engine, native):
    options = engine.SessionOptions()
    found = [options.has_providers()]
    (device,) = (each for each in engine.get_ep_devices() if each.ep_name == "CPUExecutionProvider")
    options.add_provider_for_devices([device], {})
    session = engine.InferenceSession(MODEL.SerializeToString(), options)
    found += [options.has_providers(), session.get_providers(), int(device.device.type)]
    made = engine.OrtDevice.make("cpu", 0)
    found += [made.device_type() == native.OrtDevice.cpu(), made.device_id(), int(made.device_mem_type())]
    own = engine.OrtMemoryInfo("Cpu", engine.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, engine.OrtMemType.DEFAULT)
    for memory in own, *session.get_input_memory_infos(), *session.get_output_memory_infos():
        found += [memory.name, memory.device_id, int(memory.mem_type), int(memory.device_mem_type)]
    value = session.create_ortvalue_from_shape_and_type([2], np.float32, "cpu")
    return [*found, len(session.get_input_epdevices()), value.shape(), value.data_type()]


def test_the_cpu_is_described_as_onnxruntime_does_it():
    assert descriptions(*ENGINES[0]) == descriptions(*ENGINES[1])


@pytest.mark.parametrize(("engine", "native"), ENGINES)
def test_a_run_with_vectors(engine, native):
    session, devices = engine.InferenceSession(MODEL.SerializeToString()), [native.OrtDevice(0, 0, 0)] * 2
    feeds, names = vector_of(engine, native, B), ["difference", "sum"]
    feeds.push_back(A.__dlpack__())
    new, memory = native.OrtValueVector(), np.zeros((2, 2), "f4")
    for fetches in new, vector_of(engine, native, *memory):
        session.run_with_ortvaluevector(engine.RunOptions(), ["b", "a"], feeds, names, fetches, devices)
    assert [value.numpy().tolist() for value in new] == memory.tolist() == [[4, 5], [6, 9]]
    assert new.element_type_at(1) == onnx.TensorProto.FLOAT
    assert ortolan.OrtValue.from_dlpack(new.dlpack_at(1)).numpy().tolist() == [6, 9]
    assert [value.numpy().tolist() for value in new.to_dlpacks(ortolan.OrtValue.from_dlpack)] == memory.tolist()


def test_bound_outputs_as_a_vector_and_their_copies():
    session = ortolan.InferenceSession(MODEL)
    binding = session.io_binding()
    binding.bind_cpu_input("a", A)
    binding.bind_cpu_input("b", B)
    binding.bind_output("sum")
    session.run_with_iobinding(binding)
    memory = ortolan.get_ep_devices()[0].memory_info(ortolan.OrtDeviceMemoryType.DEFAULT)
    target = ortolan.OrtValue.ortvalue_from_shape_and_type([2], np.float32, memory_info=memory)
    ortolan.copy_tensors(binding.get_outputs_as_ortvaluevector(), [target])
    assert target.numpy().tolist() == [6, 9]
    with pytest.raises(ortolan.InvalidArgument, match="0 sources and 1 targets"):
        ortolan.copy_tensors([], [target])


def test_vectors_of_the_wrong_length():
    session = ortolan.InferenceSession(MODEL)
    with pytest.raises(ortolan.InvalidArgument, match="1 feeds for 2 names"):
        session.run_with_ortvaluevector(None, ["a", "b"], vector_of(ortolan, ortolan, A), ["sum"], [], [])


def test_another_device_can_be_described_but_not_used():
    kind, arena = ortolan.OrtAllocatorType.ORT_ARENA_ALLOCATOR, ortolan.OrtArenaCfg(0, -1, -1, -1)
    ortolan.create_and_register_allocator(ortolan.OrtMemoryInfo("Cpu", kind, 0, ortolan.OrtMemType.DEFAULT), arena)
    memory = ortolan.OrtMemoryInfo("Cuda", kind, 0, ortolan.OrtMemType.DEFAULT)
    named = ortolan.OrtMemoryInfo.create_v2("Cpu", ortolan.OrtMemoryInfoDeviceType.NPU, 1, 0, 0, 0, kind)
    gpu = ortolan.OrtDevice(ortolan.OrtDevice.cuda(), ortolan.OrtDevice.default_memory(), 0)
    for use in [
        lambda: ortolan.OrtDevice.make("cuda", 0),
        lambda: ortolan.create_and_register_allocator(memory, arena),
        lambda: ortolan.create_and_register_allocator_v2("CUDAExecutionProvider", memory, {}, arena),
        lambda: ortolan.OrtValue.ortvalue_from_shape_and_type([1], np.float32, memory_info=named),
        lambda: ortolan.InferenceSession(MODEL).run_with_ortvaluevector(None, [], [], ["sum"], [], [gpu]),
    ]:
        with pytest.raises(ortolan.NotImplemented, match="runs on CPUs only"):
            use()
    with pytest.raises(ortolan.InvalidArgument, match="has one device"):
        ortolan.SessionOptions().add_provider_for_devices([], {})
    with pytest.warns(UserWarning, match="no provider 'CUDAExecutionProvider'") as caught:
        ortolan.SessionOptions().add_provider("CUDAExecutionProvider", {})
    assert caught[0].filename == __file__
