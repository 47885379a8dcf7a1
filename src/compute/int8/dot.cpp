#include "compute/int8/dot.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "base/machine.h"
#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/int8/dot.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/gemm/tile-inl.h"
#include "compute/int8/dot-inl.h"
#include "compute/vector_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using namespace dot;

/// The rows from `first` on. Fetches from `ahead`, in steps of `ahead_step` bytes for each `kDotDepth`.
template <class Method, int Rows>
HWY_INLINE void multiply_tile(const PanelProduct& product, int64_t first, const int8_t* ahead, int64_t ahead_step) {
  const int64_t stride = product.a_row_stride;
  const uint8_t* const a = product.a + first * stride;
  SumTile<Rows> tile;
  tile.start(product, first);
  const auto* panel = reinterpret_cast<const int32_t*>(product.panel);
  const uint8_t* const end = a + product.depth;
  for (const uint8_t* next = a; next < end; next += kDotDepth, panel += 2 * kColumns, ahead += ahead_step) {
    __builtin_prefetch(ahead, 0, 2);
    tile.template add_word<Method>(next, stride, panel);
    tile.template add_word<Method>(next + 4, stride, panel + kColumns);
  }
  tile.store(product.sums + first * product.sums_row_stride, product.sums_row_stride);
}

template <class Method, int Rows>
HWY_NOINLINE void multiply_equal_tiles(const PanelProduct product, int64_t row, int64_t end, const int8_t*& ahead,
                                       int64_t ahead_step) {
  for (; row < end; row += Rows, ahead += ahead_step * (product.depth / kDotDepth)) {
    multiply_tile<Method, Rows>(product, row, ahead, ahead_step);
  }
}

/// The tiles share the fetching of the next panel. They differ in height by one row at most, since a thin one would
/// wait on its own sums.
template <class Method>
void multiply_tiles(const PanelProduct& product) {
  const int64_t tiles = ceil_div(product.rows, Method::kRows);
  const int64_t step = ceil_div(kDotDepth * kColumns, tiles);
  const int8_t* ahead = product.panel + product.depth * kColumns;
  const auto multiply = [&](int64_t height, int64_t row, int64_t end) HWY_ATTR {
    if (row == end) return;
    with_constant<Method::kRows>(
        height, [&]<int Rows>() HWY_ATTR { multiply_equal_tiles<Method, Rows>(product, row, end, ahead, step); });
  };
  const int64_t height = product.rows / tiles;
  const int64_t in_taller_tiles = product.rows % tiles * (height + 1);
  multiply(height + 1, 0, in_taller_tiles);
  multiply(height, in_taller_tiles, product.rows);
}

}  // namespace

int64_t int8_panel_columns() { return kColumns; }

void multiply_panel(DotMethod method, const PanelProduct& product) {
  if (HWY_TARGET != HWY_SSE4 && method == DotMethod::Native) return multiply_tiles<Native>(product);
  multiply_tiles<Widened>(product);
}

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

#ifdef __x86_64__

bool is_available(DotMethod method) {
  static const bool has_avx_vnni = [] {
    unsigned features = 0;
    unsigned unused = 0;
    return __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) != 0 && (features & 1U << 4) != 0;
  }();
  if (method != DotMethod::Native) return true;
  if (current_target() == Target::Avx512) return __builtin_cpu_supports("avx512vnni");
  return current_target() == Target::Avx2 && has_avx_vnni;
}

DotMethod fastest_method() { return is_available(DotMethod::Native) ? DotMethod::Native : DotMethod::Chains; }

int32_t left_shift_of(DotMethod /*method*/) { return 0; }

#else

bool is_available(DotMethod method) { return method != DotMethod::Native || has_arm_dot_product(); }

DotMethod fastest_method() { return is_available(DotMethod::Native) ? DotMethod::Native : DotMethod::Widened; }

int32_t left_shift_of(DotMethod method) { return method == DotMethod::Native ? 128 : 0; }

#endif

int64_t int8_panel_columns() { return ORTOLAN_SIMD(int8_panel_columns)(); }

void multiply_panel(DotMethod method, const PanelProduct& product) { ORTOLAN_SIMD(multiply_panel)(method, product); }

void fill_panel(const uint8_t* from, std::span<const int64_t> offsets, uint8_t flip, int8_t* panel) {
  ORTOLAN_SIMD(fill_panel)(from, offsets, flip, panel);
}

void add_multiple(int32_t factor, const int32_t* terms, int64_t count, int32_t* sums) {
  if (factor != 0) ORTOLAN_SIMD(add_multiple)(factor, terms, count, sums);
}

int32_t sum_of_bytes(const uint8_t* bytes, int64_t count) { return ORTOLAN_SIMD(sum_of_bytes)(bytes, count); }

}  // namespace ortolan::impl::compute
#endif
