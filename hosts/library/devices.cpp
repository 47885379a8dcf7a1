// The one device, and its one provider.

#include "allocator.h"
#include "pairs.h"
#include "session.h"
#include "table.h"

struct OrtHardwareDevice {};
struct OrtEpDevice {};

namespace ortolan::library {
namespace {

constexpr OrtHardwareDevice kProcessor;
constexpr OrtEpDevice kDevice;
constexpr const OrtEpDevice* kDevices[] = {&kDevice};
char provider_name[] = "CPUExecutionProvider";

template <class Owner>
const OrtKeyValuePairs* no_pairs(const Owner&) {
  static const auto* const kNone = new OrtKeyValuePairs;
  return kNone;
}

void append_by_name(OrtSessionOptions&, std::string_view name, const char* const*, const char* const*, size_t) {
  if (name == "CPU" || name == provider_name) return;
  invalid_argument("there is no execution provider '", name, "': Ortolan runs on the CPU alone. Leave it out.");
}

void append_by_device(OrtSessionOptions&, OrtEnv&, const OrtEpDevice* const* devices, size_t count, const char* const*,
                      const char* const*, size_t) {
  if (std::ranges::equal(array_of(devices, count, "the array of devices"), kDevices)) return;
  invalid_argument("Ortolan has one device. Give that alone, from GetEpDevices.");
}

template <auto Ports>
void get_devices(const OrtSession& session, const OrtEpDevice** devices, size_t count) {
  copy_out<const OrtEpDevice*>(std::vector((session.*Ports).size(), &kDevice), required(devices, "the array"), count);
}

/// It has no vendor and no identifiers.
void define_hardware(Table& table) {
  using Hardware = OrtHardwareDevice;
  table.define<&OrtApi::GetNumHardwareDevices>([](const OrtEnv&) { return size_t{1}; });
  table.define<&OrtApi::GetHardwareDevices>([](const OrtEnv&, const Hardware** devices, size_t count) {
    copy_out<const Hardware*>(std::vector{&kProcessor}, required(devices, "the array"), count);
  });
  table.define<&OrtApi::HardwareDevice_Type>([](const Hardware&) { return OrtHardwareDeviceType_CPU; });
  table.define<&OrtApi::HardwareDevice_Vendor>([](const Hardware&) { return ""; });
  table.define<&OrtApi::HardwareDevice_VendorId>([](const Hardware&) { return uint32_t{0}; });
  table.define<&OrtApi::HardwareDevice_DeviceId>([](const Hardware&) { return uint32_t{0}; });
  table.define<&OrtApi::HardwareDevice_Metadata>(no_pairs<Hardware>);
}

}  // namespace

void define_devices(Table& table) {
  define_hardware(table);
  table.define<&OrtApi::GetAvailableProviders>([](char**& names) {
    names = new char*[1]{provider_name};
    return 1;
  });
  table.define<&OrtApi::ReleaseAvailableProviders>([](char** names, int) { delete[] names; });
  table.define<&OrtApi::SessionOptionsAppendExecutionProvider>(append_by_name);
  table.define<&OrtApi::SessionOptionsAppendExecutionProvider_V2>(append_by_device);

  using Device = OrtEpDevice;
  table.define<&OrtApi::GetEpDevices>([](const OrtEnv&, const Device* const*& devices) {
    devices = kDevices;
    return std::size(kDevices);
  });
  table.define<&OrtApi::EpDevice_EpName>([](const Device&) -> const char* { return provider_name; });
  table.define<&OrtApi::EpDevice_EpVendor>([](const Device&) { return "Ortolan"; });
  table.define<&OrtApi::EpDevice_EpMetadata>(no_pairs<Device>);
  table.define<&OrtApi::EpDevice_EpOptions>(no_pairs<Device>);
  table.define<&OrtApi::EpDevice_Device>([](const Device&) { return &kProcessor; });
  table.define<&OrtApi::EpDevice_MemoryInfo>([](const Device&, OrtDeviceMemoryType type) {
    return type == OrtDeviceMemoryType_DEFAULT ? &cpu_memory() : nullptr;
  });
  table.define<&OrtApi::SessionGetEpDeviceForInputs>(get_devices<&OrtSession::inputs>);
  table.define<&OrtApi::SessionGetEpDeviceForOutputs>(get_devices<&OrtSession::outputs>);
}

}  // namespace ortolan::library
