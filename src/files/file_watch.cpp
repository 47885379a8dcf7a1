#include "files/file_watch.h"

#include <mutex>
#include <utility>

#include "base/call_context.h"
#include "base/error.h"
#include "files/page_guard.h"

namespace ortolan::impl {
namespace {

/// Runs `then` however `work` ends.
void followed_by(FunctionRef<void()> work, const auto& then) {
  try {
    work();
  } catch (...) {
    then();
    throw;
  }
  then();
}

}  // namespace

void FileRecord::check_unchanged() const {
  const FileStamp now = stamp_of(path);
  const bool is_there = now.device == stamp.device && now.inode == stamp.inode;
  if (!lost_pages && (!is_there || now == stamp)) return;
  fail(ErrorCode::NoSuchFile,
       "Cannot read '{}': it was truncated or written while in use, or its disk failed. Load the model again once the "
       "file is whole. To update a file that may be in use, write a new one and rename it.",
       path);
}

void FileWatch::load(FunctionRef<void()> work) {
  const CallScope watched(&CallContext::files, this);
  followed_by(work, [&] {
    const std::scoped_lock lock(mutex_);
    for (const auto& file : files_) file->check_unchanged();
  });
}

void FileWatch::call(FunctionRef<void()> work) const {
  check_pages();
  followed_by(work, [&] { check_pages(); });
}

void FileWatch::check_pages() const {
  if (!PageGuard::has_caught_any()) return;
  const std::scoped_lock lock(mutex_);
  for (const auto& file : files_) {
    if (file->lost_pages) file->check_unchanged();
  }
}

void FileWatch::add(std::shared_ptr<const FileRecord> file) {
  const std::scoped_lock lock(mutex_);
  files_.insert(std::move(file));
}

std::vector<std::string> FileWatch::paths() const {
  const std::scoped_lock lock(mutex_);
  std::set<std::string> paths;
  for (const auto& file : files_) paths.insert(file->path);
  return {paths.begin(), paths.end()};
}

}  // namespace ortolan::impl
