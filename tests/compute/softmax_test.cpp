#include "compute/reduce/softmax.h"

#include <cmath>

#include "support/each_target.h"
#include "support/guarded.h"

namespace ortolan::impl::compute {
namespace {

void check(int64_t size, int64_t inner, SoftmaxForm form) {
  const testing::Guarded<float> x(size * inner, 1, -8, 8);
  const testing::Guarded<float> y(size * inner);
  softmax({ElementType::Float32, {size, inner}, x.data()}, 0, 1, form, {ElementType::Float32, {size, inner}, y.data()},
          single_thread());
  for (int64_t column = 0; column < inner; ++column) {
    double total = 0;
    for (int64_t i = column; i < size * inner; i += inner) total += std::exp(double{x[i]});
    for (int64_t i = column; i < size * inner; i += inner) {
      const double logarithm = form == SoftmaxForm::Logarithms ? y[i] : std::log(double{y[i]});
      ASSERT_NEAR(logarithm, x[i] - std::log(total), 3e-6) << size << " x " << inner;
    }
  }
}

TEST(Softmax, AnyLengthAlongAndAcrossTheAxis) {
  testing::for_each_target([] {
    for (const int64_t size : {1, 3, 16, 37, 131}) {
      for (const int64_t inner : {1, 2, 17, 67}) {
        check(size, inner, SoftmaxForm::Probabilities);
        check(size, inner, SoftmaxForm::Logarithms);
      }
    }
  });
}

}  // namespace
}  // namespace ortolan::impl::compute
