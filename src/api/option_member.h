#pragma once

#include <algorithm>
#include <charconv>
#include <type_traits>
#include <utility>

#include "api/options.h"
#include "base/error.h"

// How the type of a member decides the text that it takes.
namespace ortolan::api {

/// Such as "a, b or c".
inline std::string alternatives(std::span<const std::string_view> words) {
  return impl::format("{} or {}", impl::join(words.first(words.size() - 1)), words.back());
}

template <class T>
constexpr Option::Type option_type() {
  if (std::is_same_v<T, bool>) return Option::Type::Flag;
  if (std::is_enum_v<T>) return Option::Type::Choice;
  return std::is_integral_v<T> ? Option::Type::Count : Option::Type::Folder;
}

template <class T>
T parse_option(const Option& option, std::string_view text) {
  if constexpr (option_type<T>() == Option::Type::Folder) {
    if (text.find('\0') == std::string_view::npos) return T(text);
    impl::invalid_argument("option '{}' holds a null character. Give the path of a folder.", option.name);
  } else if constexpr (option_type<T>() == Option::Type::Count) {
    T number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error == std::errc() && end == text.data() + text.size() && !text.starts_with('-')) return number;
    impl::invalid_argument("option '{}' is given '{}'. Give a whole number, from 0 up.", option.name, text);
  } else {
    const std::vector<std::string_view>& choices = option.member.choices;
    const auto found = std::ranges::find(choices, text);
    if (found != choices.end()) return static_cast<T>(found - choices.begin());
    impl::invalid_argument("option '{}' is given '{}'. Give {}.", option.name, text, alternatives(choices));
  }
}

template <class T>
std::string print_option(const Option& option, const T& value) {
  if constexpr (option_type<T>() == Option::Type::Folder) {
    return value;
  } else if constexpr (option_type<T>() == Option::Type::Choice) {
    const auto index = static_cast<size_t>(value);
    return index < option.member.choices.size() ? std::string(option.member.choices[index]) : std::to_string(index);
  } else {
    return std::to_string(value);
  }
}

/// `Public` is a member of `SessionOptions`. `Compiled`, if given, is the member of `CompileOptions` that gets its
/// value. An enumeration needs `choices`.
template <auto Public, auto Compiled = nullptr>
Option::Member member(std::vector<std::string_view> choices = {}) {
  using T = std::remove_reference_t<decltype(std::declval<SessionOptions&>().*Public)>;
  if (option_type<T>() == Option::Type::Flag) choices = {"0", "1"};
  Option::Member result{
      .type = option_type<T>(),
      .choices = std::move(choices),
      .parse = [](const Option& option, std::string_view text,
                  SessionOptions& options) { options.*Public = parse_option<T>(option, text); },
      .print = [](const Option& option,
                  const SessionOptions& options) { return print_option(option, options.*Public); },
  };
  if constexpr (!std::is_null_pointer_v<decltype(Compiled)>) {
    result.pass_on = [](const SessionOptions& options, impl::CompileOptions& to) { to.*Compiled = options.*Public; };
  }
  return result;
}

}  // namespace ortolan::api
