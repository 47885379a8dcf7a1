// The micro-kernels for rotated integers. They differ only in how they multiply words, and in the limits that keep that
// exact.

#include <cstring>

#include "compute/matrix/int8/dot.h"
#include "compute/matrix/rotated/layout.h"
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

/// A `Dot` adds the products of a word of a row and the words of some columns to their sums, for `kRows` rows at once.
/// Where that takes two instructions, two multiplications come first, which some cores spread better over their units.
template <int Vectors, class Multiply, class Add>
HWY_INLINE void in_pairs(const Multiply& multiply, const Add& add) {
  ORTOLAN_UNROLL
  for (int v = 0; v < Vectors; v += 2) {
    const Words first = dot::in_register(multiply(v));
    const Words second = v + 1 < Vectors ? dot::in_register(multiply(v + 1)) : first;
    add(v, first);
    if (v + 1 < Vectors) add(v + 1, second);
  }
}

struct Words16 {
  static constexpr int kBits = 16;
  static constexpr int kRows = kTileRows;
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
  const RotatedProduct* product;
  int64_t taps;
  int64_t code_bytes;
  int64_t tap_bytes;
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

/// Adds the products of some rows with the panels to `totals`, [rows, columns of the panels].
template <class Dot, int Rows, int Panels>
HWY_NOINLINE HWY_FLATTEN void add_products(PanelWalk& walk, int64_t first_row, float* totals) {
  constexpr int kVectors = Panels * kLineVectors;
  // A single row takes its weights a few at a time.
  constexpr int kAtOnce = Rows == 1 ? HWY_MIN(kVectors, 2) : kVectors;
  constexpr int64_t kGroupBytes = kGroupChannels * Dot::kBits / 8;
  constexpr bool kIsInHalves = std::is_same_v<Dot, Halves8>;
  const hn::ScalableTag<float> floats;
  const int64_t panel_bytes = walk.taps * walk.tap_bytes;
  const int64_t code_bytes = walk.code_bytes;
  const int64_t ahead_step = walk.ahead_step;
  const std::byte* ahead = walk.ahead;
  const std::byte* line = nullptr;
  const std::byte* rows[Rows];
  const auto load = [&](const std::byte* from, int64_t v) HWY_ATTR {
    return hn::Load(WordTag(), reinterpret_cast<const int32_t*>(from + v / kLineVectors * panel_bytes) +
                                   v % kLineVectors * kTileLanes);
  };
  // A line of starts takes the rows' offset off the sums beforehand.
  const auto start = [&](Sums<Rows, kVectors>& sums, bool has_line) HWY_ATTR {
    sums.for_each([&](Words& sum, int64_t, int64_t v)
                      HWY_ATTR { sum = has_line ? load(line, v) : hn::Zero(WordTag()); });
    if (has_line) line += kLineBytes;
  };
  const auto add_turn = [&](Sums<Rows, kVectors>& sums, int64_t at) HWY_ATTR {
    ORTOLAN_UNROLL
    for (int64_t word = 0; word < kTurnWords; ++word) {
      ORTOLAN_UNROLL
      for (int first = 0; first < kVectors; first += kAtOnce) {
        Words w[kAtOnce];
        ORTOLAN_UNROLL
        for (int v = 0; v < kAtOnce; ++v) w[v] = dot::in_register(load(line + word * kLineBytes, first + v));
        ORTOLAN_UNROLL
        for (int row = 0; row < Rows; ++row) {
          int32_t codes = 0;
          std::memcpy(&codes, rows[row] + at + 4 * word, sizeof codes);
          Dot::add(&sums.at[row][first], dot::in_register(hn::Set(WordTag(), codes)), w);
        }
      }
    }
    line = opaque(line + kTurnWords * kLineBytes);
  };
  const auto fetch = [&]() HWY_ATTR {
    const std::byte* const end = ahead + ahead_step;
    for (const std::byte* next = ahead; next < end; next += kLineBytes) {
      ORTOLAN_UNROLL
      for (int64_t panel = 0; panel < Panels; ++panel) __builtin_prefetch(next + panel * panel_bytes, 0, 2);
    }
    ahead = end;
  };

  const RotatedProduct& product = *walk.product;
  for (int64_t tap = 0; tap < walk.taps; ++tap) {
    bool is_padding = true;
    ORTOLAN_UNROLL
    for (int row = 0; row < Rows; ++row) {
      rows[row] = product.sources[tap * product.rows + first_row + row];
      is_padding = is_padding && rows[row] == product.padding;
    }
    if (is_padding) continue;
    line = walk.panels + tap * walk.tap_bytes;
    for (int64_t at = 0, scale_at = code_bytes; at < code_bytes; scale_at += 4) {
      const std::byte* const scales = std::exchange(line, line + kLineBytes);
      const int64_t end = HWY_MIN(at + kGroupBytes, code_bytes);
      Sums<Rows, kVectors> sums;
      start(sums, Dot::kHasStarts && !kIsInHalves);
      do {
        fetch();
        if constexpr (kIsInHalves) {
          Sums<Rows, kVectors> halves;
          start(halves, true);
          add_turn(halves, at);
          sums.for_each([&](Words& sum, int64_t row, int64_t v)
                            HWY_ATTR { sum = dot::accumulated(sum, dot::sum_of_halves(halves.at[row][v])); });
        } else {
          add_turn(sums, at);
        }
        at += kTurnBytes;
      } while (at < end);
      sums.for_each([&](Words sum, int64_t row, int64_t v) HWY_ATTR {
        const auto scaled = hn::Mul(hn::ConvertTo(floats, sum), hn::BitCast(floats, load(scales, v)));
        const auto row_scale = hn::Set(floats, *reinterpret_cast<const float*>(rows[row] + scale_at));
        float* const total = totals + (row * kVectors + v) * kTileLanes;
        hn::Store(hn::MulAdd(scaled, row_scale, hn::Load(floats, total)), floats, total);
      });
    }
  }
  walk.ahead = ahead;
}

template <class Dot, int Panels>
void add_rows(PanelWalk& walk, Interval rows, float* totals) {
  constexpr int kRows = Panels * kPanelColumns > kTileColumns ? 1 : Dot::kRows;
  for (int64_t row = rows.begin; row < rows.end; row += kRows, totals += int64_t{kRows} * Panels * kPanelColumns)
    with_constant<kRows>(rows.end - row,
                         [&]<int Rows>() HWY_ATTR { add_products<Dot, Rows, Panels>(walk, row, totals); });
}

using AddRows = void (*)(PanelWalk&, Interval, float*);

template <int Rows, int Panels>
HWY_NOINLINE HWY_FLATTEN void multiply_tile(AddRows add, PanelWalk& walk, int64_t row, int64_t column) {
  constexpr int64_t kWidth = Panels * kPanelColumns;
  const RotatedProduct& product = *walk.product;
  const int64_t columns = Panels > 1 ? kWidth : product.columns - column;
  compute_tile<Rows, Panels * kLineVectors>(product.output, row, column, columns, [&](auto& tile) HWY_ATTR {
    HWY_ALIGN float totals[Rows * kWidth];
    tile.store(totals, kWidth);
    add(walk, {row, row + Rows}, totals);
    tile.load(totals, kWidth);
  });
}

/// Some panels stay in the L1 cache while the rows pass.
template <class Dot, int MostRows, int Panels>
void multiply_panels(const RotatedProduct& product, int64_t panel) {
  constexpr int64_t kStreamingDistance = 3072 / Panels;
  PanelWalk walk{&product, product.layout->taps, product.layout->code_bytes(), product.layout->tap_bytes()};
  const int64_t panel_bytes = walk.taps * walk.tap_bytes;
  const int64_t passes = ceil_div(product.rows, Dot::kRows);
  walk.ahead_step = ceil_div(walk.tap_bytes, walk.code_bytes / kTurnBytes * passes);
  for (; Panels > 1 ? (panel + Panels) * kPanelColumns <= product.columns : panel * kPanelColumns < product.columns;
       panel += Panels) {
    walk.panels = product.panels + panel * panel_bytes;
    walk.ahead = walk.panels + (passes == 1 ? kStreamingDistance : Panels * panel_bytes);
    for (int64_t row = 0; row < product.rows; row += MostRows) {
      with_constant<MostRows>(product.rows - row, [&]<int Rows>() HWY_ATTR {
        multiply_tile<Rows, Panels>(add_rows<Dot, Panels>, walk, row, panel * kPanelColumns);
      });
    }
  }
  if constexpr (Panels > 1) {
    if (panel * kPanelColumns < product.columns) multiply_panels<Dot, kTileRows, 1>(product, panel);
  }
}

template <class Dot>
void multiply(const RotatedProduct& product) {
  // A single row takes a wider tile, to have more streams from memory in flight.
  if (product.rows == 1) return multiply_panels<Dot, 1, HWY_MIN(4, 8 / kLineVectors)>(product, 0);
  multiply_panels<Dot, kTileRows, kTileColumns / kPanelColumns>(product, 0);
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

void add_rotated_kernels(MatrixKernels& kernels) {
  constexpr bool kIsX86 = HWY_ARCH_X86 != 0;
  // By the Cauchy-Schwarz inequality a group's sum fits 32 bits, with the 6 that rounding may add to each norm.
  constexpr CodeLimits kWide{.largest = 32767, .norm = 46300};
  kernels.push_back(
      {"rotated16_dot_product",
       RotatedKernel{
           .bits = 16,
           .row_limits = kWide,
           .weight_limits = kWide,
           .multiply_tiles = [](const RotatedProduct& product) { ORTOLAN_SIMD(multiply_dot_products<16>)(product); },
           .speedup = [] { return 1.9; }},
       [] { return kIsX86 && has_dot_product(); }});
  kernels.push_back(
      {"rotated16",
       RotatedKernel{.bits = 16,
                     .row_limits = kWide,
                     .weight_limits = kWide,
                     .multiply_tiles = [](const RotatedProduct& product) { ORTOLAN_SIMD(multiply_words16)(product); },
                     .speedup = [] { return tuning().integer_speedup; }}});
  // x86 takes the rows unsigned, and Arm signed.
  kernels.push_back(
      {"rotated8_dot_product",
       RotatedKernel{
           .bits = 8,
           .row_limits = {.largest = 127, .offset = kIsX86 ? 128 : 0},
           .weight_limits = {.largest = 127},
           .start_turns = kIsX86 ? kGroupChannels / kTurnBytes : 0,
           .find_starts = [](std::byte* starts, int64_t lines,
                             int32_t offset) { ORTOLAN_SIMD(start_dot_products)(starts, lines, offset); },
           .multiply_tiles = [](const RotatedProduct& product) { ORTOLAN_SIMD(multiply_dot_products<8>)(product); },
           .speedup = [] { return 3.8; }},
       has_dot_product});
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
                     .speedup = [] { return 1.8 * tuning().integer_speedup; }}});
}

}  // namespace ortolan::impl::compute
#endif
