#pragma once

#include "parallel/threads.h"

namespace ortolan::impl {

/// A share of the process's one thread pool. Workers start with the first job that needs them.
class PoolThreads final : public Threads {
 public:
  /// A `width` of 0 stands for all usable cores.
  explicit PoolThreads(int width);

  int width() const override { return width_; }
  void run(int64_t count, FunctionRef<void(int64_t)> body) const override;

 private:
  int width_;
};

}  // namespace ortolan::impl
