#pragma once

#include <atomic>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/fork.h"
#include "base/function_ref.h"
#include "files/native.h"

namespace ortolan::impl {

/// A file as it was when it was mapped. It may outlive the mapping.
struct FileRecord {
  FileRecord(std::string file_path, FileStamp file_stamp) : path(std::move(file_path)), stamp(file_stamp) {}

  std::string path;
  FileStamp stamp;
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
