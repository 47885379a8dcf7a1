#pragma once

#include <bit>
#include <optional>
#include <string>
#include <string_view>

#include "provider/inference.h"

namespace ortolan::impl::cpu {

/// The position of the first byte that breaks UTF-8's rules, if there is one.
std::optional<size_t> find_invalid_utf8(std::string_view text);

/// Throws if a string of this input is known not to be UTF-8.
void expect_utf8(const Inference& op, size_t input);

/// The first character, or a negative number if `text` does not start with a valid one.
int32_t decode(std::string_view text);

// These take valid text.

/// The bytes in the character that starts with `lead`.
inline size_t character_size(char lead) {
  const auto byte = static_cast<unsigned char>(lead);
  return byte < 0x80 ? 1 : static_cast<size_t>(std::countl_one(byte));
}

int64_t count_characters(std::string_view text);

void append_encoded(int32_t character, std::string& text);

/// What Python's `str.isspace` accepts.
bool is_space(int32_t character);

}  // namespace ortolan::impl::cpu
