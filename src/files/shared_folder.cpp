#include "files/shared_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/format.h"

namespace ortolan::impl {
namespace {

constexpr std::string_view kDraftSuffix = ".ortolan-draft";

[[noreturn]] void fail_with(int reason) { throw std::system_error(reason, std::generic_category()); }

/// A writer locks its draft before the first byte, so one with bytes and no lock is that of a writer that was killed.
void remove_abandoned_drafts(const std::string& path) {
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(path, unreadable)) {
    if (!entry.path().native().ends_with(kDraftSuffix)) continue;
    const int file = open(entry.path().c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (file < 0) continue;
    if (lseek(file, 0, SEEK_END) > 0 && flock(file, LOCK_SH | LOCK_NB) == 0) unlink(entry.path().c_str());
    close(file);
  }
}

/// A write past the limit would raise SIGXFSZ, which ends a process that does not expect it.
void check_file_size_limit(size_t size) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) fail_with(EFBIG);
}

class Draft {
 public:
  explicit Draft(std::string final_path) : final_path_(std::move(final_path)) {
    // Processes in different containers may have the same id, hence the attempts.
    for (int attempt = 0; file_ < 0; ++attempt) {
      path_ = format("{}.{}-{}{}", final_path_, getpid(), attempt, kDraftSuffix);
      file_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
      if (file_ < 0 && errno != EEXIST) fail_with(errno);
    }
    flock(file_, LOCK_EX | LOCK_NB);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (!is_renamed_) unlink(path_.c_str());
    close(file_);
  }

  void append(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = write(file_, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) fail_with(errno);
      if (written > 0) bytes.remove_prefix(written);
    }
  }

  void publish(bool replaces) {
    if (!replaces) {
      is_renamed_ = renameat2(AT_FDCWD, path_.c_str(), AT_FDCWD, final_path_.c_str(), RENAME_NOREPLACE) == 0;
      if (is_renamed_ || errno == EEXIST) return;  // Otherwise the file system may just lack the flag.
    }
    if (std::rename(path_.c_str(), final_path_.c_str()) != 0) fail_with(errno);
    is_renamed_ = true;
  }

 private:
  std::string final_path_;
  std::string path_;
  int file_ = -1;
  bool is_renamed_ = false;
};

}  // namespace

SharedFolder::SharedFolder(const std::string& path) {
  std::error_code no_working_folder;
  path_ = std::filesystem::current_path(no_working_folder) / path;
}

void SharedFolder::add(std::string_view name, std::span<const ByteRange> contents, bool replaces) {
  size_t size = 0;
  for (const ByteRange& part : contents) size += part.bytes.size();
  check_file_size_limit(size);
  std::filesystem::create_directories(path_);
  if (!is_swept_.exchange(true)) remove_abandoned_drafts(path_);
  Draft draft(path_of(name));
  for (const ByteRange& part : contents) part.read([&](std::string_view piece) { draft.append(piece); });
  draft.publish(replaces);
}

}  // namespace ortolan::impl
