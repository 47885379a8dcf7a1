// Arm's i8mm multiplies two rows by two columns, eight bytes deep, in one instruction: twice the work of a dot product.
// A vector of sums is then a square, [row 0 column 0, row 0 column 1, row 1 column 0, row 1 column 1].

#include "base/cpu.h"
#include "compute/matrix/kernel.h"
#include "compute/simd.h"

#ifdef __aarch64__
#include <arm_neon.h>
#include <hwy/highway.h>

#include "compute/matrix/int8/dot.h"
#include "compute/matrix/low_bit/panel-inl.h"

namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using namespace low_bit;

/// The sums of `Pairs` pairs of rows and eight columns.
template <int Pairs>
struct Squares {
  int32x4_t sums[Pairs][4];

  /// Each vector has eight bytes of two rows, or of two columns. In assembly, since the compiler's target lacks i8mm.
  template <bool RowsAreSigned>
  HWY_INLINE void add(int pair, int32x4_t rows, const int32x4_t (&columns)[4]) {
    ORTOLAN_UNROLL
    for (int i = 0; i < 4; ++i) {
      int32x4_t sum = sums[pair][i];
      if constexpr (RowsAreSigned) {
        asm(".arch armv8.2-a+dotprod+i8mm\n\tsmmla %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(rows), "w"(columns[i]));
      } else {
        asm(".arch armv8.2-a+dotprod+i8mm\n\tusmmla %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(rows), "w"(columns[i]));
      }
      sums[pair][i] = sum;
    }
  }

  /// Calls `visit(sums of four columns, row, first column)`.
  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) const {
    ORTOLAN_UNROLL
    for (int64_t i = 0; i < 2 * Pairs; ++i) {
      const int64x2_t left = vreinterpretq_s64_s32(sums[i / 2][i % 2 * 2]);
      const int64x2_t right = vreinterpretq_s64_s32(sums[i / 2][i % 2 * 2 + 1]);
      visit(vreinterpretq_s32_s64(vzip1q_s64(left, right)), i / 2 * 2, i % 2 * 4);
      visit(vreinterpretq_s32_s64(vzip2q_s64(left, right)), i / 2 * 2 + 1, i % 2 * 4);
    }
  }
};

HWY_INLINE int32x4_t load(const void* bytes) {
  return vreinterpretq_s32_s8(vld1q_s8(static_cast<const int8_t*>(bytes)));
}

/// Calls `tile<Pairs>(first row)` for tiles that cover the rows, and perhaps one more.
template <int MostPairs, class Tile>
HWY_INLINE void for_each_tile(int64_t rows, const Tile& tile) {
  for (int64_t row = 0; row < rows; row += 2 * MostPairs)
    with_constant<MostPairs>(ceil_div(rows - row, 2), [&]<int Pairs>() { tile.template operator()<Pairs>(row); });
}

/// Both sides are packed as the instruction wants them, so the loop only loads and multiplies.
HWY_FLATTEN void multiply_bytes(const PanelProduct& given) {
  const PanelProduct product = given;
  for_each_tile<6>(product.rows, [&]<int Pairs>(int64_t first) {
    Squares<Pairs> tile{};
    const uint8_t* a = product.a + first * product.a_row_stride;
    const int8_t* b = product.panel;
    for (int64_t k = 0; k < product.depth; k += 8, a += 16, b += 64) {
      __builtin_prefetch(b + 8 * product.depth, 0, 2);
      const int32x4_t columns[] = {load(b), load(b + 16), load(b + 32), load(b + 48)};
      ORTOLAN_UNROLL
      for (int pair = 0; pair < Pairs; ++pair)
        tile.template add<false>(pair, load(a + 2 * pair * product.a_row_stride), columns);
    }
    tile.for_each([&](int32x4_t sums, int64_t row, int64_t column) {
      vst1q_s32(product.sums + (first + row) * product.sums_row_stride + column,
                vaddq_s32(sums, vld1q_s32(product.starts + column)));
    });
  });
}

/// Adds 16 steps of the depth, which are two lines of codes. Their low nibbles meet words 0 and 2 of a row, and their
/// high ones words 1 and 3.
template <int Pairs>
HWY_INLINE void add_nibbles(Squares<Pairs>& tile, const int8_t* const* rows, int64_t k, const uint32_t* line) {
  int32x4_t low[4];
  int32x4_t high[4];
  ORTOLAN_UNROLL
  for (int i = 0; i < 4; ++i) {
    const uint8x16_t codes =
        vreinterpretq_u8_s32(vzipq_s32(load(line + i / 2 * 4), load(line + kPanelColumns + i / 2 * 4)).val[i % 2]);
    low[i] = vreinterpretq_s32_u8(vandq_u8(codes, vdupq_n_u8(15)));
    high[i] = vreinterpretq_s32_u8(vshrq_n_u8(codes, 4));
  }
  ORTOLAN_UNROLL
  for (int pair = 0; pair < Pairs; ++pair) {
    const int32x4x2_t words = vuzpq_s32(load(rows[2 * pair] + k), load(rows[2 * pair + 1] + k));
    tile.template add<true>(pair, words.val[0], low);
    tile.template add<true>(pair, words.val[1], high);
  }
}

/// The panels are those that a single row reads too. An odd last row goes with itself.
HWY_FLATTEN void multiply_nibbles(const RoundedRows& a, int64_t rows, const BlockPanel& panel, const float* bias,
                                  float* c, int64_t c_row_stride) {
  const int block_shift = block_shift_of(a, panel);
  for_each_tile<4>(rows, [&]<int Pairs>(int64_t first) {
    const int8_t* bytes[2 * Pairs];
    const RoundedGroup* groups[2 * Pairs];
    for (int64_t i = 0; i < 2 * Pairs; ++i) {
      const RoundedRows row = a.from(std::min(first + i, rows - 1));
      bytes[i] = row.bytes;
      groups[i] = row.groups;
    }
    HWY_ALIGN float totals[2 * Pairs][kPanelColumns] = {};
    for (int64_t group = 0; group < a.group_count; ++group) {
      const int64_t block = group >> block_shift;
      for (int64_t half = 0; half < kPanelColumns; half += 8) {
        Squares<Pairs> tile{};
        for (int64_t k = group * a.group_size; k < (group + 1) * a.group_size; k += 16) {
          const uint32_t* const line = panel.codes + k / 8 * kPanelColumns;
          __builtin_prefetch(line + 2 * half + kFetchDistance);
          add_nibbles(tile, bytes, k, line + half);
        }
        tile.for_each([&](int32x4_t sums, int64_t row, int64_t column) {
          const int64_t at = half + column;
          const Floats scales = load_at(panel.scales, block * kPanelColumns + at);
          const Floats zero_points = hn::LoadU(kFloats, panel.zero_points + block * panel.zero_point_stride + at);
          float* const total = totals[row] + at;
          hn::Store(with_group(hn::Load(kFloats, total), Words(sums), groups[row][group], scales, zero_points), kFloats,
                    total);
        });
      }
    }
    for (int64_t row = first; row < std::min(first + 2 * Pairs, rows); ++row) {
      for (int64_t at = 0; at < kPanelColumns; at += kTileLanes)
        store_total(hn::Load(kFloats, totals[row - first] + at), bias, c + row * c_row_stride, at);
    }
  });
}

}  // namespace
}  // namespace ortolan::impl::compute::HWY_NAMESPACE
#endif

namespace ortolan::impl::compute {

void add_i8mm_kernels(MatrixKernels& kernels) {
  Int8Kernel bytes{.tile_rows = 12, .run = 8, .interleaved_rows = 2, .pace = 4};
  RoundingKernel nibbles{.bits = 4};
#ifdef __aarch64__
  bytes.multiply_panel = HWY_NAMESPACE::multiply_bytes;
  nibbles.multiply_panel = HWY_NAMESPACE::multiply_nibbles;
#endif
  const auto is_available = [] { return has(Feature::ArmI8mm); };
  kernels.push_back({"int8_i8mm", bytes, is_available});
  kernels.push_back({"rounding_i8mm", nibbles, is_available});
}

}  // namespace ortolan::impl::compute
