#include "compute/matrix/low_bit/panel.h"

#include <algorithm>

#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/matrix/low_bit/panel.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/low_bit/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using namespace low_bit;

/// The code at `position` along a panel's depth, for the columns from `column` on.
HWY_INLINE Floats code_at(const uint32_t* panel, int bits, int64_t position, int64_t column) {
  const auto bit = static_cast<uint64_t>(position * bits);
  const Words words = load_words(panel + (bit / 32 * kPanelColumns) + column);
  const Words shifted = hn::ShiftRightSame(words, static_cast<int>(bit % 32));
  return hn::ConvertTo(kFloats, hn::And(shifted, hn::Set(kWords, (1 << bits) - 1)));
}

/// The scales and zero points of one block, for a vector of columns.
struct BlockParameters {
  Floats scales;
  Floats zero_points;

  HWY_INLINE static BlockParameters of(const BlockPanel& panel, int64_t block, int64_t column) {
    return {load_at(panel.scales, (block * kPanelColumns) + column),
            hn::LoadU(kFloats, panel.zero_points + (block * panel.zero_point_stride) + column)};
  }

  HWY_INLINE Floats weights(Floats codes) const { return hn::Mul(hn::Sub(codes, zero_points), scales); }

  /// For code `index` of each word. It is masked where it lies, and a power of two makes up for the shift.
  template <int Bits>
  HWY_INLINE Floats weights(Words words, int index) const {
    const int bit = index * Bits;
    if (bit + Bits == 32) {
      const auto top = hn::ShiftRight<32 - Bits>(hn::BitCast(hn::ScalableTag<uint32_t>(), words));
      return weights(hn::ConvertTo(kFloats, hn::BitCast(kWords, top)));
    }
    const Floats codes = hn::ConvertTo(kFloats, hn::And(words, hn::Set(kWords, ((1 << Bits) - 1) << bit)));
    if (bit == 0) return weights(codes);
    return hn::Mul(hn::MulSub(codes, hn::Set(kFloats, 1 / static_cast<float>(1 << bit)), zero_points), scales);
  }
};

template <int Bits>
void dequantize_words(const BlockPanel& panel, int64_t first, int64_t count, float* to) {
  constexpr int kPerWord = 32 / Bits;
  const int64_t block_size = panel.weights->block_size;
  int64_t block = first / block_size;
  const uint32_t* line = panel.codes + (first / kPerWord * kPanelColumns);
  for (int64_t k = first; k < first + count; k += kPerWord, line += kPanelColumns, to += kPerWord * kPanelColumns) {
    __builtin_prefetch(line + kFetchDistance);
    if (k == (block + 1) * block_size) ++block;
    ORTOLAN_UNROLL
    for (int64_t column = 0; column < kPanelColumns; column += kTileLanes) {
      const auto parameters = BlockParameters::of(panel, block, column);
      const Words words = load_words(line + column);
      ORTOLAN_UNROLL
      for (int i = 0; i < kPerWord; ++i) {
        hn::StoreU(parameters.weights<Bits>(words, i), kFloats, to + (i * kPanelColumns) + column);
      }
    }
  }
}

HWY_INLINE Floats weights_at(const BlockPanel& panel, int64_t k, int64_t column) {
  const BlockWeights& weights = *panel.weights;
  const int64_t block = weights.block_of != nullptr ? weights.block_of[k] : k / weights.block_size;
  return BlockParameters::of(panel, block, column).weights(code_at(panel.codes, weights.bits, k, column));
}

void dequantize_row(const BlockPanel& panel, int64_t k, float* to) {
  for (int64_t column = 0; column < kPanelColumns; column += kTileLanes) {
    hn::StoreU(weights_at(panel, k, column), kFloats, to + column);
  }
}

/// As far as the depth has whole words.
template <int Bits, int Rows, int Vectors = Rows == 1 ? 4 : 2>
HWY_NOINLINE HWY_FLATTEN void multiply_words(const float* a, int64_t stride, std::span<const BlockPanel> panels,
                                             float* c) {
  constexpr int kPerWord = 32 / Bits;
  const int64_t depth = panels[0].weights->depth;
  const int64_t block_size = panels[0].weights->block_size;
  const int64_t whole = depth / kPerWord * kPerWord;
  const int64_t to_next =
      panels[0].weights->stored_codes().column_words() * std::max<int64_t>(Vectors * kTileLanes, kPairColumns);
  for (int64_t first = 0; first < std::ssize(panels) * kPanelVectors; first += Vectors) {
    // The last panel stands in for those that are missing.
    const auto panel = [&](int64_t v) -> const BlockPanel& {
      return panels[std::min<int64_t>((first + v) / kPanelVectors, std::ssize(panels) - 1)];
    };
    const auto column = [&](int64_t v) { return (first + v) % kPanelVectors * kTileLanes; };
    const uint32_t* codes[Vectors];
    ORTOLAN_UNROLL
    for (int v = 0; v < Vectors; ++v) codes[v] = panel(v).codes + column(v);
    Tile<Rows, Vectors> tile;
    tile.clear();
    for (int64_t k = 0, block = 0; k < whole; ++block) {
      BlockParameters parameters[Vectors];
      ORTOLAN_UNROLL
      for (int v = 0; v < Vectors; ++v) parameters[v] = BlockParameters::of(panel(v), block, column(v));
      for (const int64_t end = std::min(k + block_size, whole); k < end; k += kPerWord) {
        const auto line = [&](int64_t v) { return codes[v] + (k * (kPanelColumns / kPerWord)); };
        ORTOLAN_UNROLL
        for (int v = 0; v < Vectors; v += kPanelVectors) __builtin_prefetch(line(v) + to_next, 0, 2);
        ORTOLAN_UNROLL
        for (int i = 0; i < kPerWord; ++i) {
          tile.multiply_add([&](int64_t row) HWY_ATTR { return a[(row * stride) + k + i]; },
                            [&](int64_t v)
                                HWY_ATTR { return parameters[v].template weights<Bits>(load_words(line(v)), i); });
        }
      }
    }
    tile.store(c + (first * kTileLanes), kDequantizingColumns);
  }
}

template <int Bits>
void multiply_few(const float* a, int64_t stride, int64_t rows, std::span<const BlockPanel> panels, float* c) {
  with_constant<kFewDequantizingRows>(rows,
                                      [&]<int Rows>() HWY_ATTR { multiply_words<Bits, Rows>(a, stride, panels, c); });
}

}  // namespace

BlockPanel open_panel(const BlockWeights& weights, int64_t panel, float* buffer) {
  const int64_t count = weights.blocks() * kPanelColumns;
  const int64_t first = panel * panel_size(weights.blocks());
  const Panels scales{weights.scales.data + (first * element_size(weights.scales.type)), weights.scales.type};
  BlockPanel opened{&weights, weights.panel_codes(panel), scales, buffer, kPanelColumns};
  if (weights.zero_points.data != nullptr) {
    for (int64_t i = 0; i < count; i += kTileLanes) {
      hn::StoreU(load_at(weights.zero_points, first + i), kFloats, buffer + i);
    }
  } else if (weights.zero_codes != nullptr) {
    const uint32_t* codes = weights.zero_codes + (panel * weights.stored_zero_codes().column_words() * kPanelColumns);
    for (int64_t i = 0; i < count; i += kTileLanes) {
      hn::StoreU(code_at(codes, weights.bits, i / kPanelColumns, i % kPanelColumns), kFloats, buffer + i);
    }
  } else {
    std::fill_n(buffer, kPanelColumns, static_cast<float>(1 << (weights.bits - 1)));
    opened.zero_point_stride = 0;
  }
  return opened;
}

void dequantize_panel(const BlockPanel& panel, int64_t first, int64_t count, float* to) {
  const int bits = panel.weights->bits;
  const int64_t by_words = panel.weights->has_whole_words() && first % 16 == 0 ? count / 16 * 16 : 0;
  (bits == 4 ? dequantize_words<4> : bits == 2 ? dequantize_words<2> : dequantize_words<8>)(panel, first, by_words, to);
  for (int64_t k = by_words; k < count; ++k) dequantize_row(panel, first + k, to + (k * kPanelColumns));
}

void multiply_dequantizing(const float* a, int64_t stride, int64_t rows, std::span<const BlockPanel> panels, float* c) {
  const int bits = panels[0].weights->bits;
  const int64_t depth = panels[0].weights->depth;
  (bits == 4 ? multiply_few<4> : bits == 2 ? multiply_few<2> : multiply_few<8>)(a, stride, rows, panels, c);
  for (int64_t k = depth - (depth & (32 / bits - 1)); k < depth; ++k) {
    for (int64_t i = 0; i < std::ssize(panels) * kPanelColumns; i += kTileLanes) {
      const Floats weights = weights_at(panels[i / kPanelColumns], k, i % kPanelColumns);
      for (int64_t row = 0; row < rows; ++row) {
        float* const sum = c + (row * kDequantizingColumns) + i;
        hn::StoreU(hn::MulAdd(hn::Set(kFloats, a[(row * stride) + k]), weights, hn::LoadU(kFloats, sum)), kFloats, sum);
      }
    }
  }
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

BlockPanel open_panel(const BlockWeights& weights, int64_t panel, float* buffer) {
  return ORTOLAN_SIMD(open_panel)(weights, panel, buffer);
}

void dequantize_panel(const BlockPanel& panel, int64_t first, int64_t count, float* to) {
  ORTOLAN_SIMD(dequantize_panel)(panel, first, count, to);
}

void multiply_dequantizing(const float* a, int64_t stride, int64_t rows, std::span<const BlockPanel> panels, float* c) {
  ORTOLAN_SIMD(multiply_dequantizing)(a, stride, rows, panels, c);
}

}  // namespace ortolan::impl::compute
#endif
