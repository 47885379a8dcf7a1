#include "options.h"

#include <map>
#include <new>
#include <string>

#include "api/options.h"
#include "api/seed.h"
#include "custom.h"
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

/// `arrays` has names as bytes, and outlives the result.
std::map<std::string, Value> borrow_all(const nb::dict& arrays) {
  std::map<std::string, Value> values;
  for (const auto [name, array] : arrays) {
    nb::object keeper;
    if (try_borrow(array, {.kind = Type::Kind::Tensor}, values[text_of(name)], keeper)) continue;
    throw Error(ErrorCode::InvalidArgument, "'" + text_of(name) + "' has a type that ONNX lacks. Convert the array.");
  }
  return values;
}

/// `files` are arrays of bytes.
void lend_weights(SessionOptions& options, const nb::dict& initializers, const nb::dict& files) {
  options.initializers = borrow_all(initializers);
  for (const auto& [name, bytes] : borrow_all(files)) {
    options.external_files[name] = {static_cast<const char*>(bytes.data()), static_cast<size_t>(bytes.size())};
  }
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
          "values"_a, "entries"_a)
      .def("lend_weights", lend_weights, "initializers"_a, "files"_a, nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>())
      .def("add_custom_libraries", add_custom_libraries, "paths"_a);
  module.def("set_default_seed", api::set_default_seed, "seed"_a);

  using Bytes = const nb::bytes&;
  module.def("check_session_entry",
             [](Bytes key, Bytes value) { api::check_session_entry(view_of(key), view_of(value)); });
  module.def("check_run_entry", [](Bytes key, Bytes value) { api::check_run_entry(view_of(key), view_of(value)); });
}

}  // namespace ortolan::python
