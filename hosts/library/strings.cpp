#include "table.h"
#include "value.h"

namespace ortolan::library {
namespace {

std::span<std::string> strings_of(const OrtValue& value) { return tensor_of(value).elements<std::string>(); }

std::string& string_at(const OrtValue& value, size_t index) {
  const std::span<std::string> strings = strings_of(value);
  if (index >= strings.size()) {
    invalid_argument("index ", index, " is outside the tensor. Keep it below ", strings.size(), ".");
  }
  return strings[index];
}

size_t total_length(const OrtValue& value) {
  size_t length = 0;
  for (const std::string& text : strings_of(value)) length += text.size();
  return length;
}

char* buffer_for(size_t length, void* buffer, size_t room) {
  if (room < length) fail(ORT_FAIL, "the text has ", length, " bytes, but the buffer has ", room, ". Enlarge it.");
  return array_of(static_cast<char*>(buffer), length, "the buffer").data();
}

void fill(OrtValue& value, const char* const* texts, size_t count) {
  const std::span<std::string> strings = strings_of(value);
  if (count != strings.size()) {
    invalid_argument(count, " strings are given for a tensor of ", strings.size(), ". Give one for each element.");
  }
  const std::span given = array_of(texts, count, "the array of strings");
  for (size_t i = 0; i < count; ++i) strings[i] = required(given[i], "a string");
}

void get_all(const OrtValue& value, void* buffer, size_t room, size_t* offsets, size_t count) {
  const std::span<std::string> strings = strings_of(value);
  if (count != strings.size()) {
    fail(ORT_FAIL, "there is room for ", count, " offsets, for ", strings.size(), " strings. Give one for each.");
  }
  char* text = buffer_for(total_length(value), buffer, room);
  const std::span starts = array_of(offsets, count, "the array for the offsets");
  size_t offset = 0;
  for (size_t i = 0; i < count; ++i) {
    starts[i] = offset;
    offset += strings[i].copy(text + offset, strings[i].size());
  }
}

void get_one(const OrtValue& value, size_t room, size_t index, void* buffer) {
  const std::string& text = string_at(value, index);
  text.copy(buffer_for(text.size(), buffer, room), text.size());
}

char* resize_one(OrtValue& value, size_t index, size_t length) {
  std::string& text = string_at(value, index);
  text.resize(length);
  return text.data();
}

}  // namespace

void define_strings(Table& table) {
  table.define<&OrtApi::FillStringTensor>(fill);
  table.define<&OrtApi::FillStringTensorElement>(
      [](OrtValue& value, std::string_view text, size_t index) { string_at(value, index) = text; });
  table.define<&OrtApi::GetResizedStringTensorElementBuffer>(resize_one);
  table.define<&OrtApi::GetStringTensorDataLength>(total_length);
  table.define<&OrtApi::GetStringTensorContent>(get_all);
  table.define<&OrtApi::GetStringTensorElementLength>(
      [](const OrtValue& value, size_t index) { return string_at(value, index).size(); });
  table.define<&OrtApi::GetStringTensorElement>(get_one);
}

}  // namespace ortolan::library
