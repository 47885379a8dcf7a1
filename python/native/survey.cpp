#include "survey.h"

#include <string>

#include "api/survey.h"
#include "gil.h"
#include "session.h"
#include "values.h"

namespace ortolan::python {
namespace {

using namespace nb::literals;
using api::Survey;

Survey survey_without_gil(const std::string& path, const SessionOptions& options) {
  const WithoutGil unlocked;
  return api::survey_file(path, options);
}

nb::dict survey(const nb::bytes& path, const SessionOptions& options) {
  const Survey found = survey_without_gil(std::string(view_of(path)), options);
  nb::dict result;
  result["inputs"] = list_of(found.inputs, describe_port);
  result["outputs"] = list_of(found.outputs, describe_port);
  result["node_types"] = list_of(found.node_types, to_text);
  result["weights"] = nb::make_tuple(found.weights.tensors, found.weights.elements, found.weights.bytes);
  result["unsupported"] = list_of(found.unsupported, [](const Survey::Operator& op) {
    return nb::make_tuple(to_text(op.type), to_text(op.domain), op.opset);
  });
  result["steps"] =
      list_of(found.steps, [](const Survey::Step& step) { return nb::make_tuple(to_text(step.type), step.nodes); });
  return result;
}

}  // namespace

void bind_survey(nb::module_& module) {
  module.def("survey", survey, "path"_a, "options"_a, "What a model holds, and the steps of its plan.");
}

}  // namespace ortolan::python
