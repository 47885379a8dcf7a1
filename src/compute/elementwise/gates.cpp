#include "compute/elementwise/gates.h"

#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/elementwise/gates.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/vector_loop-inl.h"
#include "compute/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> kTag;

HWY_INLINE auto argument(auto at, GateSums sums, int64_t offset = 0) {
  return hn::Add(at.load(sums.of_state + offset), at.load(sums.of_input + offset));
}

}  // namespace

void update_lstm(GateSums gates, int64_t size, float* memory, float* hidden) {
  for_each_vector(kTag, 0, size, [=](auto at) HWY_ATTR {
    const auto kept = hn::Mul(sigmoid(argument(at, gates, 2 * size)), at.load(memory));
    at.store(hn::Add(kept, hn::Mul(sigmoid(argument(at, gates)), tanh(argument(at, gates, 3 * size)))), memory);
    at.store(sigmoid(argument(at, gates, size)), hidden);
  });
  // Apart from the first, so that neither loop is one long chain.
  for_each_vector(kTag, 0, size,
                  [=](auto at) HWY_ATTR { at.store(hn::Mul(at.load(hidden), tanh(at.load(memory))), hidden); });
}

void pass_through_gate(GateSums gate, const float* from, int64_t size, float* to) {
  for_each_vector(kTag, 0, size,
                  [=](auto at) HWY_ATTR { at.store(hn::Mul(sigmoid(argument(at, gate)), at.load(from)), to); });
}

void update_gru(GateSums update, GateSums candidate, int64_t size, float* hidden) {
  for_each_vector(kTag, 0, size, [=](auto at) HWY_ATTR {
    const auto kept = sigmoid(argument(at, update));
    const auto fresh = hn::Mul(hn::Sub(hn::Set(kTag, 1), kept), tanh(argument(at, candidate)));
    at.store(hn::Add(fresh, hn::Mul(kept, at.load(hidden))), hidden);
  });
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void update_lstm(GateSums gates, int64_t size, float* memory, float* hidden) {
  ORTOLAN_SIMD(update_lstm)(gates, size, memory, hidden);
}

void pass_through_gate(GateSums gate, const float* from, int64_t size, float* to) {
  ORTOLAN_SIMD(pass_through_gate)(gate, from, size, to);
}

void update_gru(GateSums update, GateSums candidate, int64_t size, float* hidden) {
  ORTOLAN_SIMD(update_gru)(update, candidate, size, hidden);
}

}  // namespace ortolan::impl::compute
#endif
