#include "compute/attention/rotary.h"

#include <algorithm>

#include "compute/copy/copy.h"
#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/attention/rotary.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/vector_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using FloatTag = hn::ScalableTag<float>;

void rotate_halves(const float* x, const float* cos, const float* sin, int64_t pairs, float* y) {
  for_each_vector(FloatTag(), 0, pairs, [=](auto at) HWY_ATTR {
    const auto a = at.load(x);
    const auto b = at.load(x + pairs);
    const auto c = at.load(cos);
    const auto s = at.load(sin);
    at.store(hn::Sub(hn::Mul(a, c), hn::Mul(b, s)), y);
    at.store(hn::Add(hn::Mul(b, c), hn::Mul(a, s)), y + pairs);
  });
}

void rotate_neighbours(const float* x, const float* cos, const float* sin, int64_t pairs, float* y) {
  const FloatTag d;
  int64_t i = 0;
  for (; i + kLanesOf<FloatTag> <= pairs; i += kLanesOf<FloatTag>) {
    hn::Vec<FloatTag> a;
    hn::Vec<FloatTag> b;
    hn::LoadInterleaved2(d, x + (2 * i), a, b);
    const auto c = hn::LoadU(d, cos + i);
    const auto s = hn::LoadU(d, sin + i);
    hn::StoreInterleaved2(hn::Sub(hn::Mul(a, c), hn::Mul(b, s)), hn::Add(hn::Mul(b, c), hn::Mul(a, s)), d, y + (2 * i));
  }
  for (; i < pairs; ++i) {
    const float a = x[2 * i];
    const float b = x[(2 * i) + 1];
    y[2 * i] = (a * cos[i]) - (b * sin[i]);
    y[(2 * i) + 1] = (b * cos[i]) + (a * sin[i]);
  }
}

}  // namespace

void rotate_tokens(const Tensor& x, const Rotation& rotation, const Tensor& y, int64_t begin, int64_t end) {
  const int64_t turned = 2 * rotation.pairs;
  for (int64_t token = begin; token < end; ++token) {
    const int64_t b = token / x.dim(2);
    const int64_t position = token % x.dim(2);
    const float* cos = rotation.cos + (rotation.rows[token] * rotation.row_stride);
    const float* sin = rotation.sin + (rotation.rows[token] * rotation.row_stride);
    for (int64_t head = 0; head < x.dim(1); ++head) {
      const float* from = x.data<float>() + (b * x.stride(0)) + (head * x.stride(1)) + (position * x.stride(2));
      float* to = y.mutable_data<float>() + (b * y.stride(0)) + (head * y.stride(1)) + (position * y.stride(2));
      (rotation.interleaved ? rotate_neighbours : rotate_halves)(from, cos, sin, rotation.pairs, to);
      if (from != to) std::copy(from + turned, from + x.dim(3), to + turned);
    }
  }
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void rotate(const Tensor& x, const Rotation& rotation, const Tensor& y, const Threads& threads) {
  if (x.size() == 0) return;
  if (x.stride(3) != 1) copy(x, y, threads);
  const Tensor& source = x.stride(3) == 1 ? x : y;
  parallel_for(threads, x.dim(0) * x.dim(2), x.dim(1) * ((3 * x.dim(3)) + 32),
               [&](int64_t begin, int64_t end) { ORTOLAN_SIMD(rotate_tokens)(source, rotation, y, begin, end); });
}

}  // namespace ortolan::impl::compute
#endif
