// The functions that libFuzzer calls.

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "mutator.h"
#include "target.h"

namespace {

std::string_view view(const uint8_t* data, size_t size) { return {reinterpret_cast<const char*>(data), size}; }

/// The new size, or 0 if the case does not fit.
size_t deliver(const std::string& bytes, uint8_t* to, size_t room) {
  if (bytes.size() > room) return 0;
  std::ranges::copy(bytes, to);
  return bytes.size();
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ortolan::fuzz::allow_refusal([&] { ortolan::fuzz::test_case(view(data, size)); });
  return 0;
}

/// One change in eight is libFuzzer's own, which knows nothing of the format.
size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  const size_t new_size = seed % 8 == 0 ? 0 : deliver(ortolan::fuzz::mutate(view(data, size), seed), data, room);
  return new_size > 0 ? new_size : LLVMFuzzerMutate(data, size, room);
}

/// libFuzzer would cross as often as it mutates, which makes cases large and seldom valid.
size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other, size_t other_size, uint8_t* to,
                                 size_t room, unsigned seed) {
  if (seed % 4 != 0) return 0;
  return deliver(ortolan::fuzz::cross(view(data, size), view(other, other_size), seed), to, room);
}
}
// NOLINTEND(readability-identifier-naming)
