#include "compute/attention/linear.h"

#include <cmath>
#include <vector>

#include "support/each_target.h"
#include "support/guarded.h"

namespace ortolan::impl::compute {
namespace {

using testing::Guarded;

void check_gated_delta(int64_t rows, int64_t columns) {
  const Guarded<float> state(rows * columns, 1);
  const Guarded<float> query(rows, 2);
  const Guarded<float> key(rows, 3);
  const Guarded<float> value(columns, 4);
  const Guarded<float> decay(rows, 5, -1, 0);
  const Guarded<float> output(columns);
  const std::vector<float> before(state.span().begin(), state.span().end());
  advance({rows, columns, key.data(), value.data(), decay.data(), 1, 0.5F, query.data(), 1, 2, output.data()},
          state.data());
  for (int64_t j = 0; j < columns; ++j) {
    const auto decayed = [&](int64_t i) { return std::exp(double{decay[i]}) * before[(i * columns) + j]; };
    double difference = value[j];
    for (int64_t i = 0; i < rows; ++i) difference -= decayed(i) * key[i];
    double read = 0;
    for (int64_t i = 0; i < rows; ++i) {
      ASSERT_NEAR(state[(i * columns) + j], decayed(i) + (0.5 * difference * key[i]), 1e-6);
      read += 2.0 * query[i] * state[(i * columns) + j];
    }
    ASSERT_NEAR(output[j], read, 1e-5);
  }
}

TEST(LinearAttention, StatesOfAnySize) {
  testing::for_each_target([] {
    for (const int64_t rows : {1, 19}) {
      for (const int64_t columns : {1, 9, 64, 243}) check_gated_delta(rows, columns);
    }
  });
}

}  // namespace
}  // namespace ortolan::impl::compute
