#include "gil.h"

#include <chrono>
#include <thread>

namespace ortolan::python {
namespace {

namespace nb = nanobind;

bool is_main_thread() {
  const nb::object main = nb::module_::import_("threading").attr("main_thread")();
  return nb::cast<unsigned long>(main.attr("ident")) == PyThread_get_thread_ident();
}

/// For a function of Python's C interface, which throws only to end the thread.
template <class Function>
auto unless_exiting(const Function& function) noexcept {
  try {
    return function();
  } catch (...) {
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

}  // namespace

WithGil::WithGil() noexcept : state_(unless_exiting(PyGILState_Ensure)) {}

nb::object call_unless_exiting(nb::handle function, const nb::tuple& arguments) {
  PyObject* result = unless_exiting([&] { return PyObject_CallObject(function.ptr(), arguments.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

void WithoutGil::take_gil() noexcept {
  unless_exiting([&] { PyEval_RestoreThread(state_); });
}

bool WithoutGil::signal_raises() {
  // Only the main thread hears of signals, so the others need not queue for the lock again.
  if (!may_be_main_thread_) return false;
  take_gil();
  bool raised = PyErr_CheckSignals() != 0;
  try {
    if (!raised) may_be_main_thread_ = is_main_thread();
  } catch (nb::python_error& error) {
    error.restore();
    raised = true;
  }
  state_ = PyEval_SaveThread();
  return raised;
}

}  // namespace ortolan::python
