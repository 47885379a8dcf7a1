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

/// Holds the lock for the length of a scope, on any thread. At exit the thread sleeps, as for `WithoutGil`.
class WithGil {
 public:
  WithGil() noexcept;
  ~WithGil() { PyGILState_Release(state_); }
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;

 private:
  PyGILState_STATE state_;
};

/// Python code may let go of the lock and take it again, so at exit the thread sleeps here too.
nanobind::object call_unless_exiting(nanobind::handle function, const nanobind::tuple& arguments);

}  // namespace ortolan::python
