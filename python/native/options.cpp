#include "options.h"

#include <new>
#include <string>

#include "api/options.h"
#include "values.h"

namespace ortolan::python {
namespace {

using namespace nb::literals;
using api::Option;

std::string text_of(nb::handle bytes) { return std::string(view_of(nb::cast<nb::bytes>(bytes))); }

/// `values` has text for the names of options, and `entries` override them.
SessionOptions options_from(const nb::dict& values, const nb::dict& entries) {
  SessionOptions options = api::default_options();
  for (const auto [name, text] : values) api::option_named(text_of(name)).set(options, text_of(text));
  api::apply_session_entries(options, config_entries(entries));
  return options;
}

const char* type_name(Option::Type type) {
  switch (type) {
    case Option::Type::Flag: return "flag";
    case Option::Type::Count: return "count";
    case Option::Type::Folder: return "folder";
    default: return "choice";
  }
}

nb::dict describe(const Option& option) {
  nb::dict row;
  row["name"] = to_text(option.name);
  row["type"] = type_name(option.member.type);
  row["default"] = to_text(option.get({}));
  row["choices"] = list_of(option.member.choices, to_text);
  row["help"] = to_text(option.help);
  row["variable"] = to_text(option.variable());
  row["is_compile_option"] = option.member.pass_on != nullptr;
  return row;
}

}  // namespace

api::ConfigEntries config_entries(const nb::dict& entries) {
  api::ConfigEntries pairs;
  for (const auto [key, value] : entries) pairs.emplace_back(text_of(key), text_of(value));
  return pairs;
}

void bind_options(nb::module_& module) {
  module.def("option_table", [] { return list_of(api::all_options(), describe); });
  nb::class_<SessionOptions>(module, "Options")
      .def(
          "__init__",
          [](SessionOptions* self, const nb::dict& values, const nb::dict& entries) {
            new (self) SessionOptions(options_from(values, entries));
          },
          "values"_a, "entries"_a);

  using Bytes = const nb::bytes&;
  module.def("check_session_entry",
             [](Bytes key, Bytes value) { api::check_session_entry(view_of(key), view_of(value)); });
  module.def("check_run_entry", [](Bytes key, Bytes value) { api::check_run_entry(view_of(key), view_of(value)); });
}

}  // namespace ortolan::python
