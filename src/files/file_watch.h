#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/fork.h"
#include "base/function_ref.h"

namespace ortolan::impl {

/// A file as it was when it was mapped. It may outlive the mapping.
struct FileRecord {
  struct Stamp {
    std::uint64_t device = 0;
    std::uint64_t inode = 0;
    std::int64_t size = 0;
    std::int64_t modified_s = 0;
    std::int64_t modified_ns = 0;

    bool operator==(const Stamp&) const = default;
  };

  /// Of the file that `descriptor` has open.
  FileRecord(std::string file_path, int descriptor);

  std::string path;
  Stamp stamp;
  /// Whether a reader has met zeros in the place of pages that the file has lost.
  std::atomic<bool> lost_pages = false;

  /// Throws `NoSuchFile` if the file has been cut or written since. Deleting or replacing it harms no mapping.
  void check_unchanged() const;
};

/// Fails a load or a call that may have read from a mapped file while that changed.
class FileWatch {
 public:
  /// Runs `work`, with this watch in its `CallContext`. If a file that it adds has changed by the end, that is the
  /// error, whatever else went wrong.
  void load(FunctionRef<void()> work);
  /// The same for a call. To save system calls, it notices only a file that has lost pages.
  void call(FunctionRef<void()> work) const;

  /// From any thread.
  void add(std::shared_ptr<const FileRecord> file);
  std::vector<std::string> paths() const;

 private:
  void check_pages() const;

  mutable ForkProofMutex mutex_;
  std::set<std::shared_ptr<const FileRecord>> files_;
};

}  // namespace ortolan::impl
