#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/check_cancelled.h"

namespace re2 {
class RE2;
}

namespace ortolan::impl::cpu {

/// A regular expression in RE2's syntax, which matches UTF-8 in linear time. Safe to use from any thread.
class Regex {
 public:
  /// Throws an error that names `attribute` if the pattern is not valid.
  Regex(const std::string& pattern, std::string_view attribute);

  /// The most work that a search may do for each byte of text, as `parallel_for` counts it.
  int64_t byte_cost() const { return byte_cost_; }
  /// RE2 cannot be interrupted, so such a text is for `run_abandonable`.
  bool may_take_long(std::string_view text) const { return std::ssize(text) * byte_cost_ > 32 * kWorkBetweenChecks; }

  bool matches_all_of(std::string_view text) const;
  /// The longest of the leftmost matches from byte `start` on, as a part of `text`.
  std::optional<std::string_view> find(std::string_view text, size_t start) const;

 private:
  std::shared_ptr<const re2::RE2> compiled_;
  int64_t byte_cost_;
  std::pair<uint8_t, uint8_t> first_bytes_;
};

}  // namespace ortolan::impl::cpu
