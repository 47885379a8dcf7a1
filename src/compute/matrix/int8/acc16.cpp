#include "compute/matrix/int8/acc16.h"

#include <algorithm>

#include "compute/matrix/kernel.h"
#include "compute/simd.h"
#include "compute/tuning.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/matrix/int8/acc16.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/int8/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using namespace dot;

constexpr int64_t kLine = 64;
constexpr int64_t kSliceBlocks = kLeastL1Bytes / 2 / (kNormDepth * kColumns);

/// The products of a block of a panel with a row that holds only the centre.
struct CentreRow {
  /// Where centred partial sums of the whole block start.
  Halves negated_partials[kPanelVectors];
  Words sums[kPanelVectors];
};

/// A part of a panel's depth, which stays in the first-level cache while the rows pass.
struct Slice {
  int64_t first;
  int64_t blocks;
  /// What is fetched meanwhile, and how far that moves in each block.
  const int8_t* ahead;
  int64_t ahead_step;

  const int32_t* words(const PanelProduct& product) const {
    return reinterpret_cast<const int32_t*>(product.panel + first * kNormDepth * kColumns);
  }
};

/// What centred partial sums leave out of a slice's sums.
struct Centring {
  CentreRow blocks[kSliceBlocks];
  Words sums[kPanelVectors];

  HWY_INLINE void fill(const PanelProduct& product, const Slice& slice) {
    const Halves centre = hn::Set(HalfTag(), product.centre);
    const Words ones = hn::Set(WordTag(), 0x01010101);
    ORTOLAN_UNROLL
    for (int64_t v = 0; v < kPanelVectors; ++v) {
      const int32_t* words = slice.words(product) + v * kLanes;
      Words total = hn::Zero(WordTag());
      for (int64_t block = 0; block < slice.blocks; ++block) {
        Halves weights = hn::Zero(HalfTag());
        ORTOLAN_UNROLL
        for (int64_t i = 0; i < kNormWords; ++i, words += kColumns) {
          weights = with_pairs(weights, ones, hn::Load(WordTag(), words));
        }
        blocks[block].negated_partials[v] = hn::Neg(hn::Mul(weights, centre));
        blocks[block].sums[v] = sum_of_products(weights, centre);
        total = hn::Add(total, blocks[block].sums[v]);
      }
      sums[v] = total;
    }
  }
};

/// Adds a block to the tile, in partial sums of `Length` words, which begin at `starts` if that is given.
template <int Length, int Rows>
HWY_INLINE void add_partials(SumTile<Rows>& tile, const uint8_t* a, int64_t stride, const int32_t* panel,
                             const Halves* starts = nullptr) {
  constexpr int64_t kPartials = kNormWords / Length;
#pragma GCC unroll 2
  for (int64_t first = 0; first < kPartials; ++first) {
    Halves partials[Rows][kPanelVectors];
    ORTOLAN_UNROLL
    for (int64_t term = 0; term < Length; ++term) {
      const int64_t word = first + term * kPartials;
      SumTile<Rows>::for_each_product(
          a + 4 * word, stride, panel + word * kColumns, [&](int row, int v, Words left, Words right) HWY_ATTR {
            partials[row][v] = term > 0            ? with_pairs(partials[row][v], left, right)
                               : starts != nullptr ? hn::Add(sums_of_pairs(left, right), starts[v])
                                                   : sums_of_pairs(left, right);
          });
    }
    tile.for_each([&](Words& sum, int64_t row, int64_t v)
                      HWY_ATTR { sum = accumulated(sum, sum_of_products(partials[row][v], hn::Set(HalfTag(), 1))); });
  }
}

template <int Rows>
HWY_INLINE void add_block(SumTile<Rows>& tile, const uint8_t* a, int64_t stride, const int32_t* panel,
                          const RowNorms& norms, const NormLimits& limits) {
  if (HWY_LIKELY(limits.allows(0, norms))) {
    add_partials<8>(tile, a, stride, panel);
  } else if (HWY_LIKELY(limits.allows(1, norms))) {
    add_partials<4>(tile, a, stride, panel);
  } else if (limits.allows(2, norms)) {
    add_partials<2>(tile, a, stride, panel);
  } else if (limits.allows(3, norms)) {
    add_partials<1>(tile, a, stride, panel);
  } else {
    for (int64_t word = 0; word < kNormWords; ++word) {
      tile.template add_word<Widened>(a + 4 * word, stride, panel + word * kColumns);
    }
  }
}

/// The rows from `row` to `end`, which are whole tiles. Only centred ones have a `centring`.
template <int Rows, bool Centred = false>
HWY_INLINE void multiply_slice(const PanelProduct& product, int64_t row, int64_t end, Slice& slice,
                               const Centring* centring = nullptr) {
  const int64_t stride = product.a_row_stride;
  const int64_t blocks = product.depth / kNormDepth;
  const NormLimits* const first_limits = product.limits + slice.first;
  const NormLimits* const end_limits = first_limits + slice.blocks;
  const RowNorms* first_norms = product.norms + row / kNormRows * blocks + slice.first;
  for (; row < end; row += Rows, first_norms += blocks) {
    const uint8_t* a = product.a + row * stride + slice.first * kNormDepth;
    const int32_t* panel = slice.words(product);
    int32_t* const sums = product.sums + row * product.sums_row_stride;
    SumTile<Rows> tile;
    if (slice.first == 0) {
      tile.start(product, row);
    } else {
      tile.load(sums, product.sums_row_stride);
    }
    const RowNorms* norms = first_norms;
    for (const NormLimits* limits = first_limits; limits < end_limits;
         ++limits, ++norms, a += kNormDepth, panel += kNormWords * kColumns, slice.ahead += slice.ahead_step) {
      __builtin_prefetch(slice.ahead, 0, 2);
      for (int64_t i = kLine; i < slice.ahead_step; i += kLine) __builtin_prefetch(slice.ahead + i, 0, 2);
      if constexpr (Centred) {
        const CentreRow& centre = centring->blocks[limits - first_limits];
        if (HWY_LIKELY(limits->allows_centred(*norms, product.centred_norms[norms - product.norms]))) {
          add_partials<kNormWords>(tile, a, stride, panel, centre.negated_partials);
          continue;
        }
        tile.for_each([&](Words& sum, int64_t, int64_t v) HWY_ATTR { sum = hn::Sub(sum, centre.sums[v]); });
      }
      add_block(tile, a, stride, panel, *norms, *limits);
    }
    if constexpr (Centred) {
      tile.for_each([&](Words& sum, int64_t, int64_t v) HWY_ATTR { sum = hn::Add(sum, centring->sums[v]); });
    }
    tile.store(sums, product.sums_row_stride);
  }
}

template <bool Centred>
HWY_NOINLINE HWY_FLATTEN void multiply_slices(const PanelProduct& given) {
  const PanelProduct product = given;
  const int64_t blocks = product.depth / kNormDepth;
  const int64_t ahead_step = ceil_div(kNormDepth * kColumns, ceil_div(product.rows, kNormRows));
  const int64_t whole = product.rows / kNormRows * kNormRows;
  for (int64_t first = 0; first < blocks; first += kSliceBlocks) {
    const int64_t count = HWY_MIN(kSliceBlocks, blocks - first);
    Slice slice{first, count, product.panel + (first + count) * kNormDepth * kColumns, ahead_step};
    for (int64_t i = 0; i < count; i += kLine / int64_t{sizeof(NormLimits)}) {
      __builtin_prefetch(product.limits + first + 2 * count + i);
    }
    if constexpr (Centred) {
      Centring centring;
      centring.fill(product, slice);
      multiply_slice<kNormRows, true>(product, 0, whole, slice, &centring);
    } else {
      multiply_slice<kNormRows>(product, 0, whole, slice);
    }
    if (product.rows - whole == 2) multiply_slice<2>(product, whole, whole + 2, slice);
    if (product.rows - whole == 1) multiply_slice<1>(product, whole, whole + 1, slice);
  }
}

/// Adds a block of a panel times a row, which is given as its low nibbles and, `stride` further on, its high ones.
HWY_INLINE void add_nibbles(Words (&sums)[kPanelVectors], const uint8_t* nibbles, int64_t stride,
                            const int32_t* panel) {
  Halves partials[2][kPanelVectors];
  ORTOLAN_UNROLL
  for (int64_t word = 0; word < kNormWords; ++word) {
    SumTile<2>::for_each_product(
        nibbles + 4 * word, stride, panel + word * kColumns, [&](int row, int v, Words left, Words right) HWY_ATTR {
          partials[row][v] = word > 0 ? with_pairs(partials[row][v], left, right) : sums_of_pairs(left, right);
        });
  }
  ORTOLAN_UNROLL
  for (int i = 0; i < 2 * kPanelVectors; ++i) {
    const Halves weight = hn::Set(HalfTag(), i < kPanelVectors ? 1 : 16);
    Words& sum = sums[i % kPanelVectors];
    sum = accumulated(sum, sum_of_products(partials[i / kPanelVectors][i % kPanelVectors], weight));
  }
}

/// A single row cannot share the widening of the weights, and would stall on each choice of partial sums. Its nibbles,
/// as two rows, allow the longest with any weights. The processor's own prefetching follows the panels, and brings more
/// from several at a time.
template <int Panels>
HWY_NOINLINE HWY_FLATTEN void multiply_one_row(const PanelProduct& product) {
  constexpr int64_t kPiece = 512;
  constexpr int64_t kStride = kPiece + kLine;
  const hn::CappedTag<uint8_t, kNormDepth> d;
  HWY_ALIGN uint8_t nibbles[2 * kStride];
  const auto* block = reinterpret_cast<const int32_t*>(product.panel);
  const int64_t panel_words = product.depth / 4 * kColumns;
  SumTile<Panels> panels;
  panels.load(product.starts, kColumns);
  for (int64_t first = 0; first < product.depth; first += kPiece) {
    const int64_t depth = HWY_MIN(kPiece, product.depth - first);
    for (int64_t k = 0; k < depth; k += kLanesOf<decltype(d)>) {
      const auto bytes = hn::LoadU(d, product.a + first + k);
      hn::Store(hn::And(bytes, hn::Set(d, 15)), d, nibbles + k);
      hn::Store(hn::ShiftRight<4>(bytes), d, nibbles + kStride + k);
    }
    for (int64_t k = 0; k < depth; k += kNormDepth, block += kNormWords * kColumns) {
      ORTOLAN_UNROLL
      for (int i = 0; i < Panels; ++i)
        add_nibbles(panels.sums[i], opaque(nibbles + k), kStride, block + i * panel_words);
    }
  }
  panels.store(product.sums, kColumns);
}

}  // namespace

void multiply_paired(const PanelProduct& product) { multiply_tiles<Paired>(product); }

void multiply_acc16(const PanelProduct& product, bool centred) {
  if (product.rows == 1)
    return (product.panels == 1 ? multiply_one_row<1> : multiply_one_row<kOneRowBytePanels>)(product);
  (centred ? multiply_slices<true> : multiply_slices<false>)(product);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {
namespace {

enum class Way : uint8_t { Plain, Centred, Paired, Widened };

/// Judges by a few blocks of a few tiles. Every way gives the same sums.
Way fastest_way(const PanelProduct& product) {
  constexpr int64_t kSamples = 4;
  const int64_t blocks = product.depth / kNormDepth;
  if (blocks == 0) return Way::Widened;
  const bool may_centre = product.centre != 0;
  if (!may_centre && (product.rows == 1 || product.limits[0].allows(2, product.norms[0]))) return Way::Plain;
  const bool pairs_fit = std::all_of(product.limits, product.limits + blocks,
                                     [](const NormLimits& limits) { return limits.allows(3, kLargestNorms); });
  int plain = 0;
  int centred = 0;
  for (int64_t sample = 0; sample < kSamples; ++sample) {
    const int64_t block = blocks * sample / kSamples;
    const int64_t place = product.rows / kNormRows * sample / kSamples * blocks + block;
    const RowNorms& norms = product.norms[place];
    const NormLimits& limits = product.limits[block];
    size_t length = 0;
    for (size_t longer = 0; longer < norms.by_length.size(); ++longer) length += limits.allows(longer, norms) ? 0 : 1;
    const bool centres = may_centre && limits.allows_centred(norms, product.centred_norms[place]);
    plain += kAcc16Cycles.by_length[length];
    centred += centres ? kAcc16Cycles.centred : kAcc16Cycles.by_length[length] + kAcc16Cycles.leaving_centre;
  }
  if (std::min(plain, centred) > kSamples * (pairs_fit ? kAcc16Cycles.paired : kAcc16Cycles.widened))
    return pairs_fit ? Way::Paired : Way::Widened;
  return centred < plain ? Way::Centred : Way::Plain;
}

void multiply_in_fastest_way(const PanelProduct& product) {
  const Way way = fastest_way(product);
  if (way == Way::Widened) return multiply_widened(product);
  if (way == Way::Paired) return multiply_paired(product);
  ORTOLAN_SIMD(multiply_acc16)(product, way == Way::Centred);
}

}  // namespace

void multiply_paired(const PanelProduct& product) { ORTOLAN_SIMD(multiply_paired)(product); }

bool gains_from_norms(const PanelProduct& product) {
  const Way way = fastest_way(product);
  return way == Way::Plain || way == Way::Centred;
}

void add_acc16_kernels(MatrixKernels& kernels) {
  kernels.push_back({"int8_acc16",
                     Int8Kernel{.multiply_panel = multiply_in_fastest_way,
                                .tile_rows = kNormRows,
                                .least_depth = kNormDepth - kDotDepth + 1,
                                .depth_unit = kNormDepth,
                                .needs_norms = true,
                                .one_row_panels = kOneRowBytePanels},
                     [] { return HWY_ARCH_X86 != 0; }});
}

}  // namespace ortolan::impl::compute
#endif
