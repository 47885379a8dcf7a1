#include "compute/reduce/reduce.h"

#include <algorithm>

#include "compute/copy/copy.h"
#include "compute/reduce/loops.h"
#include "memory/scratch.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::compute {
namespace {

// A longer fold is done in pieces, and then over the pieces: threads can share it, and rounding errors stay small.
constexpr int64_t kRowPiece = 8192;
constexpr int64_t kColumnPiece = 256;

template <Fold kFold, class T>
struct IntegerLoops {
  static void down_columns(const void* x, int64_t rows, int64_t columns, int64_t row_stride, void* results) {
    auto* const totals = static_cast<Accumulator<kFold, T>*>(results);
    std::fill_n(totals, columns, neutral<kFold, Accumulator<kFold, T>>());
    for (int64_t i = 0; i < rows; ++i) {
      const T* row = static_cast<const T*>(x) + (i * row_stride);
      for (int64_t j = 0; j < columns; ++j) totals[j] = fold_in<kFold, T>(totals[j], row[j]);
    }
  }

  static constexpr FoldLoops kLoops{fold_rows_plainly<kFold, T>, down_columns};
};

FoldLoops loops_for(Fold fold, ElementType type) {
  if (kNativeFloats.contains(type)) return vector_fold_loops(fold, type);
  FoldLoops loops{};
  dispatch<kIntegers>(type, [&]<class T>() {
    if constexpr (sizeof(T) >= 4) {
      loops = loops_of<IntegerLoops, T>(fold);
    } else {
      loops = fold == Fold::Min ? IntegerLoops<Fold::Min, T>::kLoops : IntegerLoops<Fold::Max, T>::kLoops;
    }
  });
  return loops;
}

/// Folds the middle axis of [outer, length, inner] in pieces, which leaves [outer, pieces, inner].
class Pass {
 public:
  /// Over axes `first` to `last`-1 of `x`.
  Pass(Fold fold, const Tensor& x, int first, int last)
      : loops_(loops_for(fold, x.type())),
        x_(x.data()),
        element_size_(element_size(x.type())),
        total_size_(element_size(accumulator_type(fold, x.type()))),
        outer_(element_count(x.shape().slice(0, first))),
        length_(element_count(x.shape().slice(first, last))),
        inner_(element_count(x.shape().slice(last))),
        piece_(inner_ == 1 ? kRowPiece : kColumnPiece),
        pieces_(std::max<int64_t>(ceil_div(length_, piece_), 1)) {}

  int64_t pieces() const { return pieces_; }

  void run(std::byte* totals, const Threads& threads) const {
    if (inner_ == 1 && pieces_ == 1) {
      return parallel_for(threads, outer_, length_ + 16, [&](int64_t begin, int64_t end) {
        loops_.along_rows(x_ + (begin * length_ * element_size_), end - begin, length_, totals + (begin * total_size_));
      });
    }
    const int64_t column_blocks = ceil_div(inner_, kBlockColumns);
    const int64_t width = std::min(round_up(ceil_div(inner_, column_blocks), 16), inner_);
    parallel_for(threads, outer_ * pieces_ * column_blocks, std::min(length_, piece_) * width,
                 [&](int64_t begin, int64_t end) {
                   for (int64_t task = begin; task < end; ++task) {
                     const int64_t column = task % column_blocks * width;
                     if (column < inner_)
                       run_piece(task / column_blocks, column, std::min(width, inner_ - column), totals);
                   }
                 });
  }

 private:
  // The totals of so many columns stay in the first-level cache.
  static constexpr int64_t kBlockColumns = 1024;

  void run_piece(int64_t piece, int64_t column, int64_t columns, std::byte* totals) const {
    const int64_t start = piece % pieces_ * piece_;
    const int64_t count = std::min(piece_, length_ - start);
    const std::byte* from = x_ + (((piece / pieces_ * length_ + start) * inner_ + column) * element_size_);
    std::byte* to = totals + ((piece * inner_ + column) * total_size_);
    if (inner_ == 1) return loops_.along_rows(from, 1, count, to);
    loops_.down_columns(from, count, columns, inner_, to);
  }

  FoldLoops loops_;
  const std::byte* x_;
  int64_t element_size_, total_size_;
  int64_t outer_, length_, inner_;
  int64_t piece_, pieces_;
};

/// The fold that merges the results of `fold`.
Fold merging(Fold fold) { return fold == Fold::AbsSum || fold == Fold::SquareSum ? Fold::Sum : fold; }

}  // namespace

ElementType accumulator_type(Fold fold, ElementType type) {
  if (is_extremum(fold)) return type;
  if (kFloats.contains(type)) return ElementType::Float64;
  return kSignedIntegers.contains(type) ? ElementType::Int64 : ElementType::UInt64;
}

void reduce(Fold fold, const Tensor& x, const Tensor& result, const Threads& threads) {
  if (result.size() == 0) return;
  if (x.size() == 0 && merging(fold) == Fold::Sum) return fill_zero(result, threads);

  // Each pass takes the innermost run of neighbouring axes that are left to fold.
  int last = x.rank();
  while (last > 0 && x.dim(last - 1) == result.dim(last - 1)) --last;
  int first = last;
  while (first > 0 && result.dim(first - 1) == 1) --first;
  const Pass pass(fold, x, first, last);

  Shape shape = x.shape();
  for (int axis = first; axis < last; ++axis) shape[axis] = axis == first ? pass.pieces() : 1;
  if (shape == result.shape()) return pass.run(result.mutable_data(), threads);

  const Scratch<std::byte> totals(checked_multiply(element_count(shape), element_size(result.type())));
  pass.run(totals.data(), threads);
  reduce(merging(fold), Tensor(result.type(), shape, totals.data()), result, threads);
}

}  // namespace ortolan::impl::compute
