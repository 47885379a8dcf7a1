#include <algorithm>
#include <cmath>

#include "base/check_cancelled.h"
#include "cpu/linear/shape_rules.h"
#include "memory/scratch.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

/// By Gaussian elimination with partial pivoting, which destroys the matrix.
double determinant(double* matrix, int64_t size) {
  // The exponent is kept apart, so that only the result can overflow.
  double fraction = 1;
  int exponent = 0;
  Progress progress;
  for (int64_t step = 0; step < size; ++step) {
    progress.add((size - step) * (size - step));
    double* const top = matrix + step * size;
    double* const end = matrix + size * size;
    double* pivot = top;
    for (double* row = top + size; row < end; row += size) {
      if (std::abs(row[step]) > std::abs(pivot[step]) || std::isnan(row[step])) pivot = row;
    }
    if (pivot != top) std::swap_ranges(top + step, top + size, pivot + step);
    int scale = 0;
    fraction = std::frexp(fraction * (pivot != top ? -top[step] : top[step]), &scale);
    exponent += scale;
    for (double* row = top + size; top[step] != 0 && row < end; row += size) {
      const double factor = row[step] / top[step];
      for (int64_t column = step + 1; column < size; ++column) row[column] -= factor * top[column];
    }
  }
  return std::ldexp(fraction, exponent);
}

class Det final : public Kernel {
 public:
  Det() : Kernel({.computes_in_float32 = true}) {}

  void infer(Inference& op) const override {
    expect_square_matrices(op, "a determinant");
    op.set_output(0, op.input(0).type, leading(op.input(0).dims));
  }

  void execute(Execution& op) const override {
    const Tensor& x = op.input(0);
    const int64_t size = x.dim(-1);
    parallel_for(op.threads(), op.output().size(), size * size * (size + 16), [&](int64_t begin, int64_t end) {
      const Scratch<double> matrix(size * size);
      dispatch<kNativeFloats>(x.type(), [&]<class T>() {
        for (int64_t i = begin; i < end; ++i) {
          std::copy_n(x.data<T>() + i * matrix.size(), matrix.size(), matrix.data());
          op.output().mutable_data<T>()[i] = static_cast<T>(determinant(matrix.data(), size));
        }
      });
    });
  }
};

}  // namespace

void add_det_operators(Registry& registry) { registry.add("Det", since(11), {kFloats}, make<Det>); }

}  // namespace ortolan::impl::cpu
