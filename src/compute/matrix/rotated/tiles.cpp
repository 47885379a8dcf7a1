// The micro-kernels for rotated integers. They differ only in how they multiply words, and in the limits that keep that
// exact.

#include <cstring>

#include "compute/matrix/int8/dot.h"
#include "compute/matrix/rotated/squares.h"
#include "compute/simd.h"
#include "compute/tuning.h"
#define HWY_TARGET_INCLUDE "compute/matrix/rotated/tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/float/output-inl.h"
#include "compute/matrix/int8/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace rotated {

using dot::HalfTag;
using dot::Halves;
using dot::Words;
using dot::WordTag;
constexpr int kLineVectors = kPanelColumns / kTileLanes;

/// A `Dot` adds the products of a word of a row and the words of some columns to their sums, in tiles of `kRows` rows
/// and `kPanels` panels. Where that takes two instructions, two multiplications come first, which some cores spread
/// better over their units.
template <int Vectors, class Multiply, class Add>
HWY_INLINE void in_pairs(const Multiply& multiply, const Add& add) {
  ORTOLAN_UNROLL
  for (int v = 0; v < Vectors; v += 2) {
    const Words first = in_register(multiply(v));
    const Words second = v + 1 < Vectors ? in_register(multiply(v + 1)) : first;
    add(v, first);
    if (v + 1 < Vectors) add(v + 1, second);
  }
}

struct Words16 {
  static constexpr int kBits = 16;
  static constexpr int kRows = kTileRows;
  static constexpr int kPanels = kTileColumns / kPanelColumns;
  static constexpr bool kHasStarts = false;

  template <int Vectors>
  HWY_INLINE static void add(Words* sums, Words a, const Words (&w)[Vectors]) {
    in_pairs<Vectors>([&](int v) HWY_ATTR { return dot::sum_of_wide_products(a, w[v]); },
                      [&](int v, Words products) HWY_ATTR { sums[v] = dot::accumulated(sums[v], products); });
  }
};

/// It adds up a turn in halves of words, which cannot overflow in that. They take half of the registers.
struct Halves8 {
  static constexpr int kBits = 8;
  static constexpr int kRows = kTileRows / 2;
  static constexpr int kPanels = kTileColumns / kPanelColumns;
  static constexpr bool kHasStarts = true;

  template <int Vectors>
  HWY_INLINE static void add(Words* sums, Words a, const Words (&w)[Vectors]) {
    in_pairs<Vectors>([&](int v) HWY_ATTR { return hn::BitCast(WordTag(), dot::sums_of_pairs(a, w[v])); },
                      [&](int v, Words pairs) HWY_ATTR { sums[v] = dot::accumulated_halves(sums[v], pairs); });
  }
};

template <int Bits>
struct DotProduct {
  static constexpr int kBits = Bits;
  static constexpr int kRows = kTileRows;
  /// With AVX-512, this leaves half of the registers to the totals.
  static constexpr int kPanels = HWY_MIN(kTileColumns / kPanelColumns, 2);
  static constexpr bool kHasStarts = Bits == 8 && HWY_ARCH_X86 != 0;

  template <int Vectors>
  HWY_INLINE static void add(Words* sums, Words a, const Words (&w)[Vectors]) {
    ORTOLAN_UNROLL
    for (int v = 0; v < Vectors; ++v)
      sums[v] = Bits == 8 ? dot::with_byte_products(sums[v], a, w[v]) : dot::with_wide_products(sums[v], a, w[v]);
  }
};

/// Some panels that lie side by side, and how they are read.
struct PanelWalk {
  int64_t taps;
  int64_t code_bytes;
  int64_t tap_bytes;
  int64_t mean_offset;
  const std::byte* panels;
  /// What is fetched meanwhile, and how far that moves in each turn.
  const std::byte* ahead;
  int64_t ahead_step;
};

template <int Rows, int Vectors>
struct Sums {
  Words at[Rows][Vectors];

  // NOLINTNEXTLINE(modernize-use-equals-default): on NEON, GCC would compile a defaulted one for the wrong target.
  HWY_INLINE Sums() {}

  /// Calls `visit(sum, row, vector)`.
  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) {
    ORTOLAN_UNROLL
    for (int64_t i = 0; i < int64_t{Rows} * Vectors; ++i) visit(at[i / Vectors][i % Vectors], i / Vectors, i % Vectors);
  }
};

/// The operands of a tile at one tap.
template <class Dot, int Rows, int Panels>
struct TapReader {
  static constexpr int kVectors = Panels * kLineVectors;
  static constexpr bool kIsInHalves = std::is_same_v<Dot, Halves8>;
  using Tile = Sums<Rows, kVectors>;

  const std::byte* rows[Rows];
  const std::byte* line;
  int64_t panel_bytes;
  const std::byte* ahead;
  int64_t ahead_step;

  HWY_INLINE Words load(const std::byte* from, int64_t v) const {
    if (v >= kLineVectors) from = opaque(from + v / kLineVectors * panel_bytes);
    return hn::Load(WordTag(), reinterpret_cast<const int32_t*>(from) + v % kLineVectors * kTileLanes);
  }
  HWY_INLINE auto floats(const std::byte* from, int64_t v) const {
    return hn::BitCast(hn::ScalableTag<float>(), load(from, v));
  }
  HWY_INLINE auto row_float(int64_t row, int64_t at) const {
    return hn::Set(hn::ScalableTag<float>(), *reinterpret_cast<const float*>(rows[row] + at));
  }

  HWY_INLINE void fetch_line(int64_t offset) const {
    ORTOLAN_UNROLL
    for (int64_t panel = 0; panel < Panels; ++panel)
      __builtin_prefetch(opaque(ahead + panel * panel_bytes) + offset, 0, 2);
  }

  /// Spreads the traffic from memory evenly over the turns. A single row spreads it over their words too.
  HWY_INLINE void fetch() {
    fetch_line(0);
    if (HWY_UNLIKELY(ahead_step > kLineBytes)) {
      for (int64_t i = (Rows == 1 ? kTurnWords : 1) * kLineBytes; i < ahead_step; i += kLineBytes) fetch_line(i);
    }
  }

  /// Calls `visit(word, row, first vector, the row's word, the columns' words)` for each word of a turn.
  template <class Visit>
  HWY_INLINE void for_each_word(int64_t at, const Visit& visit) {
    // A single row takes its weights a few at a time.
    constexpr int kAtOnce = Rows == 1 ? kLineVectors : kVectors;
    // With AVX2, the processor's own prefetching feeds a single row faster.
    constexpr bool kFetches = Rows > 1 || HWY_TARGET != HWY_AVX2;
    if constexpr (kFetches) fetch();
    ORTOLAN_UNROLL
    for (int64_t word = 0; word < kTurnWords; ++word) {
      if (kFetches && Rows == 1 && word > 0) fetch_line(word * kLineBytes);
      ORTOLAN_UNROLL
      for (int first = 0; first < kVectors; first += kAtOnce) {
        Words w[kAtOnce];
        ORTOLAN_UNROLL
        for (int v = 0; v < kAtOnce; ++v) w[v] = in_register(load(line + word * kLineBytes, first + v));
        ORTOLAN_UNROLL
        for (int row = 0; row < Rows; ++row) {
          int32_t codes = 0;
          std::memcpy(&codes, rows[row] + at + 4 * word, sizeof codes);
          visit(word, row, first, in_register(hn::Set(WordTag(), codes)), w);
        }
      }
    }
    line = opaque(line + kTurnWords * kLineBytes);
    ahead += ahead_step;
  }

  /// Each turn begins at a line of starts, and is added up in halves of words.
  HWY_INLINE void add_turn_in_halves(Tile& sums, int64_t at) {
    const std::byte* const starts = std::exchange(line, line + kLineBytes);
    Tile halves;
    for_each_word(at, [&]<int AtOnce>(int64_t word, int row, int first, Words a, const Words(&w)[AtOnce]) HWY_ATTR {
      Words* const own = &halves.at[row][first];
      if (word > 0) return Dot::add(own, a, w);
      ORTOLAN_UNROLL
      for (int v = 0; v < AtOnce; ++v) own[v] = in_register(hn::BitCast(WordTag(), dot::sums_of_pairs(a, w[v])));
      ORTOLAN_UNROLL
      for (int v = 0; v < AtOnce; ++v) own[v] = dot::accumulated_halves(own[v], load(starts, first + v));
    });
    // Loading these anew each time leaves their register to the loop above.
    HWY_ALIGN static constexpr int16_t kOnes[] = {1, 1, 1, 1, 1, 1, 1, 1};
    const Halves ones = hn::LoadDup128(HalfTag(), opaque(kOnes));
    sums.for_each([&](Words& sum, int64_t row, int64_t v) HWY_ATTR {
      sum = dot::accumulated(sum, dot::sum_of_products(hn::BitCast(HalfTag(), halves.at[row][v]), ones));
    });
  }

  /// Of the rows' bytes from `at` to `end`, which are one group. A line of starts takes the rows' offset off the sums.
  HWY_INLINE void multiply(Tile& sums, int64_t at, int64_t end) {
    constexpr bool kStartsHere = Dot::kHasStarts && !kIsInHalves;
    sums.for_each([&](Words& sum, int64_t row, int64_t v) HWY_ATTR {
      sum = !kStartsHere ? hn::Zero(WordTag()) : row == 0 ? load(line, v) : sums.at[0][v];
    });
    if constexpr (kStartsHere) line += kLineBytes;
    do {
      if constexpr (kIsInHalves) {
        add_turn_in_halves(sums, at);
      } else {
        for_each_word(at, [&](int64_t, int row, int first, Words a, const auto& w)
                              HWY_ATTR { Dot::add(&sums.at[row][first], a, w); });
      }
      at += kTurnBytes;
      // Keeps GCC to one offset for all the rows.
      asm("" : "+r"(at));
    } while (at < end);
  }
};

/// Where the integer sums take the registers, the totals of the groups wait in memory.
template <class Dot, int Rows, int Panels>
HWY_INLINE void add_products(Tile<Rows, Panels * kLineVectors>& tile, const RotatedProduct& product, PanelWalk& walk,
                             int64_t first_row) {
  using Reader = TapReader<Dot, Rows, Panels>;
  constexpr int64_t kWidth = Panels * kPanelColumns;
  constexpr int64_t kGroupBytes = kGroupChannels * Dot::kBits / 8;
  const hn::ScalableTag<float> floats;
  constexpr bool kTotalsWait = (Reader::kIsInHalves ? 3 : 2) * Rows * Reader::kVectors > kTileSums;
  HWY_ALIGN float memory[Rows * kWidth];
  Reader reader;
  reader.panel_bytes = walk.taps * walk.tap_bytes;
  reader.ahead = walk.ahead;
  reader.ahead_step = walk.ahead_step;
  for (int64_t tap = 0; tap < walk.taps; ++tap) {
    bool is_padding = true;
    ORTOLAN_UNROLL
    for (int row = 0; row < Rows; ++row) {
      reader.rows[row] = product.sources[tap * product.rows + first_row + row];
      is_padding = is_padding && reader.rows[row] == product.padding;
    }
    if (is_padding) continue;
    reader.line = walk.panels + tap * walk.tap_bytes;
    tile.for_each([&](auto& total, int64_t row, int64_t column) HWY_ATTR {
      total =
          hn::MulAdd(reader.floats(reader.line, column / kTileLanes), reader.row_float(row, walk.mean_offset), total);
    });
    reader.line += kLineBytes;
    int64_t at = 0;
    int64_t scale_at = walk.code_bytes;
    do {
      if constexpr (kTotalsWait) tile.store(memory, kWidth);
      const std::byte* const scales = std::exchange(reader.line, reader.line + kLineBytes);
      typename Reader::Tile sums;
      reader.multiply(sums, at, HWY_MIN(at + kGroupBytes, walk.code_bytes));
      tile.for_each([&, before = opaque(memory)](auto& total, int64_t row, int64_t column) HWY_ATTR {
        const auto scaled = hn::Mul(hn::ConvertTo(floats, sums.at[row][column / kTileLanes]),
                                    reader.floats(scales, column / kTileLanes));
        if constexpr (kTotalsWait) total = hn::Load(floats, before + row * kWidth + column);
        total = hn::MulAdd(scaled, reader.row_float(row, scale_at), total);
      });
      at += kGroupBytes;
      scale_at += 4;
    } while (at < walk.code_bytes);
  }
  walk.ahead = reader.ahead;
}

/// For rows that are whole tiles.
template <class Dot, int Rows, int Panels>
HWY_NOINLINE HWY_FLATTEN void multiply_tiles(const RotatedProduct& product, PanelWalk& walk, Interval rows,
                                             int64_t column) {
  const int64_t columns = Panels > 1 ? Panels * kPanelColumns : product.columns - column;
  for (int64_t row = rows.begin; row < rows.end; row += Rows) {
    compute_tile<Rows, Panels * kLineVectors>(product.output, row, column, columns, [&](auto& tile) HWY_ATTR {
      add_products<Dot, Rows, Panels>(tile, product, walk, row);
    });
  }
}

/// Some panels stay in the L1 cache while the rows pass.
template <class Dot, int MostRows, int Panels>
void multiply_panels(const RotatedProduct& product, int64_t column) {
  constexpr int64_t kStreamingDistance = 2048 / Panels;
  constexpr int64_t kWidth = Panels * kPanelColumns;
  const RotatedLayout& layout = *product.layout;
  PanelWalk walk{layout.taps, layout.code_bytes(), layout.tap_bytes(), layout.mean_offset()};
  const int64_t panel_bytes = walk.taps * walk.tap_bytes;
  const int64_t tiles = ceil_div(product.rows, MostRows);
  const int64_t whole = product.rows / MostRows * MostRows;
  walk.ahead_step = ceil_div(walk.tap_bytes, walk.code_bytes / kTurnBytes * tiles);
  for (; column + (Panels > 1 ? kWidth : 1) <= product.columns; column += kWidth) {
    walk.panels = product.panels + column / kPanelColumns * panel_bytes;
    walk.ahead = walk.panels + (tiles == 1 ? kStreamingDistance : Panels * panel_bytes);
    multiply_tiles<Dot, MostRows, Panels>(product, walk, {0, whole}, column);
    if (whole == product.rows) continue;
    with_constant<MostRows>(product.rows - whole, [&]<int Rows>() HWY_ATTR {
      multiply_tiles<Dot, Rows, Panels>(product, walk, {whole, product.rows}, column);
    });
  }
  if constexpr (Panels > 1) {
    if (column < product.columns) multiply_panels<Dot, Dot::kRows, 1>(product, column);
  }
}

template <class Dot>
void multiply(const RotatedProduct& product) {
  if (product.rows == 1) return multiply_panels<Dot, 1, kOneRowPanels>(product, 0);
  multiply_panels<Dot, Dot::kRows, Dot::kPanels>(product, 0);
}

/// Fills the line of starts before these lines of codes with the negated products of those and the rows' offset.
template <class Dot>
void find_starts(std::byte* starts, int64_t lines, int32_t offset) {
  const Words offsets = hn::BitCast(WordTag(), hn::Set(hn::ScalableTag<uint8_t>(), static_cast<uint8_t>(offset)));
  auto* const words = reinterpret_cast<int32_t*>(starts);
  for (int64_t column = 0; column < kPanelColumns; column += kTileLanes) {
    Words sum[] = {hn::Zero(WordTag())};
    for (int64_t line = 1; line <= lines; ++line)
      Dot::add(sum, offsets, {hn::Load(WordTag(), words + line * kPanelColumns + column)});
    const Words negated = std::is_same_v<Dot, Halves8> ? hn::BitCast(WordTag(), hn::Neg(hn::BitCast(HalfTag(), sum[0])))
                                                       : hn::Neg(sum[0]);
    hn::Store(negated, WordTag(), words + column);
  }
}

}  // namespace rotated

void multiply_words16(const RotatedProduct& product) { rotated::multiply<rotated::Words16>(product); }
void multiply_halves8(const RotatedProduct& product) { rotated::multiply<rotated::Halves8>(product); }
void start_halves8(std::byte* starts, int64_t lines, int32_t offset) {
  rotated::find_starts<rotated::Halves8>(starts, lines, offset);
}

template <int Bits>
void multiply_dot_products([[maybe_unused]] const RotatedProduct& product) {
  if constexpr (HWY_TARGET != HWY_SSE4 && (HWY_ARCH_X86 != 0 || Bits == 8))
    rotated::multiply<rotated::DotProduct<Bits>>(product);
}
void start_dot_products(std::byte* starts, int64_t lines, int32_t offset) {
  rotated::find_starts<rotated::DotProduct<8>>(starts, lines, offset);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

namespace {

constexpr bool kIsX86 = HWY_ARCH_X86 != 0;

}  // namespace

RotatedKernel portable_rotated16_kernel() {
  // By the Cauchy-Schwarz inequality a group's sum fits 32 bits, with the 6 that rounding may add to each norm.
  constexpr CodeLimits kWide{.largest = kLargestSplitCode, .norm = 46300};
  return {.bits = 16,
          .row_limits = kWide,
          .weight_limits = kWide,
          .multiply_tiles = [](const RotatedProduct& product) { ORTOLAN_SIMD(multiply_words16)(product); },
          .speedup = [](const RotatedLayout&) { return tuning().integer_speedup; }};
}

RotatedKernel rotated_dot_product_kernel(int bits) {
  if (bits == 16) {
    RotatedKernel kernel = portable_rotated16_kernel();
    kernel.multiply_tiles = [](const RotatedProduct& product) { ORTOLAN_SIMD(multiply_dot_products<16>)(product); };
    kernel.speedup = [](const RotatedLayout&) { return 1.9; };
    return kernel;
  }
  // x86 takes the rows unsigned, and Arm signed.
  return {.bits = 8,
          .row_limits = {.largest = 127, .offset = kIsX86 ? 128 : 0},
          .weight_limits = {.largest = 127},
          .start_turns = kIsX86 ? kGroupChannels / kTurnBytes : 0,
          .find_starts = [](std::byte* starts, int64_t lines,
                            int32_t offset) { ORTOLAN_SIMD(start_dot_products)(starts, lines, offset); },
          .multiply_tiles = [](const RotatedProduct& product) { ORTOLAN_SIMD(multiply_dot_products<8>)(product); },
          .speedup = [](const RotatedLayout&) { return 3.8; }};
}

void add_rotated_kernels(MatrixKernels& kernels) {
  kernels.push_back(
      {"rotated16_dot_product", rotated_dot_product_kernel(16), [] { return kIsX86 && has_dot_product(); }});
  kernels.push_back({"rotated16", portable_rotated16_kernel()});
  kernels.push_back({"rotated8_dot_product", rotated_dot_product_kernel(8), has_dot_product});
  // Rounding may add 2 to the norms of the 16 products in a half, and 1 to a pair of weights. So the half fits 16 bits,
  // 181 * 181, and so does each pair of products with the unsigned rows, 224 * 146.
  kernels.push_back(
      {"rotated8_acc16",
       RotatedKernel{.bits = 8,
                     .row_limits = {.largest = 112, .norm = 179, .offset = 112},
                     .weight_limits = {.largest = 127, .norm = 179, .pair = 145},
                     .start_turns = 1,
                     .find_starts = [](std::byte* starts, int64_t lines,
                                       int32_t offset) { ORTOLAN_SIMD(start_halves8)(starts, lines, offset); },
                     .multiply_tiles = [](const RotatedProduct& product) { ORTOLAN_SIMD(multiply_halves8)(product); },
                     .speedup = [](const RotatedLayout&) { return 1.7 * tuning().integer_speedup; }}});
}

}  // namespace ortolan::impl::compute
#endif
