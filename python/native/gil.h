#pragma once

#include <nanobind/nanobind.h>

namespace ortolan::python {

/// Lets other Python threads run for the length of a scope. If the interpreter has begun to exit by then, the thread
/// sleeps for good: Python would end it by unwinding through code that is not made for that.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  ~WithoutGil() { take_gil(); }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  /// Runs the handlers of pending signals. Returns whether one raised, as that of Ctrl-C does; the exception is then
  /// Python's current one.
  bool signal_raises();

 private:
  void take_gil() noexcept;

  PyThreadState* state_;
  bool may_be_main_thread_ = true;
};

}  // namespace ortolan::python
