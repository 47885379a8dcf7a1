#pragma once

#include <atomic>
#include <span>
#include <string>
#include <string_view>

#include "files/mapped_file.h"

namespace ortolan::impl {

/// A folder that several processes add files to at once. A file appears whole or not at all, and nobody waits.
class SharedFolder {
 public:
  /// A relative `path` is taken from the present working folder. Nothing is created until the first `add`.
  explicit SharedFolder(const std::string& path);

  const std::string& path() const { return path_; }
  std::string path_of(std::string_view name) const { return path_ + "/" + std::string(name); }

  /// Writes a draft and renames it. Unless it `replaces`, a file that has the name already stays, so that all writers
  /// end up with the same one. Throws `std::system_error`, and then leaves nothing behind.
  void add(std::string_view name, std::span<const ByteRange> contents, bool replaces);

 private:
  std::string path_;
  std::atomic<bool> is_swept_{false};
};

}  // namespace ortolan::impl
