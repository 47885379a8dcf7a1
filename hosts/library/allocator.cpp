#include "allocator.h"

#include <algorithm>
#include <new>

#include "pairs.h"
#include "session.h"
#include "table.h"

struct OrtArenaCfg {};

namespace ortolan::library {
namespace {

constexpr size_t kAlignment = 64;

void* allocate_aligned(OrtAllocator*, size_t size) {
  if (size == 0 || size > SIZE_MAX - kAlignment) return nullptr;
  return operator new(size, std::align_val_t{kAlignment}, std::nothrow);
}

/// Programs describe a GPU's memory before they know whether there is one, so only its use is an error.
OrtMemoryInfo* new_memory_info(std::string_view name, OrtAllocatorType type, int device, OrtMemType memory_type) {
  const bool is_pinned = name.ends_with("Pinned");
  return new OrtMemoryInfo{
      .name = std::string(name),
      .allocator_type = type,
      .memory_type = memory_type,
      .device_type = name.starts_with("Cpu") ? OrtMemoryInfoDeviceType_CPU : OrtMemoryInfoDeviceType_GPU,
      .device_memory_type = is_pinned ? OrtDeviceMemoryType_HOST_ACCESSIBLE : OrtDeviceMemoryType_DEFAULT,
      .device = device};
}

int compare(const OrtMemoryInfo& a, const OrtMemoryInfo& b) {
  const bool same = a.name == b.name && a.allocator_type == b.allocator_type && a.memory_type == b.memory_type &&
                    a.device_type == b.device_type && a.device == b.device && a.vendor == b.vendor;
  return same ? 0 : -1;
}

void define_memory_info(Table& table) {
  using Info = OrtMemoryInfo;
  table.define<&OrtApi::CreateMemoryInfo>(new_memory_info);
  table.define<&OrtApi::CreateCpuMemoryInfo>(
      [](OrtAllocatorType type, OrtMemType memory_type) { return new_memory_info("Cpu", type, 0, memory_type); });
  table.define<&OrtApi::CreateMemoryInfo_V2>([](std::string_view name, OrtMemoryInfoDeviceType device_type,
                                                uint32_t vendor, int32_t device, OrtDeviceMemoryType memory_type,
                                                size_t /*alignment*/, OrtAllocatorType type) {
    return new Info{std::string(name), type, OrtMemTypeDefault, device_type, memory_type, device, vendor};
  });
  table.define<&OrtApi::ReleaseMemoryInfo>(destroy<Info>);
  table.define<&OrtApi::CompareMemoryInfo>(compare);
  table.define<&OrtApi::MemoryInfoGetName>([](const Info& info) { return info.name.c_str(); });
  table.define<&OrtApi::MemoryInfoGetId>([](const Info& info) { return info.device; });
  table.define<&OrtApi::MemoryInfoGetType>([](const Info& info) { return info.allocator_type; });
  table.define<&OrtApi::MemoryInfoGetMemType>([](const Info& info) { return info.memory_type; });
  table.define<&OrtApi::MemoryInfoGetDeviceType>([](const Info& info) { return info.device_type; });
  table.define<&OrtApi::MemoryInfoGetDeviceMemType>([](const Info& info) { return info.device_memory_type; });
  table.define<&OrtApi::MemoryInfoGetVendorId>([](const Info& info) { return info.vendor; });
}

/// Ortolan plans its own memory, so neither an arena's settings nor a shared allocator change anything.
void define_arenas(Table& table) {
  table.define<&OrtApi::CreateArenaCfg>([](size_t, int, int, int) { return new OrtArenaCfg; });
  table.define<&OrtApi::CreateArenaCfgV2>([](const char* const*, const size_t*, size_t) { return new OrtArenaCfg; });
  table.define<&OrtApi::ReleaseArenaCfg>(destroy<OrtArenaCfg>);
  table.define<&OrtApi::CreateAndRegisterAllocator>(
      [](OrtEnv&, const OrtMemoryInfo& memory, const OrtArenaCfg*) { check_on_cpu(memory); });
  table.define<&OrtApi::CreateAndRegisterAllocatorV2>([](OrtEnv&, std::string_view, const OrtMemoryInfo& memory,
                                                         const OrtArenaCfg*, const char* const*, const char* const*,
                                                         size_t) { check_on_cpu(memory); });
  table.accept<&OrtApi::RegisterAllocator, &OrtApi::UnregisterAllocator>();
}

}  // namespace

const OrtMemoryInfo& cpu_memory() {
  // Never destroyed, since a program's own static objects may use it to the last.
  static const auto* const kMemory = new OrtMemoryInfo;
  return *kMemory;
}

void check_on_cpu(const OrtMemoryInfo& memory) {
  if (memory.device_type == OrtMemoryInfoDeviceType_CPU) return;
  invalid_argument("the memory is that of '", memory.name, "', but Ortolan runs on the CPU. Use CreateCpuMemoryInfo.");
}

OrtAllocator& default_allocator() {
  static OrtAllocator allocator = {
      .version = ORT_API_VERSION,
      .Alloc = allocate_aligned,
      .Free = [](OrtAllocator*, void* block) { operator delete(block, std::align_val_t{kAlignment}); },
      .Info = [](const OrtAllocator*) { return &cpu_memory(); },
      .Reserve = allocate_aligned};
  return allocator;
}

void* allocate_bytes(OrtAllocator& allocator, size_t size) {
  if (size == 0) return nullptr;
  void* block = required(allocator.Alloc, "the allocator's Alloc")(&allocator, size);
  if (block == nullptr) fail(ORT_FAIL, "the allocator could not give ", size, " bytes. Free some memory.");
  return block;
}

char* allocate_string(OrtAllocator& allocator, std::string_view text) {
  Allocated<char> copy = allocate<char>(allocator, text.size() + 1);
  copy[text.copy(copy.get(), text.size())] = '\0';
  return copy.release();
}

char** allocate_strings(OrtAllocator& allocator, const std::vector<std::string_view>& texts) {
  std::vector<Allocated<char>> copies;
  copies.reserve(texts.size());
  for (const std::string_view text : texts)
    copies.emplace_back(allocate_string(allocator, text), Deallocate{&allocator});
  char** array = allocate<char*>(allocator, copies.size()).release();
  std::ranges::transform(copies, array, [](Allocated<char>& copy) { return copy.release(); });
  return array;
}

void define_allocators(Table& table) {
  define_memory_info(table);
  define_arenas(table);

  table.define<&OrtApi::GetAllocatorWithDefaultOptions>([] { return &default_allocator(); });
  table.define<&OrtApi::CreateAllocator>([](const OrtSession&, const OrtMemoryInfo& memory) {
    check_on_cpu(memory);
    return &default_allocator();
  });
  table.define<&OrtApi::GetSharedAllocator>([](OrtEnv&, const OrtMemoryInfo& memory) {
    return memory.device_type == OrtMemoryInfoDeviceType_CPU ? &default_allocator() : nullptr;
  });
  table.define<&OrtApi::ReleaseAllocator>([](OrtAllocator*) {});

  table.define<&OrtApi::AllocatorAlloc>(allocate_bytes);
  table.define<&OrtApi::AllocatorFree>([](OrtAllocator& allocator, void* block) { allocator.Free(&allocator, block); });
  table.define<&OrtApi::AllocatorGetInfo>([](const OrtAllocator& allocator) { return allocator.Info(&allocator); });
  table.define<&OrtApi::AllocatorGetStats>([](const OrtAllocator&) { return new OrtKeyValuePairs; });
}

}  // namespace ortolan::library
