// The plugin's entry points.

#include <memory>
#include <span>

#include "base/error.h"
#include "ortolan/c_api.h"
#include "provider.h"

namespace ortolan::impl::plugin {
namespace {

class Factory : public OrtEpFactory {
 public:
  explicit Factory(Ort ort) : OrtEpFactory{}, ort_(ort) {
    ort_version_supported = kApiVersion;
    GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "Ortolan"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return ORTOLAN_RELEASE; };
    GetSupportedDevices = offer_the_cpu;
    CreateEp = create_provider;
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); };
    // The host calls these without looking whether they are there.
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
      *transfer = nullptr;
      return nullptr;
    };
  }

 private:
  static OrtStatus* offer_the_cpu(OrtEpFactory* self, const OrtHardwareDevice* const* hardware, size_t hardware_count,
                                  OrtEpDevice** devices, size_t room, size_t* count) noexcept {
    const Ort ort = static_cast<Factory*>(self)->ort_;
    *count = 0;
    for (const OrtHardwareDevice* each : std::span(hardware, hardware_count)) {
      if (room == 0 || ort->HardwareDevice_Type(each) != OrtHardwareDeviceType_CPU) continue;
      OrtStatus* failure = ort->GetEpApi()->CreateEpDevice(self, each, nullptr, nullptr, devices);
      *count = failure == nullptr ? 1 : 0;
      return failure;
    }
    return nullptr;
  }

  static OrtStatus* create_provider(OrtEpFactory* self, const OrtHardwareDevice* const* /*hardware*/,
                                    const OrtKeyValuePairs* const* /*metadata*/, size_t /*hardware_count*/,
                                    const OrtSessionOptions* options, const OrtLogger* logger,
                                    OrtEp** provider) noexcept {
    const Ort ort = static_cast<Factory*>(self)->ort_;
    return ort.status_of([&] { *provider = std::make_unique<Provider>(ort, options, logger).release(); });
  }

  Ort ort_;
};

OrtStatus* create_factory(const OrtApiBase& host, std::span<OrtEpFactory*> room, size_t& count) {
  const OrtApi* api = host.GetApi(kApiVersion);
  // Every version can make a status.
  return Ort(*host.GetApi(1)).status_of([&] {
    if (api == nullptr) {
      fail(ErrorCode::NotImplemented, "This is ONNX Runtime {}, but Ortolan's plugin needs 1.{} or later. Upgrade it.",
           host.GetVersionString(), kApiVersion);
    }
    if (room.empty()) invalid_argument("ONNX Runtime gives no room for Ortolan's factory.");
    room[0] = new Factory(Ort(*api));
    count = 1;
  });
}

}  // namespace
}  // namespace ortolan::impl::plugin

// NOLINTBEGIN(readability-identifier-naming)
extern "C" ORTOLAN_C_API OrtStatus* CreateEpFactories(const char* /*registered_name*/, const OrtApiBase* host,
                                                      const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                                      size_t room, size_t* count) {
  return ortolan::impl::plugin::create_factory(*host, {factories, room}, *count);
}

extern "C" ORTOLAN_C_API OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<ortolan::impl::plugin::Factory*>(factory);
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
