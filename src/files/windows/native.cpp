#include "files/native.h"

#include <windows.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <system_error>
#include <utility>
#include <vector>

#include "base/format.h"
#include "base/path.h"
#include "files/page_guard.h"

namespace ortolan::impl {
namespace {

[[noreturn]] void fail_with(DWORD reason) { throw std::system_error(static_cast<int>(reason), std::system_category()); }

/// In the form that may be longer than 260 characters.
std::wstring whole_path(const std::string& text) {
  std::error_code unusable;
  const std::wstring path = absolute(path_of(text), unusable).lexically_normal().native();
  if (path.starts_with(LR"(\\?\)") || path.starts_with(LR"(\\.\)")) return path;
  return path.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + path.substr(1) : LR"(\\?\)" + path;
}

using Handle = std::unique_ptr<void, decltype([](HANDLE handle) { CloseHandle(handle); })>;

/// Null if it fails. Others may still rename or delete the file.
Handle open_existing(const std::string& path, DWORD access) {
  const HANDLE file =
      CreateFileW(whole_path(path).c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                  OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr);
  return Handle(file != INVALID_HANDLE_VALUE ? file : nullptr);
}

FileStamp stamp_from(HANDLE file) {
  BY_HANDLE_FILE_INFORMATION info{};
  if (file == nullptr || !GetFileInformationByHandle(file, &info)) return {};
  const auto joined = [](DWORD high, DWORD low) { return static_cast<int64_t>(uint64_t{high} << 32 | low); };
  return {info.dwVolumeSerialNumber, static_cast<uint64_t>(joined(info.nFileIndexHigh, info.nFileIndexLow)),
          joined(info.nFileSizeHigh, info.nFileSizeLow),
          joined(info.ftLastWriteTime.dwHighDateTime, info.ftLastWriteTime.dwLowDateTime)};
}

/// Returns the system's code.
DWORD rename_open_file(HANDLE file, const std::string& path, bool replaces) {
  const std::wstring name = whole_path(path);
  const size_t name_bytes = name.size() * sizeof(wchar_t);
  std::vector<FILE_RENAME_INFO> request(2 + name_bytes / sizeof(FILE_RENAME_INFO));
  request[0].ReplaceIfExists = replaces;
  request[0].FileNameLength = static_cast<DWORD>(name_bytes);
  std::memcpy(reinterpret_cast<char*>(request.data()) + offsetof(FILE_RENAME_INFO, FileName), name.data(), name_bytes);
  const auto size = static_cast<DWORD>(request.size() * sizeof(FILE_RENAME_INFO));
  return SetFileInformationByHandle(file, FileRenameInfo, request.data(), size) ? ERROR_SUCCESS : GetLastError();
}

}  // namespace

FileStamp stamp_of(const std::string& path) { return stamp_from(open_existing(path, 0).get()); }

FileMapping map_file(const std::string& path) {
  const Handle file = open_existing(path, GENERIC_READ);
  if (!file) fail_with(GetLastError());
  if (GetFileType(file.get()) != FILE_TYPE_DISK) fail_with(ERROR_BAD_FILE_TYPE);
  const FileStamp stamp = stamp_from(file.get());
  if (stamp.size == 0) return {{}, stamp};
  const Handle mapping(CreateFileMappingW(file.get(), nullptr, PAGE_READONLY, 0, 0, nullptr));
  const void* pages = mapping ? MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, stamp.size) : nullptr;
  if (pages == nullptr) fail_with(GetLastError());
  return {{static_cast<const char*>(pages), static_cast<size_t>(stamp.size)}, stamp};
}

void unmap_file(std::string_view bytes) { UnmapViewOfFile(bytes.data()); }

/// Unlocking pages that are not locked takes them out of the working set.
void drop_pages(std::string_view pages) { VirtualUnlock(const_cast<char*>(pages.data()), pages.size()); }

Draft::Draft(std::string final_path, size_t /*size*/) : final_path_(std::move(final_path)) {
  for (int attempt = 0; file_ == -1; ++attempt) {
    path_ = format("{}.{}-{}{}", final_path_, GetCurrentProcessId(), attempt, kDraftSuffix);
    const std::wstring whole = whole_path(path_);
    file_ = reinterpret_cast<intptr_t>(CreateFileW(whole.c_str(), GENERIC_WRITE | DELETE, FILE_SHARE_READ, nullptr,
                                                   CREATE_NEW, FILE_ATTRIBUTE_NORMAL, nullptr));
    if (const DWORD reason = GetLastError(); file_ == -1 && reason != ERROR_FILE_EXISTS) fail_with(reason);
  }
}

Draft::~Draft() {
  FILE_DISPOSITION_INFO deletion{!is_renamed_};
  SetFileInformationByHandle(reinterpret_cast<HANDLE>(file_), FileDispositionInfo, &deletion, sizeof deletion);
  CloseHandle(reinterpret_cast<HANDLE>(file_));
}

void Draft::append(std::string_view bytes) const {
  for (DWORD written = 0; !bytes.empty(); bytes.remove_prefix(written)) {
    const auto size = static_cast<DWORD>(std::min<size_t>(bytes.size(), 1 << 30));
    if (!WriteFile(reinterpret_cast<HANDLE>(file_), bytes.data(), size, &written, nullptr)) fail_with(GetLastError());
  }
}

/// It stays open meanwhile, so that nobody takes it for abandoned.
void Draft::publish(bool replaces) {
  const auto file = reinterpret_cast<HANDLE>(file_);
  DWORD reason = rename_open_file(file, final_path_, replaces);
  // A mapped file cannot be replaced, but it can be moved aside. There it counts as an abandoned draft.
  if (const Handle old = replaces && reason == ERROR_ACCESS_DENIED ? open_existing(final_path_, DELETE) : Handle()) {
    const std::string aside = format("{}.{}{}", final_path_, stamp_from(old.get()).inode, kDraftSuffix);
    if (rename_open_file(old.get(), aside, false) == ERROR_SUCCESS) {
      reason = rename_open_file(file, final_path_, false);
      if (reason != ERROR_SUCCESS) rename_open_file(old.get(), final_path_, false);
    }
  }
  is_renamed_ = reason == ERROR_SUCCESS;
  if (!is_renamed_ && (replaces || reason != ERROR_ALREADY_EXISTS)) fail_with(reason);
}

/// Windows deletes no file that a writer has open.
void Draft::remove_if_abandoned(const std::string& path) {
  const std::wstring whole = whole_path(path);
  SetFileAttributesW(whole.c_str(), FILE_ATTRIBUTE_NORMAL);  // What was moved aside may be read-only.
  DeleteFileW(whole.c_str());
}

// Windows refuses to cut a file while it is mapped, so there is nothing to guard.
PageGuard::PageGuard(std::string_view /*mapping*/, std::atomic<bool>& /*lost*/) : slot_(nullptr) {}
PageGuard::~PageGuard() { static_cast<void>(slot_); }
bool PageGuard::has_caught_any() { return false; }

}  // namespace ortolan::impl
