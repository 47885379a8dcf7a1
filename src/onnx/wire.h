#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/checked.h"

namespace ortolan::impl::onnx {

/// The bytes of a protobuf message. Where a field that holds one message comes several times, its pieces are read as if
/// they were joined.
class Message {
 public:
  Message(std::string_view bytes = {}) : first_(bytes) {}

  void merge(std::string_view piece);

  bool empty() const { return first_.empty(); }
  std::string_view first_piece() const { return first_; }
  std::span<const std::string_view> later_pieces() const { return later_; }

 private:
  std::string_view first_;
  std::vector<std::string_view> later_;
};

/// Walks the fields of one protobuf message, without copying. Unlike `protozero::pbf_reader`, it takes lengths of 64
/// bits and checks wire types in every build. Malformed bytes throw `InvalidProtobuf`.
class FieldReader {
 public:
  explicit FieldReader(std::string_view message) : rest_(message) {}
  /// The message must outlive the reader.
  explicit FieldReader(const Message& message) : rest_(message.first_piece()), later_(message.later_pieces()) {}

  /// Moves to the next field, if there is one.
  bool next();
  uint64_t number() const { return number_; }
  /// The bytes after this field, in its piece of the message.
  std::string_view rest() const { return rest_; }

  int64_t integer() const;
  float real() const;
  /// Of a string or a nested message.
  std::string_view bytes() const;

  // A repeated field may be packed or not. These also consume the items of the field that follow at once, since a tree
  // ensemble has millions.
  void append_to(std::vector<int64_t>& integers);
  void append_to(std::vector<float>& reals);
  void append_to(std::vector<std::string>& strings);
  /// The bytes of numbers that take `width` bytes each.
  std::string_view fixed_width(size_t width) const;

 private:
  enum class Wire : uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, GroupStart = 3, GroupEnd = 4, Fixed32 = 5 };

  /// Moves to the next field if it has the same key, of one byte, as this one.
  bool next_of_run();
  size_t run_length() const;
  void take_key();
  void take_value();
  /// ONNX has no groups, but a field that it does not know may be one.
  void skip_group();
  std::string_view take(uint64_t length);
  void expect(Wire wire) const;

  std::string_view rest_;
  std::span<const std::string_view> later_;
  uint64_t number_ = 0;
  Wire wire_ = Wire::Varint;
  uint64_t varint_ = 0;
  std::string_view payload_;
};

/// A `StringStringEntryProto`.
struct Entry {
  std::string_view key;
  std::string_view value;
};

Entry parse_entry(std::string_view message);

}  // namespace ortolan::impl::onnx
