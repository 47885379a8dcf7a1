#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace re2 {
class RE2;
}

namespace ortolan::impl::cpu {

/// A regular expression in RE2's syntax, which matches UTF-8 in linear time. Safe to use from any thread.
class Regex {
 public:
  /// Throws an error that names `attribute` if the pattern is not valid.
  Regex(const std::string& pattern, std::string_view attribute);

  bool matches_all_of(std::string_view text) const;
  /// The longest of the leftmost matches from byte `start` on, as a part of `text`.
  std::optional<std::string_view> find(std::string_view text, size_t start) const;

 private:
  std::shared_ptr<const re2::RE2> compiled_;
};

}  // namespace ortolan::impl::cpu
