#include "compute/reduce/normalize.h"

#include <cmath>

#include "support/each_target.h"
#include "support/guarded.h"

namespace ortolan::impl::compute {
namespace {

using testing::Guarded;

template <class T>
void check_row(int64_t size, int64_t run, bool rms, bool adds) {
  const Guarded<T> x(size, 1, 999, 1001);
  const Guarded<T> residual(size, 2);
  const Guarded<T> scale(size / run, 3);
  const Guarded<T> bias(size / run, 4);
  const Guarded<T> y(size);
  const Guarded<T> sum(size);
  const NormalizedRow<T> row{
      size,     x.data(),  adds ? residual.data() : nullptr, scale.data(), rms ? nullptr : bias.data(), run,
      y.data(), sum.data()};
  const Moments<T> moments = normalize(row, {.epsilon = 0.25F, .rms = rms});

  const auto element = [&](int64_t i) -> double { return adds ? x[i] + residual[i] : x[i]; };
  double mean = 0;
  double variance = 0.25;
  for (int64_t i = 0; i < size && !rms; ++i) mean += element(i) / static_cast<double>(size);
  for (int64_t i = 0; i < size; ++i) variance += std::pow(element(i) - mean, 2) / static_cast<double>(size);
  EXPECT_NEAR(moments.mean, mean, 1e-4);
  for (int64_t i = 0; i < size; ++i) {
    ASSERT_NEAR(y[i], ((element(i) - mean) / std::sqrt(variance) * scale[i / run]) + (rms ? 0 : bias[i / run]), 2e-6);
    ASSERT_TRUE(!adds || sum[i] == element(i));
  }
}

TEST(Normalize, RowsOfAnyLength) {
  testing::for_each_target([] {
    for (const int64_t size : {1, 2, 3, 7, 8, 15, 33, 69, 4101}) {
      for (const int variant : {0, 1, 2, 3}) check_row<float>(size, 1, variant % 2 == 1, variant >= 2);
      check_row<float>(3 * size, size, false, false);
      check_row<double>(size, 1, false, true);
    }
  });
}

}  // namespace
}  // namespace ortolan::impl::compute
