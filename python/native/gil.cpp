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

}  // namespace

void WithoutGil::take_gil() noexcept {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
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
