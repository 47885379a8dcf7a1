#include "base/system.h"

#include <windows.h>
// After windows.h, which it needs.
#include <psapi.h>

#include <algorithm>
#include <bit>
#include <span>
#include <system_error>

#include "base/build_id.h"
#include "base/path.h"

namespace ortolan::impl {
namespace {

/// The library or program that holds Ortolan. It is pinned, since the pool's threads run its code.
const HMODULE kOwnModule = [] {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<LPCWSTR>(&usable_cores), &module);
  return module;
}();

using Relation = SYSTEM_LOGICAL_PROCESSOR_INFORMATION;

/// The cores and caches of this process's group of up to 64 logical processors.
std::vector<Relation> relations() {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<Relation> all(bytes / sizeof(Relation));
  if (!GetLogicalProcessorInformation(all.data(), &bytes)) all.clear();
  return all;
}

DWORD_PTR allowed_processors() {
  DWORD_PTR own = 0;
  DWORD_PTR all = 0;
  // A process that spans several groups has no mask.
  return GetProcessAffinityMask(GetCurrentProcess(), &own, &all) && own != 0 ? own : ~DWORD_PTR{0};
}

int64_t cores_among(std::span<const Relation> all, DWORD_PTR processors) {
  const auto is_among = [=](const Relation& each) {
    return each.Relationship == RelationProcessorCore && (each.ProcessorMask & processors) != 0;
  };
  return std::max<int64_t>(std::ranges::count_if(all, is_among), 1);
}

CoreKind kind_of(std::span<const Relation> all, DWORD_PTR processor) {
  CoreKind kind;
  for (const Relation& each : all) {
    if (each.Relationship != RelationCache || (each.ProcessorMask & processor) == 0) continue;
    if (each.Cache.Level > 2 || each.Cache.Type == CacheInstruction) continue;
    (each.Cache.Level == 1 ? kind.l1 : kind.l2) = {each.Cache.Size, cores_among(all, each.ProcessorMask)};
  }
  return kind;
}

}  // namespace

int usable_cores() { return static_cast<int>(cores_among(relations(), allowed_processors())); }

std::vector<CoreKind> core_kinds() {
  const std::vector<Relation> all = relations();
  const DWORD_PTR allowed = allowed_processors();
  std::vector<CoreKind> kinds;
  for (DWORD_PTR processor = 1; processor != 0; processor <<= 1) {
    const CoreKind kind = kind_of(all, processor & allowed);
    if (kind.l2.bytes > 0 && std::ranges::count(kinds, kind) == 0) kinds.push_back(kind);
  }
  return kinds;
}

/// Windows gives a thread the state of the tiles when it first uses them.
bool system_offers(Feature feature) { return feature == Feature::Amx; }

size_t usable_memory() {
  MEMORYSTATUSEX status{.dwLength = sizeof(MEMORYSTATUSEX)};
  GlobalMemoryStatusEx(&status);
  return status.ullTotalPhys;
}

size_t private_memory() {
  PROCESS_MEMORY_COUNTERS counters{};
  K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  // The one counts the pages of files too, and the other those that were never touched.
  return std::min(counters.WorkingSetSize, counters.PagefileUsage);
}

int64_t coarse_clock_ms() { return static_cast<int64_t>(GetTickCount64()); }

std::string environment_variable(const std::string& name) {
  const Path wide_name = path_of(name);
  std::wstring text(GetEnvironmentVariableW(wide_name.c_str(), nullptr, 0), L'\0');
  const DWORD length = GetEnvironmentVariableW(wide_name.c_str(), text.data(), static_cast<DWORD>(text.size()));
  return text_of(text.substr(0, length));
}

void at_fork(void (*)(), void (*)(), void (*)()) {}

void* load_library(const std::string& path, std::string& reason) {
  // With a whole path, the libraries that it needs may lie beside it.
  const Path file = path_of(path).make_preferred();
  const HMODULE library = LoadLibraryExW(file.c_str(), nullptr, file.is_absolute() ? LOAD_WITH_ALTERED_SEARCH_PATH : 0);
  if (library == nullptr) reason = std::system_category().message(static_cast<int>(GetLastError()));
  return library;
}

void* find_symbol(void* library, const std::string& name) {
  const HMODULE module = library != nullptr ? static_cast<HMODULE>(library) : GetModuleHandleW(nullptr);
  return reinterpret_cast<void*>(GetProcAddress(module, name.c_str()));
}

/// On x86-64 the loader moves code without changing it.
std::string_view build_id() {
  const auto* const start = reinterpret_cast<const char*>(kOwnModule);
  const auto* const headers =
      reinterpret_cast<const IMAGE_NT_HEADERS*>(start + reinterpret_cast<const IMAGE_DOS_HEADER*>(start)->e_lfanew);
  return {start + headers->OptionalHeader.BaseOfCode, headers->OptionalHeader.SizeOfCode};
}

}  // namespace ortolan::impl
