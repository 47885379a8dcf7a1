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

/// The least and the greatest byte with which a match may begin.
std::pair<uint8_t, uint8_t> first_bytes(std::string_view pattern, const RE2& compiled) {
  // RE2's answer is for the start of a text, where word boundaries differ from those within it.
  const bool has_boundary =
      pattern.find("\\b") != std::string_view::npos || pattern.find("\\B") != std::string_view::npos;
  std::string least;
  std::string greatest;
  if (has_boundary || !compiled.PossibleMatchRange(&least, &greatest, 1) || least.empty() || greatest.empty())
    return {0, UINT8_MAX};
  return {least[0], greatest[0]};
}

}  // namespace

Regex::Regex(const std::string& pattern, std::string_view attribute) {
  RE2::Options options;
  options.set_log_errors(false);
  options.set_longest_match(true);
  compiled_ = std::make_shared<const RE2>(pattern, options);
  byte_cost_ = 8 * (most_states(pattern, *compiled_) + 1);
  if (!compiled_->ok()) {
    invalid_graph(
        "attribute '{}' is not a valid regular expression ({}). Use RE2's syntax, which has neither look-around nor "
        "back-references.",
        attribute, compiled_->error());
  }
  first_bytes_ = first_bytes(pattern, *compiled_);
}

bool Regex::matches_all_of(std::string_view text) const {
  return compiled_->Match({text.data(), text.size()}, 0, text.size(), RE2::ANCHOR_BOTH, nullptr, 0);
}

std::optional<std::string_view> Regex::find(std::string_view text, size_t start) const {
  const auto may_begin = [this](uint8_t byte) { return byte >= first_bytes_.first && byte <= first_bytes_.second; };
  start = std::find_if(text.begin() + static_cast<ptrdiff_t>(start), text.end(), may_begin) - text.begin();
  re2::StringPiece match;
  const auto search = [&](RE2::Anchor anchor) {
    return compiled_->Match({text.data(), text.size()}, start, text.size(), anchor, &match, 1);
  };
  // A match that begins at the first likely byte spares RE2 a second scan, backwards, for its beginning.
  const bool is_likely = first_bytes_.first > 0;
  if (!(is_likely && search(RE2::ANCHOR_START)) && !search(RE2::UNANCHORED)) return std::nullopt;
  return std::string_view(match.data(), match.size());
}

}  // namespace ortolan::impl::cpu
