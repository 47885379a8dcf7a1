#include "files/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "base/call_context.h"
#include "base/error.h"
#include "memory/blocks.h"

namespace ortolan::impl {
namespace {

void drop_pages(std::string_view pages) { madvise(const_cast<char*>(pages.data()), pages.size(), MADV_DONTNEED); }

[[noreturn]] void fail_open(const std::string& path, const std::string& reason) {
  fail(ErrorCode::NoSuchFile, "Cannot read '{}': {}. Check the path and the file's permissions.", path, reason);
}

}  // namespace

MappedFile::MappedFile(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) fail_open(path, std::generic_category().message(errno));
  std::error_code no_working_folder;
  record_ = std::make_shared<FileRecord>(std::filesystem::absolute(path, no_working_folder).string(), file);
  struct stat status{};
  const bool regular = fstat(file, &status) == 0 && S_ISREG(status.st_mode);
  const auto size = static_cast<size_t>(status.st_size);
  void* pages = regular && size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0) : nullptr;
  const int reason = errno;
  close(file);
  if (!regular) fail_open(path, S_ISDIR(status.st_mode) ? "it is a folder, not a file" : "it is not a regular file");
  if (pages == MAP_FAILED) fail_open(path, std::generic_category().message(reason));
  bytes_ = {static_cast<const char*>(pages), size};
  if (size > 0) guard_.emplace(bytes_, record_->lost_pages);
}

MappedFile::~MappedFile() {
  guard_.reset();
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void MappedFile::evict(std::string_view part) const {
  // Reading one byte may map the whole huge page around it, where the system caches the file in those.
  constexpr size_t kWorthASystemCall = size_t{256} << 10;
  constexpr size_t kMostIdlePages = 4;
  const auto offset = static_cast<size_t>(part.data() - bytes_.data());
  const size_t page = offset / kHugePage;
  if (part.size() >= kWorthASystemCall)
    return drop_pages(bytes_.substr(page * kHugePage, offset % kHugePage + part.size()));
  if (latest_page_.exchange(page) == page) return;
  if (++pages_touched_ % kMostIdlePages == 0) drop_pages(bytes_);
}

std::shared_ptr<const MappedFile> map_watched(const std::string& path) {
  auto file = std::make_shared<const MappedFile>(path);
  if (FileWatch* watch = call_context().files) watch->add(file->record());
  return file;
}

void ByteRange::read(FunctionRef<void(std::string_view)> take) const {
  constexpr size_t kPiece = size_t{4} << 20;
  for (size_t at = 0; at < bytes.size(); at += kPiece) {
    const ByteRange piece{bytes.substr(at, kPiece), file};
    take(piece.bytes);
    piece.evict();
  }
}

void ByteRange::evict() const {
  if (file != nullptr) file->evict(bytes);
}

void ByteRange::check_unchanged() const {
  if (file != nullptr) file->record()->check_unchanged();
}

}  // namespace ortolan::impl
