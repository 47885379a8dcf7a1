#include "cpu/text/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "base/check_cancelled.h"
#include "tensor/strided_loop.h"

namespace ortolan::impl::cpu {
namespace {

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80U; }

bool is_ascii(std::string_view text) {
  unsigned char all = 0;
  for (const char byte : text) all |= static_cast<unsigned char>(byte);
  return all < 0x80;
}

}  // namespace

std::optional<size_t> find_invalid_utf8(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    if (at > 0) check_cancelled();
    const std::string_view part = text.substr(at, kWorkBetweenChecks);
    if (is_ascii(part)) {
      at += part.size();
      continue;
    }
    for (const size_t end = std::min<size_t>(text.size(), at + kWorkBetweenChecks); at < end;
         at += character_size(text[at])) {
      if (static_cast<unsigned char>(text[at]) >= 0x80 && decode(text.substr(at)) < 0) return at;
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

int32_t decode(std::string_view text) {
  int32_t character = -1;
  utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &character);
  return character;
}

void append_encoded(int32_t character, std::string& text) {
  std::array<char, 4> bytes{};
  text.append(bytes.data(), utf8proc_encode_char(character, reinterpret_cast<uint8_t*>(bytes.data())));
}

bool is_space(int32_t character) {
  const utf8proc_property_t& property = *utf8proc_get_property(character);
  return property.category == UTF8PROC_CATEGORY_ZS || property.bidi_class == UTF8PROC_BIDI_CLASS_WS ||
         property.bidi_class == UTF8PROC_BIDI_CLASS_B || property.bidi_class == UTF8PROC_BIDI_CLASS_S;
}

}  // namespace ortolan::impl::cpu
