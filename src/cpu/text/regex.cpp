#include "cpu/text/regex.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/error.h"

namespace ortolan::impl::cpu {

namespace {

/// A search follows at most one state for each letter of the pattern, unless a count such as {9} multiplies them.
int64_t most_states(std::string_view pattern, const RE2& compiled) {
  const bool has_count = std::ranges::adjacent_find(
                             pattern, [](char a, char b) { return a == '{' && b >= '0' && b <= '9'; }) != pattern.end();
  return has_count ? compiled.ProgramSize() : std::ssize(pattern);
}

}  // namespace

Regex::Regex(const std::string& pattern, std::string_view attribute) {
  RE2::Options options;
  options.set_log_errors(false);
  options.set_longest_match(true);
  compiled_ = std::make_shared<const RE2>(pattern, options);
  byte_cost_ = 8 * (most_states(pattern, *compiled_) + 1);
  if (compiled_->ok()) return;
  invalid_graph(
      "attribute '{}' is not a valid regular expression ({}). Use RE2's syntax, which has neither look-around nor "
      "back-references.",
      attribute, compiled_->error());
}

bool Regex::matches_all_of(std::string_view text) const {
  return compiled_->Match({text.data(), text.size()}, 0, text.size(), RE2::ANCHOR_BOTH, nullptr, 0);
}

std::optional<std::string_view> Regex::find(std::string_view text, size_t start) const {
  re2::StringPiece match;
  if (!compiled_->Match({text.data(), text.size()}, start, text.size(), RE2::UNANCHORED, &match, 1))
    return std::nullopt;
  return std::string_view(match.data(), match.size());
}

}  // namespace ortolan::impl::cpu
