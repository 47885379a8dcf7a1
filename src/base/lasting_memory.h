#pragma once

#include <cstddef>

namespace ortolan::impl {

/// While it lives, this thread's `Buffer`s are taken to be weights, and lie end to end on shared huge pages. A matrix
/// of a few hundred kilobytes is otherwise on small pages, each of which costs a fault at load and a TLB miss in every
/// call.
class LastingAllocations {
 public:
  LastingAllocations();
  LastingAllocations(const LastingAllocations&) = delete;
  LastingAllocations& operator=(const LastingAllocations&) = delete;
  ~LastingAllocations();

 private:
  bool outer_;
};

/// For `Buffer`: null unless this thread's allocations are lasting, and this one is large enough to gain by it.
std::byte* allocate_lasting(std::size_t size);
void free_lasting(std::byte* data, std::size_t size);

}  // namespace ortolan::impl
