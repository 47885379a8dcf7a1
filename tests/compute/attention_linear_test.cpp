#include "compute/attention/linear.h"

#include <cmath>
#include <numeric>
#include <vector>

#include "support/each_target.h"
#include "support/guarded.h"

namespace ortolan::impl::compute {
namespace {

using testing::Guarded;

constexpr int64_t kTokens = 3;
constexpr int64_t kReaders = 2;

void check_gated_delta(int64_t rows, int64_t columns) {
  const Guarded<float> past(rows * columns, 1);
  const Guarded<float> present(rows * columns);
  const Guarded<float> queries(kTokens * kReaders * rows, 2);
  const Guarded<float> keys(kTokens * rows, 3, -0.3F, 0.3F);
  const Guarded<float> values(kTokens * columns, 4);
  const Guarded<float> decays(kTokens * rows, 5, -1, 0);
  const Guarded<float> rates(kTokens, 6, 0, 1);
  const Guarded<float> outputs(kTokens * kReaders * columns);
  const Guarded<float> written(kTokens * columns);
  const LinearAttention head{.tokens = kTokens,
                             .key_size = rows,
                             .value_size = columns,
                             .keys = {keys.data(), rows},
                             .values = {values.data(), columns},
                             .decays = {decays.data(), rows},
                             .decays_by_key = true,
                             .rates = {rates.data(), 1},
                             .queries = {queries.data(), kReaders * rows},
                             .readers = kReaders,
                             .scale = 2,
                             .outputs = {outputs.data(), kReaders * columns},
                             .written = {written.data(), columns}};
  advance(head, past.data(), present.data());
  for (int64_t j = 0; j < columns; ++j) {
    std::vector<double> state(rows);
    for (int64_t i = 0; i < rows; ++i) state[i] = past[(i * columns) + j];
    const auto read = [&](const float* with) { return std::inner_product(state.begin(), state.end(), with, 0.0); };
    for (int64_t t = 0; t < kTokens; ++t) {
      for (int64_t i = 0; i < rows; ++i) state[i] *= std::exp(double{head.decays[t][i]});
      const double change = rates[t] * (head.values[t][j] - read(head.keys[t]));
      ASSERT_NEAR(head.written[t][j], change, 1e-6);
      for (int64_t i = 0; i < rows; ++i) state[i] += change * head.keys[t][i];
      for (int64_t reader = 0; reader < kReaders; ++reader)
        ASSERT_NEAR(head.outputs[t][(reader * columns) + j], 2 * read(head.queries[t] + (reader * rows)), 1e-5);
    }
    for (int64_t i = 0; i < rows; ++i) ASSERT_NEAR(present[(i * columns) + j], state[i], 1e-6);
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
