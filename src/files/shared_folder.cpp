#include "files/shared_folder.h"

#include <system_error>

#include "base/path.h"
#include "files/native.h"

namespace ortolan::impl {
namespace {

void remove_abandoned_drafts(const Path& folder) {
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
    if (entry.path().extension() == kDraftSuffix) Draft::remove_if_abandoned(text_of(entry.path()));
  }
}

}  // namespace

SharedFolder::SharedFolder(const std::string& path) {
  std::error_code no_working_folder;
  path_ = text_of(std::filesystem::current_path(no_working_folder) / impl::path_of(path));
}

void SharedFolder::add(std::string_view name, std::span<const ByteRange> contents, bool replaces) {
  size_t size = 0;
  for (const ByteRange& part : contents) size += part.bytes.size();
  const Path folder = impl::path_of(path_);
  create_directories(folder);
  if (!is_swept_.exchange(true)) remove_abandoned_drafts(folder);
  Draft draft(path_of(name), size);
  for (const ByteRange& part : contents) part.read([&](std::string_view piece) { draft.append(piece); });
  draft.publish(replaces);
}

}  // namespace ortolan::impl
