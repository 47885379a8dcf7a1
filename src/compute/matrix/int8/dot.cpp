#include "compute/matrix/int8/dot.h"

#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/matrix/int8/dot.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/int8/dot-inl.h"
#include "compute/vector_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

using namespace dot;

int64_t int8_panel_columns() { return kColumns; }

void fill_panel(const uint8_t* from, std::span<const int64_t> offsets, uint8_t flip, int8_t* panel) {
  const hn::CappedTag<uint8_t, kColumns> d;
  const auto row = [=](size_t i) HWY_ATTR { return hn::Xor(hn::LoadU(d, from + offsets[i]), hn::Set(d, flip)); };
  for (size_t i = 0; i < offsets.size(); i += 4, panel += 4 * kColumns) {
    hn::StoreInterleaved4(row(i), row(i + 1), row(i + 2), row(i + 3), d, reinterpret_cast<uint8_t*>(panel));
  }
}

void add_multiple(int32_t factor, const int32_t* terms, int64_t count, int32_t* sums) {
  const WordTag d;
  for_each_vector(d, 0, count, [&](auto at) HWY_ATTR {
    at.store(hn::Add(at.load(sums), hn::Mul(hn::Set(d, factor), at.load(terms))), sums);
  });
}

int32_t sum_of_bytes(const uint8_t* bytes, int64_t count) {
  auto sums = hn::Zero(hn::ScalableTag<uint64_t>());
  for_each_vector(hn::ScalableTag<uint8_t>(), 0, count,
                  [&](auto at) HWY_ATTR { sums = hn::Add(sums, hn::SumsOf8(at.load(bytes))); });
  return static_cast<int32_t>(sum_of_lanes(sums));
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

int64_t int8_panel_columns() { return ORTOLAN_SIMD(int8_panel_columns)(); }

void fill_panel(const uint8_t* from, std::span<const int64_t> offsets, uint8_t flip, int8_t* panel) {
  ORTOLAN_SIMD(fill_panel)(from, offsets, flip, panel);
}

void add_multiple(int32_t factor, const int32_t* terms, int64_t count, int32_t* sums) {
  if (factor != 0) ORTOLAN_SIMD(add_multiple)(factor, terms, count, sums);
}

int32_t sum_of_bytes(const uint8_t* bytes, int64_t count) { return ORTOLAN_SIMD(sum_of_bytes)(bytes, count); }

}  // namespace ortolan::impl::compute
#endif
