#include "cpu/text/letter_case.h"

#include <utf8proc.h>

#include <algorithm>

#include "base/check_cancelled.h"
#include "cpu/text/utf8.h"

namespace ortolan::impl::cpu {
namespace {

int32_t to_lower(int32_t character, bool turkic) {
  constexpr int32_t kSmallDotlessI = 0x131;
  if (turkic && character == 'I') return kSmallDotlessI;
  return utf8proc_tolower(character);
}

int32_t to_upper(int32_t character, bool turkic) {
  constexpr int32_t kCapitalDottedI = 0x130;
  if (turkic && character == 'i') return kCapitalDottedI;
  // utf8proc gives the capital sharp s, where Unicode's mapping and ONNX Runtime leave the small one.
  constexpr int32_t kSmallSharpS = 0xdf;
  return character == kSmallSharpS ? character : utf8proc_toupper(character);
}

}  // namespace

void change_case(std::string_view text, LetterCase target, bool turkic, std::string& result) {
  const bool lowers = target == LetterCase::Lower;
  const auto is_ascii = [](char byte) { return static_cast<unsigned char>(byte) < 0x80; };
  result.assign(text.begin(), turkic ? text.begin() : std::ranges::find_if_not(text, is_ascii));
  const char first = lowers ? 'A' : 'a';
  for (char& byte : result) byte = static_cast<char>(byte ^ (static_cast<unsigned char>(byte - first) < 26 ? 0x20 : 0));

  Progress progress;
  for (text.remove_prefix(result.size()); !text.empty(); text.remove_prefix(character_size(text[0]))) {
    progress.add(32);
    const int32_t character = decode(text);
    append_encoded(lowers ? to_lower(character, turkic) : to_upper(character, turkic), result);
  }
}

}  // namespace ortolan::impl::cpu
