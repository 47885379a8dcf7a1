#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "files/file_watch.h"
#include "files/page_guard.h"

namespace ortolan::impl {

/// A whole file, mapped read-only. If it is cut short, the rest reads as zeros, and its `record()` tells of that.
class MappedFile {
 public:
  /// Throws `NoSuchFile`, with the system's reason.
  explicit MappedFile(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

  /// Takes the pages of `part`, a range of `bytes()`, out of the process's memory, now or soon. They can still be read.
  void evict(std::string_view part) const;

  std::shared_ptr<const FileRecord> record() const { return record_; }

  /// Whether both map the same version of the same file, and this one has lost no pages.
  bool maps_the_same_as(const MappedFile& other) const {
    return !record_->lost_pages && record_->stamp == other.record_->stamp;
  }

 private:
  std::string_view bytes_;
  std::shared_ptr<FileRecord> record_;
  std::optional<PageGuard> guard_;
  // The huge page of the latest small part, and how many such pages there have been.
  mutable std::atomic<size_t> latest_page_{0};
  mutable std::atomic<size_t> pages_touched_{0};
};

/// Maps a file of the model that this thread is loading, under its `FileWatch` if it has one.
std::shared_ptr<const MappedFile> map_watched(const std::string& path);

/// Bytes that may lie in a mapped file, and be more than memory holds.
struct ByteRange {
  std::string_view bytes;
  const MappedFile* file = nullptr;

  /// Hands them over in order, in pieces, and evicts each piece afterwards.
  void read(FunctionRef<void(std::string_view piece)> take) const;
  /// Takes the file's pages out of the process's memory. They can still be read.
  void evict() const;
  /// Throws unless all that has been read so far is what the file held when it was mapped.
  void check_unchanged() const;
};

}  // namespace ortolan::impl
