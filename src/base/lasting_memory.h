#pragma once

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

}  // namespace ortolan::impl
