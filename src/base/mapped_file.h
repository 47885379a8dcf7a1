#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/function_ref.h"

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

  /// Tells that `part`, a range of `bytes()`, has been read, so that its pages soon leave the process's memory. They
  /// can still be read.
  void let_go(std::string_view part) const;

  /// Whether both map the very same file, at the same length.
  bool maps_the_same_as(const MappedFile& other) const {
    return device_ == other.device_ && inode_ == other.inode_ && bytes_.size() == other.bytes_.size();
  }

 private:
  std::string_view bytes_;
  std::uint64_t device_ = 0;
  std::uint64_t inode_ = 0;
  // The huge page of the latest small part, and how many such pages there have been.
  mutable std::atomic<size_t> latest_page_{0};
  mutable std::atomic<size_t> pages_touched_{0};
};

/// Bytes that may lie in a mapped file, and be more than memory holds.
struct ByteRange {
  std::string_view bytes;
  const MappedFile* file = nullptr;

  /// Hands them over in order, in pieces, and lets go of the file's pages behind it.
  void read(FunctionRef<void(std::string_view piece)> take) const;
  /// Lets go of the file's pages.
  void let_go() const;
};

/// While it lives, code on this thread that has only pointers into `range` can let go of the pages behind it.
class SinglePass {
 public:
  explicit SinglePass(const ByteRange& range);
  SinglePass(const SinglePass&) = delete;
  SinglePass& operator=(const SinglePass&) = delete;
  ~SinglePass();

  /// Does nothing for bytes outside the range, or if there is no pass.
  static void leave(const void* first, size_t size);

 private:
  const ByteRange* outer_;
};

}  // namespace ortolan::impl
