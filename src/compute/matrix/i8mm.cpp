// Arm's i8mm multiplies two rows by two columns, eight bytes deep, in one instruction: twice the work of a dot product.
// A vector of sums is then [row 0 column 0, row 0 column 1, row 1 column 0, row 1 column 1].

#include "base/cpu.h"
#include "compute/matrix/kernel.h"
#include "compute/matrix/rotated/squares.h"
#include "compute/simd.h"

#ifdef __aarch64__
#include <arm_neon.h>
#include <hwy/highway.h>

#include <cstring>

#include "compute/matrix/int8/dot.h"
#include "compute/matrix/low_bit/panel-inl.h"

namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using namespace low_bit;

/// The sums of `Pairs` pairs of rows and eight columns.
template <int Pairs>
struct PairSums {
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

  HWY_INLINE void shift_by_a_byte() {
    ORTOLAN_UNROLL
    for (int i = 0; i < 4 * Pairs; ++i) sums[i / 4][i % 4] = vshlq_n_s32(sums[i / 4][i % 4], 8);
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
    PairSums<Pairs> tile{};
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
HWY_INLINE void add_nibbles(PairSums<Pairs>& tile, const int8_t* const* rows, int64_t k, const uint32_t* line) {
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
        PairSums<Pairs> tile{};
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

/// Interleaves each two rows of a square, in `Item`s: eight bytes of two rows, or two words of each column.
template <class Item>
void interleave_pairs(Square& square) {
  constexpr int64_t kCount = 4 * kSquareSide / sizeof(Item);
  for (int64_t row = 0; row < kSquareSide; row += 2) {
    Item before[2][kCount];
    std::memcpy(before, square.words[row], sizeof before);
    auto* const after = reinterpret_cast<Item*>(square.words[row]);
    for (int64_t i = 0; i < kCount; ++i) {
      after[2 * i] = before[0][i];
      after[2 * i + 1] = before[1][i];
    }
  }
}

template <int Pairs>
HWY_INLINE void add_square(PairSums<Pairs>& tile, const Square& a, int64_t row, const Square& b, int64_t column) {
  for (int64_t word = 0; word < kSquareSide; word += 2) {
    const int32_t* const line = &b.words[0][0] + word * kSquareSide + 2 * column;
    const int32x4_t columns[] = {load(line), load(line + 4), load(line + 8), load(line + 12)};
    ORTOLAN_UNROLL
    for (int pair = 0; pair < Pairs; ++pair)
      tile.template add<true>(pair, load(&a.words[0][0] + (row + 2 * pair) * kSquareSide + 2 * word), columns);
  }
}

/// A product of 16-bit codes is four of bytes, which still takes half the instructions of float32.
template <int Bits>
HWY_FLATTEN void multiply_squares(const Square* a, const Square* b, int64_t rows, Square* sums) {
  for_each_tile<4>(rows, [&]<int Pairs>(int64_t first) {
    for (int64_t column = 0; column < kSquareSide; column += 8) {
      PairSums<Pairs> tile{};
      add_square(tile, a[0], first, b[0], column);
      if constexpr (Bits == 16) {
        tile.shift_by_a_byte();
        add_square(tile, a[0], first, b[1], column);
        add_square(tile, a[1], first, b[0], column);
        tile.shift_by_a_byte();
        add_square(tile, a[1], first, b[1], column);
      }
      tile.for_each(
          [&](int32x4_t four, int64_t row, int64_t at) { vst1q_s32(sums->words[first + row] + column + at, four); });
    }
  });
}

template <int Bits>
void multiply_rotated(const RotatedProduct& product) {
  // Fewer rows do not pay for the copies.
  if (!fills_squares(product, Bits == 16 ? 6 : 24))
    return (Bits == 16 ? portable_rotated16_kernel() : rotated_dot_product_kernel(8)).multiply_tiles(product);
  compute::multiply_in_squares({multiply_squares<Bits>, 1, interleave_pairs<int64_t>, interleave_pairs<int32_t>},
                               product);
}

}  // namespace
}  // namespace ortolan::impl::compute::HWY_NAMESPACE
#endif

namespace ortolan::impl::compute {

void add_i8mm_kernels(MatrixKernels& kernels) {
  Int8Kernel bytes{.tile_rows = 12, .run = 8, .interleaved_rows = 2, .pace = 4};
  RoundingKernel nibbles{.bits = 4};
  RotatedKernel wide = portable_rotated16_kernel();
  wide.speedup = [](const RotatedLayout& layout) { return fills_squares(layout) ? 1.6 : 0.5; };
  RotatedKernel narrow = rotated_dot_product_kernel(8);
#ifdef __aarch64__
  wide.multiply_tiles = HWY_NAMESPACE::multiply_rotated<16>;
  narrow.multiply_tiles = HWY_NAMESPACE::multiply_rotated<8>;
  bytes.multiply_panel = HWY_NAMESPACE::multiply_bytes;
  nibbles.multiply_panel = HWY_NAMESPACE::multiply_nibbles;
#endif
  const auto is_available = [] { return has(Feature::ArmI8mm); };
  kernels.push_back({"int8_i8mm", bytes, is_available});
  kernels.push_back({"rounding_i8mm", nibbles, is_available});
  kernels.push_back({"rotated16_i8mm", wide, is_available});
  kernels.push_back({"rotated8_i8mm", narrow, is_available});
}

}  // namespace ortolan::impl::compute
