#include "files/native.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "base/format.h"

namespace ortolan::impl {
namespace {

[[noreturn]] void fail_with(int reason) { throw std::system_error(reason, std::generic_category()); }

FileStamp stamp_from(const struct stat& status) {
#ifdef __APPLE__
  const timespec modified = status.st_mtimespec;
#else
  const timespec modified = status.st_mtim;
#endif
  const uint64_t nanoseconds = static_cast<uint64_t>(modified.tv_sec) * 1'000'000'000 + modified.tv_nsec;
  return {static_cast<uint64_t>(status.st_dev), status.st_ino, status.st_size, static_cast<int64_t>(nanoseconds)};
}

}  // namespace

FileStamp stamp_of(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? stamp_from(status) : FileStamp();
}

FileMapping map_file(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) fail_with(errno);
  struct stat status{};
  const bool is_regular = fstat(file, &status) == 0 && S_ISREG(status.st_mode);
  const auto size = static_cast<size_t>(status.st_size);
  void* pages = is_regular && size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0) : nullptr;
  const int reason = is_regular ? errno : ENODEV;
  close(file);
  if (!is_regular || pages == MAP_FAILED) fail_with(reason);
  return {{static_cast<const char*>(pages), size}, stamp_from(status)};
}

void unmap_file(std::string_view bytes) { munmap(const_cast<char*>(bytes.data()), bytes.size()); }

void drop_pages(std::string_view pages) { madvise(const_cast<char*>(pages.data()), pages.size(), MADV_DONTNEED); }

Draft::Draft(std::string final_path, size_t size) : final_path_(std::move(final_path)) {
  // A write past the limit would raise SIGXFSZ, which ends a process that does not expect it.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) fail_with(EFBIG);
  // Processes in different containers may have the same id, hence the attempts.
  for (int attempt = 0; file_ < 0; ++attempt) {
    path_ = format("{}.{}-{}{}", final_path_, getpid(), attempt, kDraftSuffix);
    file_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (file_ < 0 && errno != EEXIST) fail_with(errno);
  }
  flock(static_cast<int>(file_), LOCK_EX | LOCK_NB);
}

Draft::~Draft() {
  if (!is_renamed_) unlink(path_.c_str());
  close(static_cast<int>(file_));
}

void Draft::append(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = write(static_cast<int>(file_), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_with(errno);
    if (written > 0) bytes.remove_prefix(written);
  }
}

void Draft::publish(bool replaces) {
  // A link never replaces a file. If it fails for another reason, the file system may just lack links.
  if (!replaces && (link(path_.c_str(), final_path_.c_str()) == 0 || errno == EEXIST)) return;
  if (std::rename(path_.c_str(), final_path_.c_str()) != 0) fail_with(errno);
  is_renamed_ = true;
}

/// A writer locks its draft before the first byte.
void Draft::remove_if_abandoned(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
  if (file < 0) return;
  if (lseek(file, 0, SEEK_END) > 0 && flock(file, LOCK_SH | LOCK_NB) == 0) unlink(path.c_str());
  close(file);
}

}  // namespace ortolan::impl
