"""ONNX Runtime's descriptions of devices and memory. Any device can be described, and only the CPU can be used."""

import enum
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from ortolan import _errors

CPU_PROVIDER = "CPUExecutionProvider"


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtDeviceMemoryType(enum.IntEnum):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


class OrtMemoryInfoDeviceType(enum.IntEnum):
    CPU = 0
    GPU = 1
    FPGA = 2
    NPU = 3


class OrtHardwareDeviceType(enum.IntEnum):
    CPU = 0
    GPU = 1
    NPU = 2


class OrtExecutionProviderDevicePolicy(enum.IntEnum):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


def check_device(device_type: str) -> None:
    if device_type != "cpu":
        raise _errors.NotImplemented(f"the device is {device_type!r}, but Ortolan runs on CPUs only. Pass 'cpu'.")


class OrtDevice:
    """Both `onnxruntime.OrtDevice`, which comes from `make`, and the class of that name in `onnxruntime.capi`."""

    def __init__(self, device_type: int, memory_type: int, first_id: int, second_id: int | None = None, /) -> None:
        """The last number is the device's, and one before it the vendor's."""
        self._type, self._memory_type = OrtMemoryInfoDeviceType(device_type), memory_type
        self._vendor_id, self._device_id = (0, first_id) if second_id is None else (first_id, second_id)

    @classmethod
    def make(cls, ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        check_device(ort_device_name)
        return cls(cls.cpu(), cls.default_memory(), max(vendor_id, 0), device_id)

    @staticmethod
    def cpu() -> int:
        return OrtMemoryInfoDeviceType.CPU

    @staticmethod
    def cuda() -> int:
        return OrtMemoryInfoDeviceType.GPU

    @staticmethod
    def default_memory() -> int:
        return OrtDeviceMemoryType.DEFAULT

    def device_type(self) -> int:
        return self._type

    def device_id(self) -> int:
        return self._device_id

    def device_vendor_id(self) -> int:
        return self._vendor_id

    def device_mem_type(self) -> int:
        return self._memory_type

    def _get_c_device(self) -> "OrtDevice":
        return self

    def _check(self) -> None:
        check_device(self._type.name.lower())


class OrtMemoryInfo:
    """Where memory lies. Its name is "Cpu" for the CPU's."""

    device_mem_type = OrtDeviceMemoryType.DEFAULT
    device_vendor_id = 0

    def __init__(self, name: str, allocator_type: OrtAllocatorType, device_id: int, mem_type: OrtMemType, /) -> None:
        self.name, self.allocator_type, self.device_id, self.mem_type = name, allocator_type, device_id, mem_type
        self._device = name.lower()

    @classmethod
    def create_v2(
        cls,
        name: str,
        device_type: OrtMemoryInfoDeviceType,
        vendor_id: int,
        device_id: int,
        device_mem_type: OrtDeviceMemoryType,
        alignment: int,
        allocator_type: OrtAllocatorType,
        /,
    ) -> "OrtMemoryInfo":
        memory = cls(name, allocator_type, device_id, OrtMemType.DEFAULT)
        memory.device_vendor_id, memory.device_mem_type = vendor_id, device_mem_type
        memory._device = OrtMemoryInfoDeviceType(device_type).name.lower()
        return memory

    def _check(self) -> None:
        check_device(self._device)


def cpu_memory() -> OrtMemoryInfo:
    return OrtMemoryInfo("Cpu", OrtAllocatorType.ORT_DEVICE_ALLOCATOR, 0, OrtMemType.DEFAULT)


class OrtHardwareDevice(NamedTuple):
    type: OrtHardwareDeviceType = OrtHardwareDeviceType.CPU
    vendor: str = ""
    vendor_id: int = 0
    device_id: int = 0
    metadata: Mapping[str, str] = MappingProxyType({})


class OrtEpDevice(NamedTuple):
    """A provider, with the hardware that it runs on."""

    ep_name: str = CPU_PROVIDER
    ep_vendor: str = "Ortolan"
    ep_metadata: Mapping[str, str] = MappingProxyType({})
    ep_options: Mapping[str, str] = MappingProxyType({})
    device: OrtHardwareDevice = OrtHardwareDevice()

    def memory_info(self, memory_type: OrtDeviceMemoryType, /) -> OrtMemoryInfo | None:
        return cpu_memory() if memory_type == OrtDeviceMemoryType.DEFAULT else None


def get_ep_devices() -> list[OrtEpDevice]:
    return [OrtEpDevice()]


class OrtArenaCfg:
    """Without effect: Ortolan plans its own memory. It takes four numbers or a dict."""

    def __init__(self, *settings: int | Mapping[str, int]) -> None:
        pass


def create_and_register_allocator(memory_info: OrtMemoryInfo, arena: OrtArenaCfg | None, /) -> None:
    """Without effect for the CPU: sessions share their spare memory in any case."""
    memory_info._check()


def create_and_register_allocator_v2(
    provider: str, memory_info: OrtMemoryInfo, options: Mapping[str, str], arena: OrtArenaCfg | None, /
) -> None:
    """As `create_and_register_allocator`."""
    memory_info._check()
