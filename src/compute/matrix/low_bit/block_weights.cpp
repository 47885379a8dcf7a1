#include "compute/matrix/low_bit/block_weights.h"

#include <algorithm>
#include <cstring>

namespace ortolan::impl::compute {
namespace {

constexpr int64_t kWordBytes = sizeof(uint32_t);
constexpr int64_t kLineBytes = kPanelColumns * kWordBytes;

/// Calls `copy(stored offset, packed offset, bytes)` for each word.
template <class Copy>
void for_each_word(const StoredCodes& codes, const Copy& copy) {
  const int64_t panel_bytes = codes.column_words() * kLineBytes;
  for (int64_t run = 0; run < codes.count * codes.columns; ++run) {
    const int64_t column = run % codes.columns;
    int64_t stored = run * codes.column_bytes;
    int64_t packed = (run / codes.columns * codes.packed_words() * kWordBytes) +
                     (column / kPanelColumns * panel_bytes) + (column % kPanelColumns * kWordBytes);
    const int64_t end = stored + codes.column_bytes;
    for (; stored + kWordBytes <= end; stored += kWordBytes, packed += kLineBytes) copy(stored, packed, kWordBytes);
    if (stored < end) copy(stored, packed, end - stored);
  }
}

}  // namespace

Buffer pack_codes(const StoredCodes& codes, const PackInput& input) {
  Buffer packed(codes.count * codes.packed_words() * kWordBytes, input.allocator);
  const std::byte* const stored = input.stored;
  if (codes.column_bytes % kWordBytes == 0) {
    // Transposing floats only moves their bits.
    const int64_t words = codes.column_words();
    for (int64_t i = 0; i < codes.count; ++i) {
      pack_panels({reinterpret_cast<const float*>(stored) + (i * codes.columns * words), 1, words}, words,
                  codes.columns, packed.as<float>() + (i * codes.packed_words()), words * kPanelColumns);
    }
    return packed;
  }
  std::byte* const panels = packed.data();
  std::fill_n(panels, packed.size(), std::byte{0});
  for_each_word(codes,
                [=](int64_t from, int64_t to, int64_t bytes) { std::memcpy(panels + to, stored + from, bytes); });
  return packed;
}

void unpack_codes(const StoredCodes& codes, const Buffer& packed, std::byte* stored) {
  const std::byte* const panels = packed.data();
  for_each_word(codes,
                [=](int64_t to, int64_t from, int64_t bytes) { std::memcpy(stored + to, panels + from, bytes); });
}

}  // namespace ortolan::impl::compute
