#pragma once

#include <memory>
#include <span>

#include "memory/scratch.h"
#include "tensor/value.h"

namespace ortolan::impl {

/// Values whose number is known only at run time, without a trip to the heap.
class ScratchValues {
 public:
  explicit ScratchValues(size_t count) : slots_(static_cast<int64_t>(count)) {
    std::ranges::uninitialized_default_construct(span());
  }
  ScratchValues(const ScratchValues&) = delete;
  ScratchValues& operator=(const ScratchValues&) = delete;
  ~ScratchValues() { std::ranges::destroy(span()); }

  std::span<Value> span() const { return {reinterpret_cast<Value*>(slots_.data()), slots_.span().size()}; }
  Value& operator[](size_t index) const { return span()[index]; }

 private:
  struct alignas(Value) Slot {
    std::byte bytes[sizeof(Value)];
  };
  Scratch<Slot> slots_;
};

}  // namespace ortolan::impl
