#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ortolan::impl::cpu {

enum class LetterCase : std::uint8_t { Lower, Upper };

/// Sets `result` to valid UTF-8 `text` under Unicode's simple case mapping, which gives one character for each.
/// In Turkic languages, I pairs with dotless i, and i with dotted I.
void change_case(std::string_view text, LetterCase target, bool turkic, std::string& result);

}  // namespace ortolan::impl::cpu
