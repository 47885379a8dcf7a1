#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "compute/reduce/reduce.h"
#include "compute/vectorized.h"

namespace ortolan::impl::compute {

/// The loops of one fold and one element type, over a matrix whose columns are adjacent.
struct FoldLoops {
  /// One result for each row.
  void (*along_rows)(const void* x, int64_t rows, int64_t columns, void* results);
  /// One result for each column.
  void (*down_columns)(const void* x, int64_t rows, int64_t columns, int64_t row_stride, void* results);
};

/// For float32 and float64.
FoldLoops vector_fold_loops(Fold fold, ElementType type);

constexpr bool is_extremum(Fold fold) { return fold == Fold::Min || fold == Fold::Max; }

template <Fold kFold, class T>
using Accumulator =
    std::conditional_t<is_extremum(kFold), T, std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>>;

/// The value that changes nothing it is folded with.
template <Fold kFold, class T>
constexpr T neutral() {
  using Limits = std::numeric_limits<T>;
  if constexpr (kFold == Fold::Min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  if constexpr (kFold == Fold::Max) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  return kFold == Fold::Product ? T{1} : static_cast<T>(-T{0});
}

template <Fold kFold, class T>
Accumulator<kFold, T> fold_in(Accumulator<kFold, T> total, T element) {
  const auto x = static_cast<Accumulator<kFold, T>>(element);
  if constexpr (kFold == Fold::Min) return std::isnan(x) ? x : std::min(total, x);
  if constexpr (kFold == Fold::Max) return std::isnan(x) ? x : std::max(total, x);
  if constexpr (kFold == Fold::Product) return total * x;
  if constexpr (kFold == Fold::SquareSum) return total + (x * x);
  if constexpr (kFold == Fold::AbsSum && std::is_floating_point_v<T>) return total + std::abs(x);
  if constexpr (kFold == Fold::AbsSum && std::is_signed_v<T>) return element < 0 ? total - x : total + x;
  return total + x;
}

/// `FoldLoops::along_rows`, an element at a time.
template <Fold kFold, class T>
void fold_rows_plainly(const void* x, int64_t rows, int64_t columns, void* results) {
  with_short_length(columns, [=](auto length) {
    const T* row = static_cast<const T*>(x);
    for (int64_t i = 0; i < rows; ++i, row += length) {
      auto total = neutral<kFold, Accumulator<kFold, T>>();
      const int64_t count = length;
#pragma GCC unroll 4
      for (int64_t j = 0; j < count; ++j) total = fold_in<kFold, T>(total, row[j]);
      static_cast<Accumulator<kFold, T>*>(results)[i] = total;
    }
  });
}

/// `Loops<fold, T>::kLoops`.
template <template <Fold, class> class Loops, class T>
FoldLoops loops_of(Fold fold) {
  switch (fold) {
    case Fold::Sum: return Loops<Fold::Sum, T>::kLoops;
    case Fold::AbsSum: return Loops<Fold::AbsSum, T>::kLoops;
    case Fold::SquareSum: return Loops<Fold::SquareSum, T>::kLoops;
    case Fold::Product: return Loops<Fold::Product, T>::kLoops;
    case Fold::Min: return Loops<Fold::Min, T>::kLoops;
    default: return Loops<Fold::Max, T>::kLoops;
  }
}

}  // namespace ortolan::impl::compute
