#pragma once

#include <cstddef>
#include <span>
#include <type_traits>

#include "base/checked.h"

namespace ortolan::impl {
namespace detail {

class ScratchStack;

struct ScratchBlock {
  void* data;
  /// Null for an empty block, which takes no place on a stack.
  ScratchStack* stack;
};

ScratchBlock push_scratch(int64_t bytes);
void pop_scratch(ScratchStack& stack);

}  // namespace detail

/// Aligned, uninitialised working memory for the current scope, from a stack that each thread keeps between calls.
/// A steady call therefore allocates nothing. Other threads may use the memory while it lives.
template <class T>
class Scratch {
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  explicit Scratch(int64_t count) : Scratch(detail::push_scratch(checked_multiply(count, sizeof(T))), count) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (stack_ != nullptr) detail::pop_scratch(*stack_);
  }

  T* data() const { return data_; }
  int64_t size() const { return size_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](int64_t index) const { return data_[index]; }
  std::span<T> span() const { return {data_, static_cast<size_t>(size_)}; }

 private:
  Scratch(detail::ScratchBlock block, int64_t count)
      : data_(static_cast<T*>(block.data)), size_(count), stack_(block.stack) {}

  T* data_;
  int64_t size_;
  detail::ScratchStack* stack_;
};

/// Gives back the calling thread's idle scratch blocks of more than `keep_bytes` each.
void trim_scratch(size_t keep_bytes);
/// Gives back the idle scratch blocks of the calling thread, and all those of threads that use none at the moment.
void release_scratch();

}  // namespace ortolan::impl
