#include <algorithm>
#include <cmath>
#include <utility>

#include "base/check_cancelled.h"
#include "compute/vectorized.h"
#include "cpu/linear/shape_rules.h"
#include "memory/scratch.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

/// In place, by Gauss-Jordan elimination with partial pivoting. A singular matrix gives infinities and NaN.
void invert(double* matrix, int64_t size) {
  const auto row = [=](int64_t index) { return matrix + index * size; };
  const Scratch<int64_t> pivots(size);
  Progress progress;
  for (int64_t step = 0; step < size; ++step) {
    int64_t& pivot = pivots[step] = step;
    for (int64_t i = step + 1; i < size; ++i) {
      if (std::abs(row(i)[step]) > std::abs(row(pivot)[step])) pivot = i;
    }
    double* const top = row(step);
    if (pivot != step) std::swap_ranges(top, top + size, row(pivot));
    // The column that is cleared makes room for one of the inverse, which starts as that of the identity.
    const double divisor = std::exchange(top[step], 1);
    for (int64_t column = 0; column < size; ++column) top[column] /= divisor;
    for (int64_t done = 0; done < size; ++done) {
      // Going back and forth meets the rows that are still in the cache first.
      const int64_t i = step % 2 == 0 ? done : size - 1 - done;
      if (i == step) continue;
      progress.add(size);
      const double factor = std::exchange(row(i)[step], 0);
#pragma GCC unroll 4
      for (int64_t column = 0; column < size; ++column) row(i)[column] -= factor * top[column];
    }
  }
  // Swapping two rows of a matrix swaps those columns of its inverse.
  for_each_cancellably(size, size, [&](int64_t i) {
    for (int64_t step = size - 1; step >= 0; --step) std::swap(row(i)[step], row(i)[pivots[step]]);
  });
}

class Inverse final : public Kernel {
 public:
  Inverse() : Kernel({.computes_in_float32 = true}) {}

  void infer(Inference& op) const override {
    expect_square_matrices(op, "an inverse");
    op.set_output(0, op.input(0).type, op.input(0).dims);
  }

  void execute(Execution& op) const override {
    const Tensor& x = op.input(0);
    const int64_t size = x.dim(-1);
    parallel_for(op.threads(), x.size() / (size * size), size * size * (size + 16), [&](int64_t begin, int64_t end) {
      const Scratch<double> matrix(size * size);
      dispatch<kNativeFloats>(x.type(), [&]<class T>() {
        for (int64_t i = begin; i < end; ++i) {
          std::copy_n(x.data<T>() + i * matrix.size(), matrix.size(), matrix.data());
          compute::vectorized([size, elements = matrix.data()] { invert(elements, size); });
          std::ranges::transform(matrix, op.output().mutable_data<T>() + i * matrix.size(),
                                 [](double each) { return static_cast<T>(each); });
        }
      });
    });
  }
};

}  // namespace

void add_inverse_operators(Registry& registry) {
  registry.add(kMicrosoftDomain, "Inverse", since(1), {kFloats}, make<Inverse>);
}

}  // namespace ortolan::impl::cpu
