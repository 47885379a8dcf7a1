#include <benchmark/benchmark.h>

#include <algorithm>
#include <bit>
#include <random>
#include <vector>

#include "compute/gemm/gemm.h"
#include "memory/lasting_memory.h"
#include "parallel/thread_pool.h"

namespace ortolan::impl::compute {
namespace {

// More than a last-level cache holds: in a real model, weights come from DRAM.
constexpr int64_t kColdBytes = int64_t{128} << 20;

std::vector<float> random_floats(int64_t count, uint32_t kept_bits = ~0U) {
  std::minstd_rand random(1);
  std::uniform_real_distribution<float> spread(-1, 1);
  std::vector<float> floats(count);
  for (float& x : floats) x = std::bit_cast<float>(std::bit_cast<uint32_t>(spread(random)) & kept_bits);
  return floats;
}

Buffer pack(const std::vector<float>& weights, int64_t depth, int64_t columns, bool transposed = false) {
  const WeightAllocations lasting(WeightAllocations::Life::Lasting);
  return pack_matrix({ElementType::Float32, depth, columns, transposed}, std::as_bytes(std::span(weights)).data());
}

void gemm_on_cold_weights(benchmark::State& state) {
  const int64_t rows = state.range(0);
  const int64_t depth = state.range(1);
  const int64_t columns = state.range(2);
  const std::vector<float> a = random_floats(rows * depth);
  const std::vector<float> b = random_floats(depth * columns, state.range(3) == 16 ? 0xffff0000U : ~0U);
  const Buffer c(rows * columns * sizeof(float));
  std::vector<Buffer> copies(ceil_div(kColdBytes * 8, depth * columns * state.range(3)));
  std::ranges::generate(copies, [&] { return pack(b, depth, columns); });
  const PoolThreads threads(0);
  size_t turn = 0;
  for ([[maybe_unused]] auto iteration : state) {
    const Panels panels = Panels::of(copies[turn++ % copies.size()]);
    gemm(rows, depth, {a.data(), depth},
         {.columns = columns, .packed_b = panels, .c = c.as<float>(), .c_row_stride = columns}, threads);
  }
  state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(copies[0].size()));
  state.counters["FLOP"] = {static_cast<double>(2 * rows * depth * columns),
                            benchmark::Counter::kIsIterationInvariantRate};
}
BENCHMARK(gemm_on_cold_weights)
    ->ArgNames({"rows", "depth", "columns", "bits"})
    ->ArgsProduct({{1, 12, 128}, {768}, {3072}, {16, 32}})
    ->Args({128, 768, 768, 32})
    ->Args({128, 3072, 768, 32})
    ->Args({2048, 384, 1536, 32})
    ->Args({2048, 1536, 384, 32})
    ->UseRealTime();

void gemm_packing(benchmark::State& state) {
  constexpr int64_t kSize = 1536;
  const std::vector<float> b = random_floats(kSize * kSize, state.range(1) == 16 ? 0xffff0000U : ~0U);
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(pack(b, kSize, kSize, state.range(0) != 0));
  state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(b.size() * sizeof(float)));
}
BENCHMARK(gemm_packing)->ArgNames({"transposed", "bits"})->ArgsProduct({{0, 1}, {16, 32}});

}  // namespace
}  // namespace ortolan::impl::compute
