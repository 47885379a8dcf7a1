#include "compute/attention/linear.h"

#include <algorithm>
#include <cmath>

#include "compute/simd.h"
#include "memory/scratch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/attention/linear.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/attention/attention-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

void find_kept_shares(const LinearAttentionStep& step, float* kept) {
  if (step.decay == nullptr || step.decay_stride == 0) {
    std::fill_n(kept, step.key_size, step.decay != nullptr ? std::exp(*step.decay) : 1);
    return;
  }
  for_each_vector(kTag, 0, step.key_size, [&](auto at) HWY_ATTR { at.store(exp(at.load(step.decay)), kept); });
}

}  // namespace

void advance(const LinearAttentionStep& step, float* state) {
  const int64_t rows = step.key_size;
  const int64_t columns = step.value_size;
  const Scratch<float> kept(rows);
  const Scratch<float> written(columns);
  find_kept_shares(step, kept.data());
  std::copy_n(step.value, columns, written.data());
  if (step.rate) {
    const Scratch<float> weights(rows);
    for (int64_t i = 0; i < rows; ++i) weights[i] = kept[i] * step.key[i];
    weigh_rows(weights.data(), state, rows, columns, columns, written.data());
    for (int64_t j = 0; j < columns; ++j) written[j] = *step.rate * (step.value[j] - written[j]);
  }
  for (int64_t i = 0; i < rows; ++i) {
    const Floats share = hn::Set(kTag, kept[i]);
    const Floats key = hn::Set(kTag, step.key[i]);
    for_each_vector(kTag, 0, columns, [=, row = state + (i * columns), value = written.data()](auto at) HWY_ATTR {
      at.store(hn::MulAdd(key, at.load(value), hn::Mul(share, at.load(row))), row);
    });
  }
  for (int64_t reader = 0; reader < step.readers; ++reader) {
    float* const output = step.outputs + (reader * columns);
    weigh_rows(step.queries + (reader * rows), state, rows, columns, columns, output);
    for (int64_t j = 0; j < columns; ++j) output[j] *= step.scale;
  }
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void advance(const LinearAttentionStep& step, float* state) { ORTOLAN_SIMD(advance)(step, state); }

}  // namespace ortolan::impl::compute
#endif
