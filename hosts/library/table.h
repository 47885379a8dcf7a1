#pragma once

#include <tuple>
#include <type_traits>
#include <unordered_map>
#include <utility>

#include "base/path.h"
#include "later_api.h"
#include "status.h"

namespace ortolan::library {
namespace detail {

[[noreturn]] void fail_for_null_argument(size_t index);

template <class Parameter, class Argument>
decltype(auto) convert(Argument argument, size_t index) {
  if constexpr (!std::is_same_v<Parameter, Argument>) {
    if (argument == nullptr) fail_for_null_argument(index);
  }
  if constexpr (std::is_reference_v<Parameter>) {
    return *argument;
  } else if constexpr (std::is_same_v<Parameter, std::string_view> && std::is_same_v<Argument, const wchar_t*>) {
    return impl::text_of(argument);
  } else {
    return Parameter(argument);
  }
}

template <class Returned, class... Parameters, class Arguments, size_t... Indices>
Returned call(Returned (*function)(Parameters...), const Arguments& arguments, std::index_sequence<Indices...>) {
  return function(convert<Parameters>(std::get<Indices>(arguments), Indices)...);
}

/// The C function for `Slot`, whose type the first parameter gives.
template <auto Slot, class Result, class... Arguments, class Returned, class... Parameters>
auto adapt(Result (*)(Arguments...), const char* name, Returned (*function)(Parameters...)) {
  constexpr bool kHasStatus = std::is_same_v<Result, OrtStatus*>;
  constexpr bool kHasOutput = !std::is_void_v<Returned> && (kHasStatus || std::is_void_v<Result>);
  static_assert(sizeof...(Parameters) + kHasOutput == sizeof...(Arguments));
  static const std::pair kEntry(name, function);

  return +[](Arguments... given) noexcept -> Result {
    const std::tuple<Arguments...> arguments(given...);
    constexpr std::index_sequence_for<Parameters...> kIndices;
    try {
      if constexpr (kHasOutput) {
        auto* output = std::get<sizeof...(Parameters)>(arguments);
        if (output == nullptr) fail_for_null_argument(sizeof...(Parameters));
        *output = call(kEntry.second, arguments, kIndices);
      } else if constexpr (kHasStatus) {
        call(kEntry.second, arguments, kIndices);
      } else {
        return call(kEntry.second, arguments, kIndices);
      }
    } catch (...) {
      if constexpr (kHasStatus) return current_status(kEntry.first);
      print_current_status(kEntry.first);
    }
    return Result();
  };
}

template <class Object, class... Rest>
auto ignoring(OrtStatus* (*)(Object*, Rest...)) {
  return [](Object&, Rest...) {};
}

}  // namespace detail

/// ONNX Runtime's tables of functions. An entry that is never defined fails with its name.
class Table {
 public:
  Table();

  OrtApi& api() const { return std::get<OrtApi&>(tables_); }

  /// Fills an entry with a C++ function that has the same parameters, with these freedoms:
  /// - A reference or a `std::string_view` stands for a pointer that must not be null. Windows' wide paths become
  /// UTF-8.
  /// - Its result stands for the last parameter, where the entry has its output there.
  /// - What it throws becomes the status.
  template <auto Slot, class Function>
  void define(Function function) {
    entry(Slot) = detail::adapt<Slot>(entry(Slot), names_.at(static_cast<const void*>(&entry(Slot))), +function);
  }

  /// For entries that tune a part which Ortolan does not have: they succeed, and do nothing.
  template <auto... Slots>
  void accept() {
    (define<Slots>(detail::ignoring(entry(Slots))), ...);
  }

 private:
  template <class Api, class Entry>
  Entry& entry(Entry Api::* slot) const {
    return std::get<Api&>(tables_).*slot;
  }

  std::tuple<OrtApi&, LaterApi&, OrtModelEditorApi&> tables_;
  /// By an entry's address.
  std::unordered_map<const void*, const char*> names_;
};

template <class Object>
Object* create() {
  return new Object();
}

template <class Object>
void destroy(Object* object) {
  delete object;
}

void define_allocators(Table& table);
void define_attributes(Table& table);
void define_bindings(Table& table);
void define_containers(Table& table);
void define_custom_domains(Table& table);
void define_custom_libraries(Table& table);
void define_devices(Table& table);
void define_editor(Table& table);
void define_environments(Table& table);
void define_initializers(Table& table);
void define_kernel_contexts(Table& table);
void define_kernel_infos(Table& table);
void define_metadata(Table& table);
void define_pairs(Table& table);
void define_runs(Table& table);
void define_session_options(Table& table);
void define_sessions(Table& table);
void define_status(Table& table);
void define_strings(Table& table);
void define_tensors(Table& table);
void define_types(Table& table);

}  // namespace ortolan::library
