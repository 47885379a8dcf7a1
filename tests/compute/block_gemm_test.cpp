#include "compute/low_bit/block_gemm.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "support/each_target.h"
#include "support/guarded.h"

namespace ortolan::impl::compute {
namespace {

using testing::Guarded;

template <class T>
const std::byte* bytes_of(const Guarded<T>& array) {
  return reinterpret_cast<const std::byte*>(array.data());
}

int code_at(const Guarded<uint8_t>& bytes, const StoredCodes& codes, int bits, int64_t column, int64_t index) {
  return bytes[(column * codes.column_bytes) + (index * bits / 8)] >> (index * bits % 8) & ((1 << bits) - 1);
}

void check_product(int64_t rows, BlockWeights b, bool may_round) {
  const Guarded<uint8_t> codes(b.columns * b.stored_codes().column_bytes, 1, 0, 256);
  const Guarded<uint8_t> zeros(b.columns * b.stored_zero_codes().column_bytes, 2, 0, 256);
  const Guarded<float> scales(b.columns * b.blocks(), 3);
  const Guarded<float> bias(b.columns, 4);
  // Integers, with 127 in every group, so that rounding changes nothing.
  const Guarded<float> a(rows * b.depth, 5, -127, 127);
  for (int64_t i = 0; i < rows * b.depth; ++i) a[i] = i % b.depth % 16 == 0 ? 127 : std::round(a[i]);

  const Buffer packed_codes = pack_codes(b.stored_codes(), bytes_of(codes));
  const Buffer packed_zeros = pack_codes(b.stored_zero_codes(), bytes_of(zeros));
  const Buffer packed_scales = pack_matrix({ElementType::Float32, b.blocks(), b.columns, true}, bytes_of(scales));
  b.codes = packed_codes.as<uint32_t>();
  b.zero_codes = packed_zeros.as<uint32_t>();
  b.scales = Panels::of(packed_scales);
  const Guarded<float> c(rows * b.columns);
  block_gemm({rows, a.data(), b, may_round, c.data(), bias.data()}, single_thread());

  for (int64_t i = 0; i < rows * b.columns; ++i) {
    const int64_t column = i % b.columns;
    double sum = bias[column];
    double magnitude = 1;
    for (int64_t k = 0; k < b.depth; ++k) {
      const int code = code_at(codes, b.stored_codes(), b.bits, column, k);
      const int zero = code_at(zeros, b.stored_zero_codes(), b.bits, column, k / b.block_size);
      const double term =
          double{a[(i / b.columns * b.depth) + k]} * (code - zero) * scales[(column * b.blocks()) + (k / b.block_size)];
      sum += term;
      magnitude += std::abs(term);
    }
    ASSERT_NEAR(c[i], sum, 1e-6 * magnitude) << b.bits << " bits, depth " << b.depth << ", element " << i;
  }
}

TEST(BlockGemm, MatchesThePlainSum) {
  testing::for_each_target([] {
    for (const int bits : {2, 4, 8}) {
      for (const bool may_round : {false, true}) {
        check_product(1, {.depth = 1, .columns = 1, .bits = bits, .block_size = 16}, may_round);
        check_product(1, {.depth = 211, .columns = 117, .bits = bits, .block_size = 64}, may_round);
        check_product(3, {.depth = 211, .columns = 81, .bits = bits, .block_size = 32}, may_round);
        check_product(11, {.depth = 533, .columns = 32, .bits = bits, .block_size = 128}, may_round);
        check_product(9, {.depth = 2048, .columns = 35, .bits = bits, .block_size = 16}, may_round);
      }
    }
  });
}

TEST(BlockGemm, PackingIsReversible) {
  const StoredCodes layout{.columns = 19, .column_bytes = 7};
  const Guarded<uint8_t> codes(layout.columns * layout.column_bytes, 1, 0, 256);
  const Guarded<uint8_t> restored(layout.columns * layout.column_bytes);
  unpack_codes(layout, pack_codes(layout, bytes_of(codes)), reinterpret_cast<std::byte*>(restored.data()));
  EXPECT_TRUE(std::ranges::equal(codes.span(), restored.span()));
}

}  // namespace
}  // namespace ortolan::impl::compute
