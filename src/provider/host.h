#pragma once

#include <span>

#include "parallel/threads.h"
#include "tensor/value.h"

namespace ortolan::impl {

/// Whoever runs a kernel. As it stands, it serves one node run alone; a plan overrides it.
class Host {
 public:
  explicit Host(const Threads& threads) : threads_(&threads) {}
  virtual ~Host() = default;

  const Threads& threads() const { return *threads_; }

  /// Contiguous memory for an output.
  virtual Tensor allocate(size_t /*output*/, ElementType type, const Shape& shape) {
    return Tensor::allocate(type, shape);
  }
  /// Whether an output may be this view of input 0, in place of a copy.
  virtual bool accepts_view(size_t /*output*/, const Tensor& /*view*/) const { return false; }

  virtual void run_body(size_t body, std::span<const Value> inputs, std::span<Value> outputs);
  /// The size of each dynamic input axis in this call, for `Dim::evaluate`.
  virtual std::span<const int64_t> symbols() const { return {}; }
  /// Hears the cost of a kernel that has just run, if it is listening.
  virtual bool is_profiling() const { return false; }
  virtual void count_multiply_adds(int64_t /*count*/) {}

 private:
  const Threads* threads_;
};

}  // namespace ortolan::impl
