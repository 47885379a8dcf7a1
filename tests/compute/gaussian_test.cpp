#include "compute/gaussian.h"

#include <vector>

#include "support/each_target.h"
#include "support/guarded.h"

namespace ortolan::impl::compute {
namespace {

TEST(Gaussian, AgreesWithFloat64) {
  constexpr int64_t kCount = 101;
  testing::for_each_target([&] {
    const testing::Guarded<float> firsts(kCount, 1, 1e-9, 1);
    const testing::Guarded<float> seconds(kCount, 2, 0, 1);
    firsts[0] = 1;
    std::vector<double> wide_firsts(firsts.data(), firsts.data() + kCount);
    std::vector<double> wide_seconds(seconds.data(), seconds.data() + kCount);
    make_gaussian(firsts.data(), seconds.data(), kCount);
    make_gaussian(wide_firsts.data(), wide_seconds.data(), kCount);
    for (int64_t i = 0; i < kCount; ++i) {
      EXPECT_NEAR(firsts[i], wide_firsts[i], 1e-5);
      EXPECT_NEAR(seconds[i], wide_seconds[i], 1e-5);
    }
  });
}

}  // namespace
}  // namespace ortolan::impl::compute
