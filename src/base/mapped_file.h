#pragma once

#include <string>
#include <string_view>

namespace ortolan::impl {

/// A whole file, mapped read-only.
class MappedFile {
 public:
  /// Throws `NoSuchFile`, with the system's reason.
  explicit MappedFile(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

  /// Takes the pages of `part`, a range of `bytes()`, out of the process's memory. They can still be read.
  void let_go(std::string_view part) const;

 private:
  std::string_view bytes_;
};

}  // namespace ortolan::impl
