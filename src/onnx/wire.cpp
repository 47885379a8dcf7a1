#include "onnx/wire.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <protozero/varint.hpp>

#include "base/error.h"
#include "onnx/load_limits.h"

namespace ortolan::impl::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX's numbers are used as they lie in the file");

[[noreturn]] void fail_malformed(std::string_view detail) {
  fail(ErrorCode::InvalidProtobuf, "it is damaged, or is not an ONNX model ({}). Download or export it again.", detail);
}

[[noreturn]] void fail_truncated(std::string_view detail) {
  fail(ErrorCode::InvalidProtobuf, "it is truncated, or is not an ONNX model ({}). Download or export it again.",
       detail);
}

[[noreturn]] void fail_short_field(uint64_t length, size_t left) {
  fail_truncated(format("a field needs {} bytes, but {} are left", length, left));
}

[[noreturn]] void fail_wrong_wire(uint64_t number, int wire, int expected) {
  fail_malformed(format("field {} has wire type {}, not {}", number, wire, expected));
}

[[noreturn]] void fail_unknown_wire(uint64_t number, int wire) {
  fail_malformed(format("field {} has the unknown wire type {}", number, wire));
}

uint64_t take_long_varint(std::string_view& bytes) {
  const char* next = bytes.data();
  try {
    const uint64_t value = protozero::decode_varint(&next, next + bytes.size());
    bytes.remove_prefix(static_cast<size_t>(next - bytes.data()));
    return value;
  } catch (const protozero::end_of_buffer_exception&) {
    fail_truncated("it ends inside a number");
  } catch (const protozero::varint_too_long_exception&) {
    fail_malformed("a number has more than 64 bits");
  }
}

/// Nearly all numbers of a tree ensemble have one or two bytes, in no order that a branch could foresee.
inline uint64_t take_varint(std::string_view& bytes) {
  if (bytes.size() < 2 || (bytes[0] & bytes[1] & 0x80) != 0) return take_long_varint(bytes);
  const uint64_t low = static_cast<uint8_t>(bytes[0]);
  const uint64_t continues = low >> 7;
  const uint64_t high = static_cast<uint8_t>(bytes[1]) * continues;
  bytes.remove_prefix(1 + continues);
  return (low & 0x7f) | high << 7;
}

}  // namespace

void Message::merge(std::string_view piece) {
  if (first_.empty()) {
    first_ = piece;
  } else if (!piece.empty()) {
    later_.push_back(piece);
  }
}

inline bool FieldReader::next_of_run() {
  const uint64_t key = number_ << 3 | static_cast<uint64_t>(wire_);
  if (key >= 0x80 || !rest_.starts_with(static_cast<char>(key))) return false;
  rest_.remove_prefix(1);
  take_value();
  return true;
}

bool FieldReader::next() {
  if (rest_.empty()) {
    if (later_.empty()) return false;
    rest_ = later_.front();
    later_ = later_.subspan(1);
  }
  take_key();
  take_value();
  return true;
}

inline void FieldReader::take_key() {
  const uint64_t key = take_varint(rest_);
  number_ = key >> 3;
  wire_ = static_cast<Wire>(key & 7);
  if (number_ == 0) fail_malformed("a field has the number 0");
}

inline void FieldReader::take_value() {
  switch (wire_) {
    case Wire::Varint: varint_ = take_varint(rest_); break;
    case Wire::Fixed64: payload_ = take(8); break;
    case Wire::Delimited: payload_ = take(take_varint(rest_)); break;
    case Wire::Fixed32: payload_ = take(4); break;
    case Wire::GroupStart: skip_group(); break;
    default: fail_unknown_wire(number_, static_cast<int>(wire_));
  }
}

void FieldReader::skip_group() {
  FieldReader inner(rest_);
  for (std::vector open{number_}; !open.empty();) {
    inner.take_key();
    if (inner.wire_ == Wire::GroupStart) {
      if (std::ssize(open) > kMaxNesting) fail_malformed(format("groups are nested more than {} deep", kMaxNesting));
      open.push_back(inner.number_);
    } else if (inner.wire_ == Wire::GroupEnd) {
      if (inner.number_ != open.back()) fail_malformed(format("group {} ends as group {}", open.back(), inner.number_));
      open.pop_back();
    } else {
      inner.take_value();
    }
  }
  rest_ = inner.rest_;
}

size_t FieldReader::run_length() const {
  size_t length = 1;
  for (FieldReader ahead = *this; ahead.next_of_run();) ++length;
  return length;
}

inline std::string_view FieldReader::take(uint64_t length) {
  if (length > rest_.size()) fail_short_field(length, rest_.size());
  const std::string_view taken = rest_.substr(0, length);
  rest_.remove_prefix(length);
  return taken;
}

inline void FieldReader::expect(Wire wire) const {
  if (wire_ != wire) fail_wrong_wire(number_, static_cast<int>(wire_), static_cast<int>(wire));
}

int64_t FieldReader::integer() const {
  expect(Wire::Varint);
  return static_cast<int64_t>(varint_);
}

float FieldReader::real() const {
  expect(Wire::Fixed32);
  float value = 0;
  std::memcpy(&value, payload_.data(), sizeof value);
  return value;
}

std::string_view FieldReader::bytes() const {
  expect(Wire::Delimited);
  return payload_;
}

void FieldReader::append_to(std::vector<int64_t>& integers) {
  if (wire_ != Wire::Delimited) {
    if (integers.empty()) integers.reserve(run_length());
    do {
      integers.push_back(integer());
    } while (next_of_run());
    return;
  }
  for (std::string_view packed = payload_; !packed.empty();) {
    integers.push_back(static_cast<int64_t>(take_varint(packed)));
  }
}

void FieldReader::append_to(std::vector<std::string>& strings) {
  if (strings.empty()) strings.reserve(run_length());
  do {
    strings.emplace_back(bytes());
  } while (next_of_run());
}

void FieldReader::append_to(std::vector<float>& reals) {
  if (wire_ != Wire::Delimited) {
    if (reals.empty()) reals.reserve(run_length());
    do {
      reals.push_back(real());
    } while (next_of_run());
    return;
  }
  const std::string_view packed = fixed_width(sizeof(float));
  const size_t before = reals.size();
  reals.resize(before + packed.size() / sizeof(float));
  std::ranges::copy(packed, reinterpret_cast<char*>(reals.data() + before));
}

std::string_view FieldReader::fixed_width(size_t width) const {
  if (wire_ != Wire::Delimited) expect(width == 4 ? Wire::Fixed32 : Wire::Fixed64);
  if (payload_.size() % width != 0) fail_malformed(format("field {} ends inside a number", number_));
  return payload_;
}

Entry parse_entry(std::string_view message) {
  enum : uint8_t { Key = 1, Text = 2 };
  Entry entry;
  for (FieldReader field(message); field.next();) {
    if (field.number() == Key) entry.key = field.bytes();
    if (field.number() == Text) entry.value = field.bytes();
  }
  return entry;
}

}  // namespace ortolan::impl::onnx
