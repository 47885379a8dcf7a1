#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct OrtMemoryInfo {
  std::string name = "Cpu";
  OrtAllocatorType allocator_type = OrtDeviceAllocator;
  OrtMemType memory_type = OrtMemTypeDefault;
  OrtMemoryInfoDeviceType device_type = OrtMemoryInfoDeviceType_CPU;
  OrtDeviceMemoryType device_memory_type = OrtDeviceMemoryType_DEFAULT;
  int device = 0;
  uint32_t vendor = 0;
};

namespace ortolan::library {

const OrtMemoryInfo& cpu_memory();
/// Throws for the memory of another device.
void check_on_cpu(const OrtMemoryInfo& memory);

/// The one allocator that this library hands out.
OrtAllocator& default_allocator();

struct Deallocate {
  void operator()(void* block) const { allocator->Free(allocator, block); }

  OrtAllocator* allocator;
};

/// Memory from the caller's allocator, which goes back unless it is released to the caller.
template <class T>
using Allocated = std::unique_ptr<T[], Deallocate>;

/// Null for no bytes.
void* allocate_bytes(OrtAllocator& allocator, size_t size);

template <class T>
Allocated<T> allocate(OrtAllocator& allocator, size_t count) {
  return {static_cast<T*>(allocate_bytes(allocator, count * sizeof(T))), {&allocator}};
}

/// A C string that the caller frees with `allocator`.
char* allocate_string(OrtAllocator& allocator, std::string_view text);
/// An array of such, which the caller frees too. Null for none.
char** allocate_strings(OrtAllocator& allocator, const std::vector<std::string_view>& texts);

}  // namespace ortolan::library
