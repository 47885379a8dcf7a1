#include "onnx/flat_table.h"

#include <limits>

#include "base/error.h"
#include "onnx/load_limits.h"

namespace ortolan::impl::onnx {
namespace {

using flatbuffers::uoffset_t;

/// The reader limits nesting and growth itself, since it does not visit tables in the order that the verifier expects.
constexpr uoffset_t kUnlimited = std::numeric_limits<uoffset_t>::max();

size_t checked_size(std::string_view bytes) {
  if (bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE) return bytes.size();
  fail(ErrorCode::InvalidProtobuf, "it has {} bytes, but a .ort file has under 2 GB. Load the .onnx file.",
       bytes.size());
}

}  // namespace

FlatFile::FlatFile(std::string_view bytes)
    : start_(reinterpret_cast<const uint8_t*>(bytes.data())),
      verifier_(start_, checked_size(bytes), kUnlimited, kUnlimited),
      bytes_left_(kMaxOrtGrowth * std::ssize(bytes) + kSpareOrtBytes) {}

FlatTable FlatFile::root() { return {*this, follow(start_)}; }

void FlatFile::check(bool is_sound) const {
  if (is_sound) return;
  fail(ErrorCode::InvalidProtobuf, "it is a .ort file, but truncated or damaged. Download or convert it again.");
}

const uint8_t* FlatFile::follow(const uint8_t* at) const {
  const uoffset_t offset = verifier_.VerifyOffset(static_cast<size_t>(at - start_));
  check(offset != 0);
  return at + offset;
}

std::string_view FlatFile::items(const uint8_t* at, size_t item_size) {
  size_t end = 0;
  check(verifier_.VerifyVectorOrString(at, item_size, &end));
  const std::string_view bytes(reinterpret_cast<const char*>(at + sizeof(uoffset_t)),
                               reinterpret_cast<const char*>(start_ + end));
  count_part(bytes.size());
  return bytes;
}

void FlatFile::count_part(size_t bytes) {
  constexpr int64_t kOverhead = 32;
  bytes_left_ -= static_cast<int64_t>(bytes) + kOverhead;
  if (bytes_left_ >= 0) return;
  fail(ErrorCode::NotImplemented,
       "it refers to its own parts so often that it grows to more than {} times its size, which is Ortolan's limit. "
       "Load the .onnx file.",
       kMaxOrtGrowth);
}

FlatTable::FlatTable(FlatFile& file, const uint8_t* at)
    : file_(&file), table_(reinterpret_cast<const flatbuffers::Table*>(at)) {
  file.count_part(0);
}

const uint8_t* FlatTable::find(int field, size_t size) const {
  // Verified for each field, since a mapped file may be overwritten while a table waits for its turn.
  file_->check(table_->VerifyTableStart(file_->verifier_));
  const size_t offset =
      table_->GetOptionalFieldOffset(flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(field)));
  if (offset == 0) return nullptr;
  const size_t position = static_cast<size_t>(reinterpret_cast<const uint8_t*>(table_) - file_->start_) + offset;
  file_->check(file_->verifier_.Verify(position, size));
  return file_->start_ + position;
}

std::string_view FlatTable::items(int field, size_t item_size) const {
  const uint8_t* at = find(field, sizeof(uoffset_t));
  return at != nullptr ? file_->items(file_->follow(at), item_size) : std::string_view();
}

std::optional<FlatTable> FlatTable::table(int field) const {
  const uint8_t* at = find(field, sizeof(uoffset_t));
  return at != nullptr ? std::optional(FlatTable(*file_, file_->follow(at))) : std::nullopt;
}

FlatTable FlatTable::required_table(int field) const {
  const std::optional<FlatTable> found = table(field);
  file_->check(found.has_value());
  return *found;
}

std::vector<const uint8_t*> FlatTable::targets(int field) const {
  const std::string_view offsets = items(field, sizeof(uoffset_t));
  std::vector<const uint8_t*> list;
  for (size_t i = 0; i < offsets.size(); i += sizeof(uoffset_t)) {
    list.push_back(file_->follow(reinterpret_cast<const uint8_t*>(&offsets[i])));
  }
  return list;
}

std::vector<std::string_view> FlatTable::strings(int field) const {
  std::vector<std::string_view> list;
  for (const uint8_t* at : targets(field)) list.push_back(file_->items(at, 1));
  return list;
}

std::vector<FlatTable> FlatTable::tables(int field) const {
  std::vector<FlatTable> list;
  for (const uint8_t* at : targets(field)) list.emplace_back(*file_, at);
  return list;
}

}  // namespace ortolan::impl::onnx
