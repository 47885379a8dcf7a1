#include "cpu/nn/key_value_cache.h"

#include <algorithm>
#include <cmath>

#include "base/check_cancelled.h"
#include "compute/convert/convert.h"
#include "memory/scratch.h"

namespace ortolan::impl::cpu {
namespace {

constexpr int kNibbleZero = 8;

std::byte* row_at(const Tensor& rows, int64_t b, int64_t head, int64_t row) {
  const int64_t offset = (b * rows.stride(0)) + (head * rows.stride(1)) + (row * rows.stride(2));
  return rows.mutable_data() + (offset * element_size(rows.type()));
}

void for_each_head(const Tensor& cache, int64_t cost, const Threads& threads,
                   FunctionRef<void(int64_t b, int64_t head)> visit) {
  parallel_for(threads, cache.dim(0) * cache.dim(1), cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) visit(i / cache.dim(1), i % cache.dim(1));
  });
}

/// NaN gives 0, as in a Cast.
int nibble_of(float x) { return kNibbleZero + (std::isnan(x) ? 0 : static_cast<int>(std::clamp(x, -8.0F, 7.0F))); }

void quantize_row(const float* row, int64_t size, const CacheScales& scales, int64_t head, ElementType type,
                  std::byte* to) {
  const Scratch<float> steps(size + 1);
  steps[size] = 0;
  for (int64_t i = 0; i < size; ++i) {
    const float scale = scales.at(head, size, i);
    steps[i] = scale != 0 ? row[i] / scale : 0;
    if (!kFloat8s.contains(type)) steps[i] = std::nearbyint(steps[i]);
  }
  if (type != ElementType::UInt8) {
    return compute::convert(Tensor(ElementType::Float32, {size}, steps.data()), Tensor(type, {size}, to),
                            single_thread());
  }
  for (int64_t i = 0; i < size; i += 2)
    to[i / 2] = static_cast<std::byte>(nibble_of(steps[i]) | nibble_of(steps[i + 1]) << 4);
}

}  // namespace

Growth Growth::windowed(int64_t capacity, int64_t window) const {
  const auto start_of = [&](int64_t length) {
    return length <= capacity ? 0 : round_up(length - capacity, capacity - window + 1);
  };
  const int64_t first = start_of(past);
  return {past - first, std::min(added, total - past), total - first, position, first, start_of(total) - first};
}

void CacheScales::apply(const Tensor& rows, int64_t kv_heads) const {
  if (!exist()) return;
  const int64_t size = rows.dim(3);
  for_each_head(rows, rows.dim(2) * size, single_thread(), [&](int64_t b, int64_t head) {
    const int64_t kv_head = head / (rows.dim(1) / kv_heads);
    for (int64_t row = 0; row < rows.dim(2); ++row) {
      auto* const x = reinterpret_cast<float*>(row_at(rows, b, head, row));
      for (int64_t i = 0; i < size; ++i) x[i] *= at(kv_head, size, i);
    }
  });
}

void append_rows(const Tensor& rows, const CacheScales& scales, std::span<const Growth> growths, const Tensor& cache,
                 const Threads& threads) {
  const int64_t size = rows.dim(3);
  for_each_head(cache, 2 * rows.dim(2) * size, threads, [&](int64_t b, int64_t head) {
    Progress progress;
    for (int64_t row = 0; row < growths[b].added; ++row) {
      progress.add(8 * size);
      const auto* from = reinterpret_cast<const float*>(row_at(rows, b, head, row));
      std::byte* const to = row_at(cache, b, head, growths[b].past + row);
      if (scales.exist()) {
        quantize_row(from, size, scales, head, cache.type(), to);
      } else if (cache.type() == ElementType::Float32) {
        std::copy_n(from, size, reinterpret_cast<float*>(to));
      } else {
        compute::convert(Tensor(ElementType::Float32, {size}, from), Tensor(cache.type(), {size}, to), single_thread());
      }
    }
  });
}

void clear_unused_rows(std::span<const Growth> growths, const Tensor& cache, const Threads& threads) {
  int64_t most = 0;
  for (const Growth& growth : growths) most = std::max(most, cache.dim(2) - growth.past - growth.added);
  if (most == 0) return;
  for_each_head(cache, most * cache.dim(3), threads, [&](int64_t b, int64_t head) {
    std::fill(row_at(cache, b, head, growths[b].past + growths[b].added), row_at(cache, b, head, cache.dim(2)),
              std::byte{0});
  });
}

void evict_rows(const Tensor& whole, std::span<const Growth> growths, const Tensor& window) {
  for_each_head(window, window.dim(2) * window.dim(3), single_thread(), [&](int64_t b, int64_t head) {
    std::byte* const end = std::copy(row_at(whole, b, head, growths[b].evicted),
                                     row_at(whole, b, head, growths[b].total), row_at(window, b, head, 0));
    std::fill(end, row_at(window, b, head, window.dim(2)), std::byte{0});
  });
}

Tensor unpacked_nibbles(const Tensor& cache, std::span<const Growth> growths, int64_t size, const Threads& threads) {
  Tensor bytes = Tensor::allocate(ElementType::Int8, {cache.dim(0), cache.dim(1), cache.dim(2), size});
  for_each_head(cache, cache.dim(2) * size, threads, [&](int64_t b, int64_t head) {
    for (int64_t row = 0; row < growths[b].total; ++row) {
      const auto* from = reinterpret_cast<const uint8_t*>(row_at(cache, b, head, row));
      auto* const to = reinterpret_cast<int8_t*>(row_at(bytes, b, head, row));
      for (int64_t i = 0; i < size; ++i) to[i] = static_cast<int8_t>((from[i / 2] >> (i % 2 * 4) & 15) - kNibbleZero);
    }
  });
  return bytes;
}

}  // namespace ortolan::impl::cpu
