#include <nanobind/nanobind.h>

#include <array>
#include <exception>

#include "ortolan/ortolan.h"
#include "session.h"
#include "values.h"

namespace ortolan::python {
namespace {

const char* exception_name(ErrorCode code) {
  switch (code) {
    case ErrorCode::InvalidArgument: return "InvalidArgument";
    case ErrorCode::NoSuchFile: return "NoSuchFile";
    case ErrorCode::InvalidProtobuf: return "InvalidProtobuf";
    case ErrorCode::InvalidGraph: return "InvalidGraph";
    case ErrorCode::NotImplemented: return "NotImplemented";
    case ErrorCode::OutOfMemory: return "OutOfMemory";
    case ErrorCode::Cancelled: return "Cancelled";
    default: return "Fail";
  }
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    // A damaged model can put any bytes in a message, which must still print.
    const std::string_view what = error.what();
    const nb::object message = nb::steal(PyUnicode_DecodeUTF8(what.data(), std::ssize(what), "backslashreplace"));
    const nb::object type = nb::module_::import_("ortolan._errors").attr(exception_name(error.code()));
    PyErr_SetObject(type.ptr(), message.ptr());
  }
}

nb::dict describe(const Parameter& parameter) {
  constexpr std::array kPresences{"required", "optional", "repeated"};
  constexpr std::array kKinds{"tensor", "sequence", "map", "any"};
  nb::list types;
  for (const ElementType type : parameter.types) types.append(to_text(name_of(type)));
  nb::dict result;
  result["presence"] = kPresences[static_cast<size_t>(parameter.presence)];
  result["kind"] = kKinds[static_cast<size_t>(parameter.kind)];
  result["types"] = types;
  result["like"] = parameter.same_type_as ? nb::object(nb::int_(*parameter.same_type_as)) : nb::none();
  return result;
}

nb::list operators() {
  nb::list rows;
  for (const OperatorSupport& support : supported_operators()) {
    nb::list inputs;
    for (const Parameter& parameter : support.inputs) inputs.append(describe(parameter));
    nb::dict row;
    row["domain"] = to_text(support.domain);
    row["name"] = to_text(support.name);
    row["first_opset"] = support.first_opset;
    row["last_opset"] = support.last_opset;
    row["inputs"] = inputs;
    rows.append(row);
  }
  return rows;
}

}  // namespace
}  // namespace ortolan::python

NB_MODULE(_native, module) {
  using namespace ortolan::python;
  import_numpy();
  // Sessions in globals and in daemon threads rightly outlive the interpreter.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  bind_session(module);
  module.def("operators", operators, "Every operator that has a kernel, with one row for each range of opsets.");
  module.def("vector_target", [] { return to_text(ortolan::vector_target()); }, "The instruction set in use.");
}
