#pragma once

#include <cstddef>
#include <cstdint>

namespace ortolan::impl {

/// While it lives, this thread's `Buffer`s are taken to be weights. They start as zeros, so that equal weights are
/// equal in their gaps too.
class WeightAllocations {
 public:
  enum class Life : std::uint8_t {
    None,
    /// They will be compared or written out, and then dropped.
    Passing,
    /// They lie end to end on shared huge pages. A matrix of a few hundred kilobytes is otherwise on small pages, each
    /// of which costs a fault at load and a TLB miss in every call.
    Lasting,
  };

  explicit WeightAllocations(Life life);
  WeightAllocations(const WeightAllocations&) = delete;
  WeightAllocations& operator=(const WeightAllocations&) = delete;
  ~WeightAllocations();

 private:
  Life outer_;
};

// For `Buffer`.
bool allocates_weights();
/// Whether this thread's allocations are lasting, and this one is large enough to gain by it.
bool is_lasting(std::size_t size);
/// Zeros, or null if there are none to be had.
std::byte* allocate_lasting(std::size_t size);
void free_lasting(std::byte* data, std::size_t size);

}  // namespace ortolan::impl
