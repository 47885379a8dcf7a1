#pragma once

#include "parallel/threads.h"

namespace ortolan::impl {

class Callers;

/// A share of the process's one thread pool. Workers start with the first job that needs them.
class PoolThreads final : public Threads {
 public:
  /// A `width` of 0 stands for all usable cores.
  explicit PoolThreads(int width);

  /// Less than was asked for while other callers keep the cores busy, so that no job is divided in vain.
  int width() const override;
  void run(int64_t count, FunctionRef<void(int64_t)> body) const override;

 private:
  int width_;
};

/// Tells the pool that a call keeps this thread busy. The pool's workers take only the cores that callers leave.
class BusyCaller {
 public:
  BusyCaller();
  BusyCaller(const BusyCaller&) = delete;
  BusyCaller& operator=(const BusyCaller&) = delete;
  ~BusyCaller();

 private:
  /// Null within another call or a job, whose thread is counted already.
  Callers* callers_;
};

}  // namespace ortolan::impl
