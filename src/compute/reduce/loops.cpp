#include "compute/reduce/loops.h"

#include <algorithm>
#include <array>

#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/reduce/loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

template <Fold kFold, class T>
struct VectorLoops {
  using Total = Accumulator<kFold, T>;
  using D = hn::ScalableTag<Total>;
  using ElementD = hn::Rebind<T, D>;
  using V = hn::Vec<D>;
  static constexpr int64_t kLanes = kLanesOf<D>;
  static constexpr Total kNeutral = neutral<kFold, Total>();

  static HWY_INLINE V widen(hn::Vec<ElementD> x) {
    if constexpr (std::is_same_v<T, Total>) {
      return x;
    } else {
      return hn::PromoteTo(D(), x);
    }
  }

  static HWY_INLINE V load(const T* from) { return widen(hn::LoadU(ElementD(), from)); }

  static HWY_INLINE V combine(V a, V b) {
    if constexpr (kFold == Fold::Min) return minimum(a, b);
    if constexpr (kFold == Fold::Max) return maximum(a, b);
    return kFold == Fold::Product ? hn::Mul(a, b) : hn::Add(a, b);
  }

  static HWY_INLINE V term(V x) {
    if constexpr (kFold == Fold::AbsSum) return hn::Abs(x);
    return kFold == Fold::SquareSum ? hn::Mul(x, x) : x;
  }

  /// Rounds as `fold_in` does, so a column's bits are the same in a vector and beyond the last one.
  static HWY_INLINE V take(V total, V x) { return combine(total, term(x)); }

  static HWY_INLINE Total across_lanes(V v) {
    if constexpr (is_extremum(kFold)) {
      if (!hn::AllFalse(D(), hn::IsNaN(v))) return std::numeric_limits<Total>::quiet_NaN();
      return kFold == Fold::Min ? min_of_lanes(v) : max_of_lanes(v);
    } else if constexpr (kFold == Fold::Product) {
      HWY_ALIGN Total lanes[kLanes];
      hn::Store(v, D(), lanes);
      for (int64_t i = 1; i < kLanes; ++i) lanes[0] *= lanes[i];
      return lanes[0];
    } else {
      return sum_of_lanes(v);
    }
  }

  /// For at least a vector of elements.
  static HWY_INLINE V fold_row(const T* x, int64_t count) {
    V a = splat<V>(kNeutral);
    V b = a;
    V c = a;
    V d = a;
    int64_t i = 0;
    for (; i + (4 * kLanes) <= count; i += 4 * kLanes) {
      a = take(a, load(x + i));
      b = take(b, load(x + i + kLanes));
      c = take(c, load(x + i + (2 * kLanes)));
      d = take(d, load(x + i + (3 * kLanes)));
    }
    for (; i + kLanes <= count; i += kLanes) a = take(a, load(x + i));
    if (i < count) {
      const auto is_repeat = hn::FirstN(D(), static_cast<size_t>(kLanes - (count - i)));
      b = take(b, hn::IfThenElse(is_repeat, splat<V>(kNeutral), load(x + count - kLanes)));
    }
    return combine(combine(a, b), combine(c, d));
  }

  /// Folding across the lanes would take most of a short row's time, so as many rows as there are lanes share that.
  /// A row takes `Vectors` vectors, the last of them perhaps in part.
  template <int Vectors>
  static void along_short_rows(const T* x, int64_t rows, int64_t columns, Total* results) {
    const auto is_repeat = hn::FirstN(D(), static_cast<size_t>(Vectors * kLanes - columns));
    for (int64_t first = 0; first < rows; first += kLanes) {
      const int64_t count = std::min(kLanes, rows - first);
      V totals[kLanes];
      const T* row = x + first * columns;
      ORTOLAN_UNROLL
      for (int64_t i = 0; i < kLanes; ++i, row += i < count ? columns : 0) {
        totals[i] = term(hn::IfThenElse(is_repeat, splat<V>(kNeutral), load(row + columns - kLanes)));
        ORTOLAN_UNROLL
        for (int64_t v = 0; v + 1 < Vectors; ++v) totals[i] = take(totals[i], load(row + v * kLanes));
      }
#pragma GCC unroll 4
      for (int64_t left = kLanes / 2; left > 0; left /= 2) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < left; ++i) {
          const V low = totals[2 * i];
          const V high = totals[2 * i + 1];
          totals[i] = combine(hn::ConcatEven(D(), high, low), hn::ConcatOdd(D(), high, low));
        }
      }
      store_first(totals[0], D(), results + first, count);
    }
  }

  /// The vector that ends with such a row starts in those before it, so the first few are copied behind some room.
  static void along_narrow_rows(const T* x, int64_t rows, int64_t columns, Total* results) {
    const int64_t first = std::min(rows, ceil_div(kLanes, columns));
    T padded[3 * kLanes] = {};
    std::copy_n(x, first * columns, padded + kLanes);
    along_short_rows<1>(padded + kLanes, first, columns, results);
    along_short_rows<1>(x + first * columns, rows - first, columns, results + first);
  }

  static void along_rows(const void* x, int64_t rows, int64_t columns, void* results) {
    // A plain extremum branches on its elements, except in the shortest rows, whose loops are unrolled.
    if (columns < (is_extremum(kFold) ? 5 : std::max<int64_t>(kLanes, 8)))
      return fold_rows_plainly<kFold, T>(x, rows, columns, results);
    if (columns < kLanes)
      return along_narrow_rows(static_cast<const T*>(x), rows, columns, static_cast<Total*>(results));
    if (columns <= 4 * kLanes) {
      constexpr std::array kByVectors{along_short_rows<1>, along_short_rows<2>, along_short_rows<3>,
                                      along_short_rows<4>};
      return kByVectors[(columns - 1) / kLanes](static_cast<const T*>(x), rows, columns, static_cast<Total*>(results));
    }
    for (int64_t i = 0; i < rows; ++i) {
      static_cast<Total*>(results)[i] = across_lanes(fold_row(static_cast<const T*>(x) + (i * columns), columns));
    }
  }

  static void down_columns(const void* x, int64_t rows, int64_t columns, int64_t row_stride, void* results) {
    // Several rows at a time save loads and stores of the totals; more would evict each other at some strides.
    constexpr int64_t kRowsAtOnce = 4;
    const T* const matrix = static_cast<const T*>(x);
    auto* const totals = static_cast<Total*>(results);
    const int64_t vector_columns = columns - (columns % kLanes);
    std::fill_n(totals, columns, kNeutral);
    int64_t i = 0;
    // The order of an extremum changes no bit, so several narrow rows can count as one.
    if (is_extremum(kFold) && columns < kLanes && row_stride == columns && rows >= 4 * kLanes) {
      Total wide[kLanes * kLanes];
      down_columns(x, rows / kLanes, columns * kLanes, columns * kLanes, wide);
      down_columns(wide, kLanes, columns, columns, totals);
      i = rows - rows % kLanes;
    }
    for (; i + kRowsAtOnce <= rows; i += kRowsAtOnce) {
      take_rows<kRowsAtOnce>(matrix + (i * row_stride), row_stride, vector_columns, columns, totals);
    }
    for (; i < rows; ++i) take_rows<1>(matrix + (i * row_stride), row_stride, vector_columns, columns, totals);
  }

  template <int64_t kRows>
  static HWY_INLINE void take_rows(const T* x, int64_t row_stride, int64_t vector_columns, int64_t columns,
                                   Total* totals) {
    for (int64_t j = 0; j < vector_columns; j += kLanes) {
      V total = hn::LoadU(D(), totals + j);
      HWY_UNROLL(4)
      for (int64_t i = 0; i < kRows; ++i) total = take(total, load(x + (i * row_stride) + j));
      hn::StoreU(total, D(), totals + j);
    }
    for (int64_t j = vector_columns; j < columns; ++j) {
      Total total = totals[j];
      for (int64_t i = 0; i < kRows; ++i) total = fold_in<kFold, T>(total, x[(i * row_stride) + j]);
      totals[j] = total;
    }
  }

  static constexpr FoldLoops kLoops{along_rows, down_columns};
};

}  // namespace

FoldLoops float_fold_loops(Fold fold, ElementType type) {
  return type == ElementType::Float32 ? loops_of<VectorLoops, float>(fold) : loops_of<VectorLoops, double>(fold);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

FoldLoops vector_fold_loops(Fold fold, ElementType type) { return ORTOLAN_SIMD(float_fold_loops)(fold, type); }

}  // namespace ortolan::impl::compute
#endif
