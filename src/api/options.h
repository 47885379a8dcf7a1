#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ortolan/session.h"

namespace ortolan::impl {
struct CompileOptions;
namespace runtime {
struct SessionOptions;
}
}  // namespace ortolan::impl

// The table of a session's options. Every front end makes its attributes, keys, flags, help and errors from it.
namespace ortolan::api {

/// A row: one member of `SessionOptions`, as text. Its default is the member's.
struct Option {
  enum class Type : std::uint8_t { Flag, Count, Folder, Choice };

  /// What follows from the member's type.
  struct Member {
    Type type;
    /// The text of each value of a flag or an enumeration, in order.
    std::vector<std::string_view> choices;
    void (*parse)(const Option& option, std::string_view text, SessionOptions& options);
    std::string (*print)(const Option& option, const SessionOptions& options);
    /// Null unless passes and kernels read the option.
    void (*pass_on)(const SessionOptions& options, impl::CompileOptions& compile);
  };

  std::string_view name;
  Member member;
  std::string_view help;
  /// It says something of one model, so no environment variable sets it.
  bool is_for_one_model = false;
  /// Why the plugin cannot honour it, and what to do instead. Empty if it can.
  std::string_view plugin_refusal;

  /// Throws for text that is no value of the option.
  void set(SessionOptions& options, std::string_view text) const { member.parse(*this, text, options); }
  std::string get(const SessionOptions& options) const { return member.print(*this, options); }
  /// Such as ORTOLAN_CACHE_DIR; empty if it has none.
  std::string variable() const;
};

std::span<const Option> all_options();

/// Null if there is none. `key` is `prefix` and then a name.
const Option* find_option(std::string_view key, std::string_view prefix = {});
/// The same, but throws an error that lists the names.
const Option& option_named(std::string_view key, std::string_view prefix = {});

/// The defaults, with the environment's variables already applied, so that whatever is set afterwards counts.
SessionOptions default_options();

/// Applies the environment, if that is still to be done, and checks every value.
impl::runtime::SessionOptions runtime_options(const SessionOptions& options);

}  // namespace ortolan::api
