#include "files/mapped_file.h"

#include <system_error>

#include "base/call_context.h"
#include "base/error.h"
#include "base/path.h"
#include "memory/pages.h"

namespace ortolan::impl {
namespace {

std::string reason_for(const std::system_error& error, const Path& path) {
  std::error_code unknown;
  const std::filesystem::file_status kind = status(path, unknown);
  if (is_directory(kind)) return "it is a folder, not a file";
  if (is_other(kind)) return "it is not a regular file";
  return reason_of(error.code());
}

}  // namespace

MappedFile::MappedFile(const std::string& path) {
  std::error_code no_working_folder;
  record_ = std::make_shared<FileRecord>(text_of(absolute(path_of(path), no_working_folder)), FileStamp());
  try {
    const FileMapping mapping = map_file(path);
    bytes_ = mapping.bytes;
    record_->stamp = mapping.stamp;
  } catch (const std::system_error& error) {
    fail(ErrorCode::NoSuchFile, "Cannot read '{}': {}. Check the path and the file's permissions.", path,
         reason_for(error, path_of(path)));
  }
  if (!bytes_.empty()) guard_.emplace(bytes_, record_->lost_pages);
}

MappedFile::~MappedFile() {
  guard_.reset();
  if (!bytes_.empty()) unmap_file(bytes_);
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
