#pragma once

#include <flatbuffers/flatbuffers.h>

#include <cstring>
#include <optional>
#include <string_view>
#include <vector>

#include "base/checked.h"

namespace ortolan::impl::onnx {

class FlatTable;

/// The bytes of a FlatBuffers file, at any address. Each part is verified when it is read, so no schema is needed.
/// Malformed bytes throw `InvalidProtobuf`.
class FlatFile {
 public:
  explicit FlatFile(std::string_view bytes);

  FlatTable root();

 private:
  friend class FlatTable;

  void check(bool is_sound) const;
  /// Where the offset that lies at `at` leads.
  const uint8_t* follow(const uint8_t* at) const;
  /// The bytes of the vector or the string at `at`.
  std::string_view items(const uint8_t* at, size_t item_size);
  /// Counts a part that is read against the limit on growth.
  void count_part(size_t bytes);

  const uint8_t* start_;
  flatbuffers::Verifier verifier_;
  int64_t bytes_left_;
};

/// A table's fields, by their position in its definition. An absent field reads as zero or as empty.
class FlatTable {
 public:
  FlatTable(FlatFile& file, const uint8_t* at);

  template <class T>
  T scalar(int field) const {
    const uint8_t* at = find(field, sizeof(T));
    return at != nullptr ? flatbuffers::ReadScalar<T>(at) : T{};
  }

  /// Of a string, or of a vector of bytes.
  std::string_view bytes(int field) const { return items(field, 1); }
  std::optional<FlatTable> table(int field) const;
  /// Throws if the field is absent.
  FlatTable required_table(int field) const;

  template <class T>
  std::vector<T> scalars(int field) const {
    const std::string_view stored = items(field, sizeof(T));
    std::vector<T> list(stored.size() / sizeof(T));
    if (!list.empty()) std::memcpy(list.data(), stored.data(), stored.size());
    return list;
  }

  std::vector<std::string_view> strings(int field) const;
  std::vector<FlatTable> tables(int field) const;

 private:
  /// Null if the field is absent.
  const uint8_t* find(int field, size_t size) const;
  std::string_view items(int field, size_t item_size) const;
  /// Where the offsets in a vector lead.
  std::vector<const uint8_t*> targets(int field) const;

  FlatFile* file_;
  const flatbuffers::Table* table_;
};

}  // namespace ortolan::impl::onnx
