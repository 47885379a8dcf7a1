#include "compute/attention/rotary.h"

#include "support/each_target.h"
#include "support/guarded.h"

namespace ortolan::impl::compute {
namespace {

using testing::Guarded;

void check(int64_t pairs, int64_t rest, bool interleaved) {
  const int64_t size = (2 * pairs) + rest;
  const Guarded<float> x(size, 1);
  const Guarded<float> cos(2 * pairs, 2);
  const Guarded<float> sin(2 * pairs, 3);
  const Guarded<float> y(size);
  const int64_t rows[] = {1};
  rotate({ElementType::Float32, {1, 1, 1, size}, x.data()}, {cos.data(), sin.data(), pairs, rows, pairs, interleaved},
         {ElementType::Float32, {1, 1, 1, size}, y.data()}, single_thread());
  for (int64_t i = 0; i < pairs; ++i) {
    const int64_t a = interleaved ? 2 * i : i;
    const int64_t b = a + (interleaved ? 1 : pairs);
    ASSERT_EQ(y[a], (x[a] * cos[pairs + i]) - (x[b] * sin[pairs + i]));
    ASSERT_EQ(y[b], (x[b] * cos[pairs + i]) + (x[a] * sin[pairs + i]));
  }
  for (int64_t i = 2 * pairs; i < size; ++i) ASSERT_EQ(y[i], x[i]);
}

TEST(Rotary, AnyNumberOfPairs) {
  testing::for_each_target([] {
    for (const int64_t pairs : {1, 3, 8, 17, 35}) {
      for (const int64_t rest : {0, 3}) {
        check(pairs, rest, false);
        check(pairs, rest, true);
      }
    }
  });
}

}  // namespace
}  // namespace ortolan::impl::compute
