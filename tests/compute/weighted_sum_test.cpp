#include "compute/reduce/weighted_sum.h"

#include <algorithm>

#include "support/each_target.h"
#include "support/guarded.h"

namespace ortolan::impl::compute {
namespace {

using testing::Guarded;

TEST(WeightedSums, AddInDoublePrecision) {
  testing::for_each_target([] {
    for (const int64_t length : {0, 1, 7, 8, 33}) {
      for (const int64_t count : {1, 4, 7}) {
        const int64_t stride = length + 1;
        const Guarded<float> rows(count * stride - 1, 1);
        const Guarded<float> weights(length, 2);
        const Guarded<double> sums(count);
        std::ranges::fill(sums.span(), 3);
        add_weighted_sums(rows.data(), stride, weights.span(), sums.span());
        for (int64_t row = 0; row < count; ++row) {
          double expected = 3;
          for (int64_t i = 0; i < length; ++i) expected += double{rows[row * stride + i]} * weights[i];
          ASSERT_NEAR(sums[row], expected, 1e-14) << count << " x " << length;
        }
      }
    }
  });
}

}  // namespace
}  // namespace ortolan::impl::compute
