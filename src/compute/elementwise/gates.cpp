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

/// The next step waits for this one's stores, and much longer for those that fill only a part of a vector.
template <class Body>
HWY_INLINE void for_each_unit(int64_t size, const Body& body) {
  if (size <= 8) return for_each_vector(hn::CappedTag<float, 8>(), 0, size, body);
  for_each_vector(hn::ScalableTag<float>(), 0, size, body);
}

HWY_INLINE auto argument(auto at, GateSums sums, int64_t offset = 0) {
  return hn::Add(at.load(sums.of_state + offset), at.load(sums.of_input + offset));
}

}  // namespace

void update_lstm(GateSums gates, int64_t size, float* memory, float* hidden) {
  for_each_unit(size, [=](auto at) HWY_ATTR {
    const auto kept = hn::Mul(sigmoid(argument(at, gates, 2 * size)), at.load(memory));
    at.store(hn::Add(kept, hn::Mul(sigmoid(argument(at, gates)), tanh(argument(at, gates, 3 * size)))), memory);
    at.store(sigmoid(argument(at, gates, size)), hidden);
  });
  // Apart from the first, so that neither loop is one long chain.
  for_each_unit(size, [=](auto at) HWY_ATTR { at.store(hn::Mul(at.load(hidden), tanh(at.load(memory))), hidden); });
}

void pass_through_gate(GateSums gate, const float* from, int64_t size, float* to) {
  for_each_unit(size, [=](auto at) HWY_ATTR { at.store(hn::Mul(sigmoid(argument(at, gate)), at.load(from)), to); });
}

void update_gru(GateSums update, GateSums candidate, int64_t size, float* hidden) {
  for_each_unit(size, [=](auto at) HWY_ATTR {
    const auto kept = sigmoid(argument(at, update));
    const auto fresh =
        hn::Mul(hn::Sub(splat<std::remove_const_t<decltype(kept)>>(1), kept), tanh(argument(at, candidate)));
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
