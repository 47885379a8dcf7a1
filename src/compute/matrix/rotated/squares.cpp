#include "compute/matrix/rotated/squares.h"

#include <algorithm>
#include <cstring>

#include "compute/simd.h"
#include "memory/scratch.h"
#define HWY_TARGET_INCLUDE "compute/matrix/rotated/squares.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/float/output-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<int32_t> kWords;
constexpr int kLineVectors = kPanelColumns / kTileLanes;

/// Stands for the words beyond a short group.
constexpr int32_t kZeros[kSquareSide] = {};

/// The high and the low bytes of `count` words from each of two places. Which bytes share a word does not matter, since
/// rows and columns are treated alike.
HWY_INLINE void split(const void* first, const void* second, int64_t count, int32_t* high, int32_t* low) {
  const hn::ScalableTag<uint16_t> d;
  const auto low_byte = hn::Set(d, 0xff);
  for (int64_t i = 0; i < count; i += kTileLanes) {
    const auto a = hn::LoadU(d, static_cast<const uint16_t*>(first) + 2 * i);
    const auto b = hn::LoadU(d, static_cast<const uint16_t*>(second) + 2 * i);
    const auto highs =
        hn::Or(hn::ShiftRight<8>(hn::Add(a, hn::Set(d, 128))), hn::AndNot(low_byte, hn::Add(b, hn::Set(d, 128))));
    hn::Store(hn::BitCast(kWords, highs), kWords, high + i);
    hn::Store(hn::BitCast(kWords, hn::Or(hn::And(a, low_byte), hn::ShiftLeft<8>(b))), kWords, low + i);
  }
}

class SquareProduct {
 public:
  SquareProduct(const SquareUnit& unit, const RotatedProduct& product)
      : unit_(unit),
        product_(product),
        layout_(*product.layout),
        strip_(layout_.taps * layout_.groups * layout_.code_size),
        row_squares_(ceil_div(product.rows, kSquareSide) * strip_),
        column_squares_(strip_) {}

  void run() {
    const Interval rows{0, product_.rows};
    const Interval columns{0, product_.columns};
    for (int64_t row = 0; row < rows.end; row += kSquareSide) stage_rows(rows.from(row, kSquareSide));
    if (unit_.acquire != nullptr) unit_.acquire();
    for (int64_t column = 0; column < columns.end; column += kSquareSide) {
      // A last panel without a neighbour goes with itself.
      panels_[0] = product_.panels + column / kPanelColumns * layout_.panel_bytes();
      panels_[1] = panels_[0] + (columns.end - column > kPanelColumns ? layout_.panel_bytes() : 0);
      stage_columns();
      for (int64_t row = 0; row < rows.end; row += kSquareSide)
        multiply(rows.from(row, kSquareSide), columns.from(column, kSquareSide));
    }
    if (unit_.release != nullptr) unit_.release();
  }

 private:
  const std::byte* source(int64_t tap, int64_t row) const { return product_.sources[tap * product_.rows + row]; }
  int64_t words_in(int64_t group) const { return layout_.group_channels(group).size() * layout_.code_size / 4; }

  /// Where a group starts in a panel, with its line of scales.
  int64_t offset_of(int64_t tap, int64_t group) const {
    return tap * layout_.tap_bytes() + layout_.bytes_before(group * kGroupChannels);
  }

  /// Calls `fill(tap, group, its squares)` along a strip, and has them arranged.
  template <class Fill>
  void fill_strip(Square* squares, void (*arrange)(Square&), const Fill& fill) const {
    for (int64_t tap = 0; tap < layout_.taps; ++tap) {
      for (int64_t group = 0; group < layout_.groups; ++group, squares += layout_.code_size) {
        fill(tap, group, squares);
        if (arrange != nullptr) std::for_each_n(squares, layout_.code_size, arrange);
      }
    }
  }

  void put(const void* first, const void* second, int64_t count, Square* to, int64_t row, int64_t column) const {
    if (layout_.code_size == 2)
      return split(first, second, count, to[0].words[row] + column, to[1].words[row] + column);
    for (int64_t i = 0; i < count; i += kTileLanes)
      hn::Store(hn::LoadU(kWords, static_cast<const int32_t*>(first) + i), kWords, to->words[row] + column + i);
  }

  void stage_rows(Interval rows) const {
    const int64_t whole = kGroupChannels * layout_.code_size;
    const auto fill = [&](int64_t tap, int64_t group, Square* to) HWY_ATTR {
      const int64_t bytes = 4 * words_in(group);
      std::byte padded[2 * kGroupChannels];
      if (bytes < whole) std::memset(padded, 0, sizeof padded);
      for (int64_t i = 0; i < kSquareSide; ++i) {
        const std::byte* codes = source(tap, std::min(rows.begin + i, rows.end - 1)) + group * whole;
        if (bytes < whole) codes = static_cast<const std::byte*>(std::memcpy(padded, codes, bytes));
        put(codes, codes + kGroupChannels, kSquareSide, to, i, 0);
      }
    };
    fill_strip(&row_squares_[rows.begin / kSquareSide * strip_], unit_.arrange_rows, fill);
  }

  void stage_columns() const {
    fill_strip(column_squares_.data(), unit_.arrange_columns, [&](int64_t tap, int64_t group, Square* to) HWY_ATTR {
      const int64_t count = words_in(group);
      for (int64_t side = 0; side < 2; ++side) {
        const std::byte* const lines =
            panels_[side] + offset_of(tap, group) + (layout_.start_turns > 0 ? 2 : 1) * kLineBytes;
        const auto line = [=](int64_t i) {
          return i < count ? static_cast<const void*>(lines + i * kLineBytes) : kZeros;
        };
        for (int64_t i = 0; i < kSquareSide; ++i)
          put(line(i), line(i + kSquareSide), kPanelColumns, to, i, side * kPanelColumns);
      }
    });
  }

  template <class D>
  HWY_INLINE hn::Vec<D> load(D d, int64_t offset, int64_t column) const {
    const auto* const line = reinterpret_cast<const hn::TFromD<D>*>(panels_[column / kPanelColumns] + offset);
    return hn::Load(d, line + column % kPanelColumns);
  }

  HWY_INLINE auto row_float(int64_t tap, int64_t row, int64_t offset) const {
    return hn::Set(kFloats, *reinterpret_cast<const float*>(source(tap, row) + offset));
  }

  HWY_INLINE void add_means(int64_t tap, Interval rows, float* totals) const {
    for (int64_t column = 0; column < kSquareSide; column += kTileLanes) {
      const auto weight_sums = load(kFloats, tap * layout_.tap_bytes(), column);
      float* total = totals + column;
      for (int64_t row = rows.begin; row < rows.end; ++row, total += kSquareSide) {
        const auto mean = row_float(tap, row, layout_.mean_offset());
        hn::Store(hn::MulAdd(weight_sums, mean, hn::Load(kFloats, total)), kFloats, total);
      }
    }
  }

  HWY_INLINE void add_group(int64_t tap, int64_t group, Interval rows, const Square* sums, float* totals) const {
    const int64_t offset = offset_of(tap, group);
    const int64_t scale_offset = layout_.code_bytes() + 4 * group;
    const int parts = unit_.parts;
    for (int64_t column = 0; column < kSquareSide; column += kTileLanes) {
      const auto scales = load(kFloats, offset, column);
      const auto start = layout_.start_turns > 0 ? load(kWords, offset + kLineBytes, column) : hn::Zero(kWords);
      float* total = totals + column;
      for (int64_t i = 0; i < rows.size(); ++i, total += kSquareSide) {
        auto sum = hn::Load(kWords, sums[0].words[i] + column);
        for (int part = 1; part < parts; ++part)
          sum = hn::Add(hn::ShiftLeft<8>(sum), hn::Load(kWords, sums[part].words[i] + column));
        const auto scaled = hn::Mul(hn::ConvertTo(kFloats, hn::Add(sum, start)), scales);
        hn::Store(hn::MulAdd(scaled, row_float(tap, rows.begin + i, scale_offset), hn::Load(kFloats, total)), kFloats,
                  total);
      }
    }
  }

  void multiply(Interval rows, Interval columns) const {
    HWY_ALIGN float totals[kSquareSide * kSquareSide] = {};
    Square sums[3];
    const Square* a = &row_squares_[rows.begin / kSquareSide * strip_];
    const Square* b = column_squares_.data();
    for (int64_t tap = 0; tap < layout_.taps; ++tap) {
      add_means(tap, rows, totals);
      for (int64_t group = 0; group < layout_.groups; ++group, a += layout_.code_size, b += layout_.code_size) {
        unit_.multiply(a, b, rows.size(), sums);
        add_group(tap, group, rows, sums, totals);
      }
    }
    for (int64_t i = 0; i < rows.size(); ++i) {
      for (int64_t column = 0; column < columns.size(); column += kPanelColumns) {
        compute_tile<1, kLineVectors>(product_.output, rows.begin + i, columns.begin + column, columns.size() - column,
                                      [&](auto& tile) HWY_ATTR { tile.load(totals + i * kSquareSide + column, 0); });
      }
    }
  }

  const SquareUnit& unit_;
  const RotatedProduct& product_;
  const RotatedLayout& layout_;
  /// The squares along the depth.
  int64_t strip_;
  Scratch<Square> row_squares_;
  Scratch<Square> column_squares_;
  /// Those of the present columns.
  const std::byte* panels_[2] = {};
};

}  // namespace

void multiply_in_squares(const SquareUnit& unit, const RotatedProduct& product) { SquareProduct(unit, product).run(); }

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void multiply_in_squares(const SquareUnit& unit, const RotatedProduct& product) {
  ORTOLAN_SIMD(multiply_in_squares)(unit, product);
}

}  // namespace ortolan::impl::compute
#endif
