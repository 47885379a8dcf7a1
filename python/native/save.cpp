#include "save.h"

#include <string>

#include "api/save_model.h"
#include "custom.h"
#include "gil.h"
#include "options.h"
#include "values.h"

namespace ortolan::python {
namespace {

using namespace nb::literals;

void save_model(const nb::bytes& source, bool is_path, SessionOptions options, const nb::tuple& operators,
                const nb::dict& entries, const nb::bytes& destination) {
  add_custom_operators(options, operators);
  const api::ConfigEntries pairs = config_entries(entries);
  const std::string_view model = view_of(source);
  const std::string path(view_of(destination));
  const WithoutGil unlocked;
  if (is_path) return api::save_model_file(std::string(model), options, pairs, path);
  api::save_model_bytes(model, options, pairs, path);
}

nb::list external_files(const nb::bytes& path) {
  return list_of(api::external_files(std::string(view_of(path))), to_text);
}

}  // namespace

void bind_save(nb::module_& module) {
  module.def("save_model", save_model, "source"_a, "is_path"_a, "options"_a, "custom_operators"_a, "entries"_a,
             "destination"_a, "Writes an equivalent model, with its constants folded.");
  module.def("external_files", external_files, "path"_a, "The locations of a model's external data.");
}

}  // namespace ortolan::python
