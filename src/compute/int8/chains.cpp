#include "compute/int8/chains.h"

#include <algorithm>

#include "compute/int8/method.h"
#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/int8/chains.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/int8/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using namespace dot;

constexpr int64_t kLine = 64;
constexpr int64_t kSlabStretches = (16 << 10) / (kStretch * kColumns);

/// The products of a stretch of a panel with a row that holds only the centre.
struct CentreRow {
  /// Where centred chains of the whole stretch start.
  Halves negated_chains[kPanelVectors];
  Words sums[kPanelVectors];
};

/// A part of a panel's depth, which stays in the first-level cache while the rows pass.
struct Slab {
  int64_t first;
  int64_t stretches;
  /// What is fetched meanwhile, and how far that moves in each stretch.
  const int8_t* ahead;
  int64_t ahead_step;

  const int32_t* words(const PanelProduct& product) const {
    return reinterpret_cast<const int32_t*>(product.panel + first * kStretch * kColumns);
  }
};

/// What centred chains leave out of a slab's sums.
struct Centring {
  CentreRow stretches[kSlabStretches];
  Words sums[kPanelVectors];

  HWY_INLINE void fill(const PanelProduct& product, const Slab& slab) {
    const Halves centre = hn::Set(HalfTag(), product.centre);
    const Words ones = hn::Set(WordTag(), 0x01010101);
    ORTOLAN_UNROLL
    for (int64_t v = 0; v < kPanelVectors; ++v) {
      const int32_t* words = slab.words(product) + v * kLanes;
      Words total = hn::Zero(WordTag());
      for (int64_t stretch = 0; stretch < slab.stretches; ++stretch) {
        Halves weights = hn::Zero(HalfTag());
        ORTOLAN_UNROLL
        for (int64_t i = 0; i < kStretchWords; ++i, words += kColumns) {
          weights = with_pairs(weights, ones, hn::Load(WordTag(), words));
        }
        stretches[stretch].negated_chains[v] = hn::Neg(hn::Mul(weights, centre));
        stretches[stretch].sums[v] = sum_of_products(weights, centre);
        total = hn::Add(total, stretches[stretch].sums[v]);
      }
      sums[v] = total;
    }
  }
};

/// Adds a stretch to the tile, in chains of `Length` words, which begin at `starts` if that is given.
template <int Length, int Rows>
HWY_INLINE void add_chains(SumTile<Rows>& tile, const uint8_t* a, int64_t stride, const int32_t* panel,
                           const Halves* starts = nullptr) {
  constexpr int64_t kChains = kStretchWords / Length;
#pragma GCC unroll 2
  for (int64_t first = 0; first < kChains; ++first) {
    Halves chains[Rows][kPanelVectors];
    ORTOLAN_UNROLL
    for (int64_t link = 0; link < Length; ++link) {
      const int64_t word = first + link * kChains;
      SumTile<Rows>::for_each_product(
          a + 4 * word, stride, panel + word * kColumns, [&](int row, int v, Words left, Words right) HWY_ATTR {
            chains[row][v] = link > 0            ? with_pairs(chains[row][v], left, right)
                             : starts != nullptr ? hn::Add(sums_of_pairs(left, right), starts[v])
                                                 : sums_of_pairs(left, right);
          });
    }
    tile.for_each([&](Words& sum, int64_t row, int64_t v)
                      HWY_ATTR { sum = accumulated(sum, sum_of_products(chains[row][v], hn::Set(HalfTag(), 1))); });
  }
}

/// A single row cannot share the widening of the weights. But its nibbles, as two rows, allow chains of any weights.
HWY_INLINE void add_nibbles(SumTile<1>& tile, const uint8_t* a, const int32_t* panel) {
  const hn::CappedTag<uint8_t, kStretch> d;
  HWY_ALIGN uint8_t nibbles[2 * kStretch];
  for (int64_t k = 0; k < kStretch; k += kLanesOf<decltype(d)>) {
    hn::Store(hn::And(hn::LoadU(d, a + k), hn::Set(d, 15)), d, nibbles + k);
    hn::Store(hn::ShiftRight<4>(hn::LoadU(d, a + k)), d, nibbles + kStretch + k);
  }
  SumTile<2> parts;
  parts.for_each([&](Words& sum, int64_t row, int64_t v)
                     HWY_ATTR { sum = row == 0 ? tile.sums[0][v] : hn::Zero(WordTag()); });
  add_chains<kStretchWords>(parts, nibbles, kStretch, panel);
  tile.for_each([&](Words& sum, int64_t, int64_t v)
                    HWY_ATTR { sum = hn::Add(parts.sums[0][v], hn::ShiftLeft<4>(parts.sums[1][v])); });
}

template <int Rows>
HWY_INLINE void add_stretch(SumTile<Rows>& tile, const uint8_t* a, int64_t stride, const int32_t* panel,
                            const ChainNorms& norms, const ChainLimits& limits) {
  if (HWY_LIKELY(limits.allows(0, norms))) {
    add_chains<8>(tile, a, stride, panel);
  } else if (HWY_LIKELY(limits.allows(1, norms))) {
    add_chains<4>(tile, a, stride, panel);
  } else if (limits.allows(2, norms)) {
    add_chains<2>(tile, a, stride, panel);
  } else if (limits.allows(3, norms)) {
    add_chains<1>(tile, a, stride, panel);
  } else if constexpr (Rows == 1) {
    add_nibbles(tile, a, panel);
  } else {
    for (int64_t word = 0; word < kStretchWords; ++word) {
      tile.template add_word<Widened>(a + 4 * word, stride, panel + word * kColumns);
    }
  }
}

/// The rows from `row` to `end`, which are whole tiles. Only centred ones have a `centring`.
template <int Rows, bool Centred = false>
HWY_INLINE void multiply_tiles(const PanelProduct& product, int64_t row, int64_t end, Slab& slab,
                               const Centring* centring = nullptr) {
  const int64_t stride = product.a_row_stride;
  const int64_t stretches = product.depth / kStretch;
  const ChainLimits* const first_limits = product.limits + slab.first;
  const ChainLimits* const end_limits = first_limits + slab.stretches;
  const ChainNorms* first_norms = product.norms + row / kChainRows * stretches + slab.first;
  for (; row < end; row += Rows, first_norms += stretches) {
    const uint8_t* a = product.a + row * stride + slab.first * kStretch;
    const int32_t* panel = slab.words(product);
    int32_t* const sums = product.sums + row * product.sums_row_stride;
    SumTile<Rows> tile;
    if (slab.first == 0) {
      tile.start(product, row);
    } else {
      tile.load(sums, product.sums_row_stride);
    }
    const ChainNorms* norms = first_norms;
    for (const ChainLimits* limits = first_limits; limits < end_limits;
         ++limits, ++norms, a += kStretch, panel += kStretchWords * kColumns, slab.ahead += slab.ahead_step) {
      __builtin_prefetch(slab.ahead, 0, 2);
      for (int64_t i = kLine; i < slab.ahead_step; i += kLine) __builtin_prefetch(slab.ahead + i, 0, 2);
      if constexpr (Centred) {
        const CentreRow& centre = centring->stretches[limits - first_limits];
        if (HWY_LIKELY(limits->allows_centred(*norms, product.centred_norms[norms - product.norms]))) {
          add_chains<kStretchWords>(tile, a, stride, panel, centre.negated_chains);
          continue;
        }
        tile.for_each([&](Words& sum, int64_t, int64_t v) HWY_ATTR { sum = hn::Sub(sum, centre.sums[v]); });
      }
      add_stretch(tile, a, stride, panel, *norms, *limits);
    }
    if constexpr (Centred) {
      tile.for_each([&](Words& sum, int64_t, int64_t v) HWY_ATTR { sum = hn::Add(sum, centring->sums[v]); });
    }
    tile.store(sums, product.sums_row_stride);
  }
}

template <bool Centred>
HWY_NOINLINE HWY_FLATTEN void multiply_slabs(const PanelProduct& given) {
  const PanelProduct product = given;
  const int64_t stretches = product.depth / kStretch;
  const int64_t ahead_step = ceil_div(kStretch * kColumns, ceil_div(product.rows, kChainRows));
  const int64_t whole = product.rows / kChainRows * kChainRows;
  for (int64_t first = 0; first < stretches; first += kSlabStretches) {
    const int64_t count = HWY_MIN(kSlabStretches, stretches - first);
    Slab slab{first, count, product.panel + (first + count) * kStretch * kColumns, ahead_step};
    for (int64_t i = 0; i < count; i += kLine / int64_t{sizeof(ChainLimits)}) {
      __builtin_prefetch(product.limits + first + 2 * count + i);
    }
    if constexpr (Centred) {
      Centring centring;
      centring.fill(product, slab);
      multiply_tiles<kChainRows, true>(product, 0, whole, slab, &centring);
    } else {
      multiply_tiles<kChainRows>(product, 0, whole, slab);
    }
    if (product.rows - whole == 2) multiply_tiles<2>(product, whole, whole + 2, slab);
    if (product.rows - whole == 1) multiply_tiles<1>(product, whole, whole + 1, slab);
  }
}

/// It reads each weight once, in order, which the processor follows by itself. A panel takes a fraction of a
/// microsecond, so all that prepares for many rows is left out.
HWY_NOINLINE HWY_FLATTEN void multiply_one_row(const PanelProduct& product) {
  const uint8_t* a = product.a;
  const auto* panel = reinterpret_cast<const int32_t*>(product.panel);
  const ChainNorms* norms = product.norms;
  const ChainLimits* limits = product.limits;
  SumTile<1> tile;
  tile.load(product.starts, 0);
  for (const uint8_t* const end = a + product.depth; a < end; a += kStretch, panel += kStretchWords * kColumns) {
    add_stretch(tile, a, 0, panel, *norms++, *limits++);
  }
  tile.store(product.sums, 0);
}

}  // namespace

void multiply_in_chains(const PanelProduct& product, bool centred) {
  if (product.rows == 1) return multiply_one_row(product);
  (centred ? multiply_slabs<true> : multiply_slabs<false>)(product);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {
namespace {

enum class Way : uint8_t { Chains, CentredChains, Widened };

/// Judges by a few stretches of a few tiles. Every way gives the same sums.
Way fastest_way(const PanelProduct& product) {
  // The cycles that 16 vectors of products take on Zen 3. The first five are in chains of each length, and in none.
  constexpr std::array kCycles{13, 14, 16, 20, 34};
  constexpr int kCyclesCentred = 15;
  constexpr int kCyclesToLeaveCentre = 3;
  constexpr int kCyclesWidened = 25;
  constexpr int64_t kSamples = 4;
  const int64_t stretches = product.depth / kStretch;
  if (stretches == 0) return Way::Widened;
  if (product.centre == 0) return Way::Chains;
  std::array<int, 3> by_way{};
  for (int64_t sample = 0; sample < kSamples; ++sample) {
    const int64_t stretch = stretches * sample / kSamples;
    const int64_t place = product.rows / kChainRows * sample / kSamples * stretches + stretch;
    const ChainNorms& norms = product.norms[place];
    const ChainLimits& limits = product.limits[stretch];
    size_t length = 0;
    for (size_t longer = 0; longer < norms.by_length.size(); ++longer) length += limits.allows(longer, norms) ? 0 : 1;
    const bool centres = limits.allows_centred(norms, product.centred_norms[place]);
    by_way[0] += kCycles[length];
    by_way[1] += centres ? kCyclesCentred : kCycles[length] + kCyclesToLeaveCentre;
    by_way[2] += kCyclesWidened;
  }
  return static_cast<Way>(std::ranges::min_element(by_way) - by_way.begin());
}

void multiply_in_fastest_way(const PanelProduct& product) {
  const Way way = fastest_way(product);
  if (way == Way::Widened) return kWidenedMethod.multiply(product);
  ORTOLAN_SIMD(multiply_in_chains)(product, way == Way::CentredChains);
}

}  // namespace

extern const DotMethod kChainsMethod{
    .name = "chains",
    .is_available = [] { return HWY_ARCH_X86 != 0; },
    .multiply = multiply_in_fastest_way,
    .least_depth = kStretch - kDotDepth + 1,
    .depth_unit = kStretch,
    .row_unit = kChainRows,
    .needs_norms = true,
};

}  // namespace ortolan::impl::compute
#endif
