#include <nanobind/nanobind.h>

#include <exception>

#include "dlpack.h"
#include "operator.h"
#include "options.h"
#include "ortolan/ortolan.h"
#include "save.h"
#include "session.h"
#include "survey.h"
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
    case ErrorCode::OperatorFailed: return "OperatorFailed";
    default: return "Fail";
  }
}

/// The Python exception behind an error, if there is one.
nb::object cause_of(const Error& error) {
  try {
    if (error.cause()) std::rethrow_exception(error.cause());
    return {};
  } catch (const nb::python_error& cause) {
    if (cause.traceback().is_valid()) PyException_SetTraceback(cause.value().ptr(), cause.traceback().ptr());
    return nb::borrow(cause.value());
  } catch (...) {
    return {};
  }
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    nb::object cause = cause_of(error);
    // KeyboardInterrupt and SystemExit are not failures of the operator that they happen to strike.
    if (cause.is_valid() && PyErr_GivenExceptionMatches(cause.ptr(), PyExc_Exception) == 0) {
      return PyErr_SetObject(cause.type().ptr(), cause.ptr());
    }
    // A damaged model can put any bytes in a message, which must still print.
    const std::string_view what = error.what();
    const nb::object message = nb::steal(PyUnicode_DecodeUTF8(what.data(), std::ssize(what), "backslashreplace"));
    const nb::object type = nb::module_::import_("ortolan._errors").attr(exception_name(error.code()));
    const nb::object raised = type(message);
    if (cause.is_valid()) PyException_SetCause(raised.ptr(), cause.release().ptr());
    PyErr_SetObject(type.ptr(), raised.ptr());
  }
}

}  // namespace
}  // namespace ortolan::python

NB_MODULE(_native, module) {
  using namespace ortolan::python;
  import_numpy();
  // Sessions in globals and in daemon threads rightly outlive the interpreter.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  bind_options(module);
  bind_session(module);
  bind_operator(module);
  bind_dlpack(module);
  bind_save(module);
  bind_survey(module);
  module.def("vector_target", [] { return to_text(ortolan::vector_target()); }, "The instruction set in use.");
}
