#include "cpu/text/utf8.h"

#include <algorithm>

#include "base/check_cancelled.h"
#include "tensor/strided_loop.h"

namespace ortolan::impl::cpu {
namespace {

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80U; }

size_t encoded_size(char32_t character) {
  if (character < 0x80) return 1;
  if (character < 0x800) return 2;
  return character < 0x10000 ? 3 : 4;
}

bool starts_with_character(std::string_view text) {
  const size_t size = character_size(text[0]);
  if (is_continuation(text[0]) || size > 4 || size > text.size()) return false;
  if (!std::ranges::all_of(text.substr(1, size - 1), is_continuation)) return false;
  const char32_t character = decode(text);
  const bool is_surrogate = character >= 0xd800 && character <= 0xdfff;
  return encoded_size(character) == size && character <= 0x10ffff && !is_surrogate;
}

}  // namespace

std::optional<size_t> find_invalid_utf8(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    if (at > 0) check_cancelled();
    for (const size_t end = std::min<size_t>(text.size(), at + kWorkBetweenChecks); at < end;
         at += character_size(text[at])) {
      if (static_cast<unsigned char>(text[at]) >= 0x80 && !starts_with_character(text.substr(at))) return at;
    }
  }
  return std::nullopt;
}

void expect_utf8(const Inference& op, size_t input) {
  const Tensor* strings = op.contents(input);
  if (strings == nullptr) return;
  const StridedLoop loop(strings->shape(), {strings});
  int64_t index = 0;
  Progress progress;
  loop.for_each_run(0, loop.size(), [&](const StridedLoop::Offsets& offsets, int64_t count) {
    for (int64_t i = 0; i < count; ++i, ++index) {
      const std::string& text = strings->data<std::string>()[offsets[0] + i * loop.stride(0)];
      progress.add(std::ssize(text));
      if (const std::optional<size_t> at = find_invalid_utf8(text)) {
        invalid_argument("the string at {}{} is not UTF-8: see byte {}, which is {:#04x}. Encode the text as UTF-8.",
                         op.input_name(input), unravel(index, strings->shape()), *at,
                         static_cast<unsigned char>(text[*at]));
      }
    }
  });
}

int64_t count_characters(std::string_view text) {
  return std::ssize(text) - std::ranges::count_if(text, is_continuation);
}

char32_t decode(std::string_view text) {
  const size_t size = character_size(text[0]);
  char32_t character = static_cast<unsigned char>(text[0]) & (0xffU >> size);
  for (size_t i = 1; i < size; ++i) character = character << 6U | (static_cast<unsigned char>(text[i]) & 0x3fU);
  return character;
}

void append_encoded(char32_t character, std::string& text) {
  const size_t size = encoded_size(character);
  const char32_t lead = size == 1 ? 0 : 0xff00U >> size;
  text += static_cast<char>(lead | character >> 6 * (size - 1));
  for (size_t left = size - 1; left > 0; --left)
    text += static_cast<char>(0x80U | (character >> 6 * (left - 1) & 0x3fU));
}

}  // namespace ortolan::impl::cpu
