#include "files/shared_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>
#include <utility>

#include "base/format.h"

namespace ortolan::impl {
namespace {

constexpr std::string_view kDraftSuffix = ".ortolan-draft";

[[noreturn]] void fail_with(int reason) { throw std::system_error(reason, std::generic_category()); }

std::string absolute(const std::string& path) {
  if (path.starts_with('/')) return path;
  const std::unique_ptr<char, void (*)(void*)> working_folder(getcwd(nullptr, 0), std::free);
  return working_folder ? format("{}/{}", working_folder.get(), path) : path;
}

void make_folders(const std::string& path) {
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    mkdir(path.substr(0, end).c_str(), 0777);
  }
  if (mkdir(path.c_str(), 0777) != 0 && errno != EEXIST) fail_with(errno);
}

/// A writer locks its draft before the first byte, so one with bytes and no lock is that of a writer that was killed.
void remove_abandoned_drafts(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    if (!std::string_view(entry->d_name).ends_with(kDraftSuffix)) continue;
    const int file = openat(dirfd(folder.get()), entry->d_name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (file < 0) continue;
    if (lseek(file, 0, SEEK_END) > 0 && flock(file, LOCK_SH | LOCK_NB) == 0) {
      unlinkat(dirfd(folder.get()), entry->d_name, 0);
    }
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

SharedFolder::SharedFolder(const std::string& path) : path_(absolute(path)) {}

void SharedFolder::add(std::string_view name, std::initializer_list<ByteRange> contents, bool replaces) {
  size_t size = 0;
  for (const ByteRange& part : contents) size += part.bytes.size();
  check_file_size_limit(size);
  if (access(path_.c_str(), F_OK) != 0) make_folders(path_);
  if (!is_swept_.exchange(true)) remove_abandoned_drafts(path_);
  Draft draft(path_of(name));
  for (const ByteRange& part : contents) part.read([&](std::string_view piece) { draft.append(piece); });
  draft.publish(replaces);
}

}  // namespace ortolan::impl
