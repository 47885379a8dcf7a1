// Every kernel of the list, on weights that come from memory as they do in a real model.

#include <benchmark/benchmark.h>

#include "base/format.h"
#include "parallel/thread_pool.h"
#include "support/matrix_case.h"

namespace ortolan::impl::compute {
namespace {

// More than a last-level cache holds.
constexpr int64_t kColdBytes = int64_t{96} << 20;

void multiply_cold_weights(benchmark::State& state, const MatrixKernel& kernel, int bits) {
  if (!kernel.is_available()) return state.SkipWithError("skipped: this CPU lacks the kernel's instructions");
  const testing::MatrixShape shape{state.range(0), state.range(1), state.range(2)};
  const testing::RandomRows a(kernel, shape);
  const testing::Guarded<float> bias(shape.columns);
  const testing::Guarded<float> c(shape.rows * shape.columns);
  const int64_t weight_bytes = shape.channels * shape.columns * bits / 8;
  testing::RandomMatrix b(kernel, shape, bits, 2);
  std::vector<Product> products;
  for (; std::ssize(products) * weight_bytes < kColdBytes; b.copy_weights())
    products.push_back(b.product({c.data(), shape.columns, bias.data()}));
  if (!kernel.takes(a.rows(), products[0].matrix)) return state.SkipWithError("skipped: left to the next kernel");
  const PoolThreads threads(0);
  size_t turn = 0;
  for ([[maybe_unused]] auto iteration : state)
    kernel.multiply(a.rows(), {&products[turn++ % products.size()], 1}, threads);
  state.SetBytesProcessed(state.iterations() * weight_bytes);
  state.counters["OP"] = {static_cast<double>(2 * shape.rows * shape.channels * shape.columns),
                          benchmark::Counter::kIsIterationInvariantRate};
}

[[maybe_unused]] const bool kIsRegistered = [] {  // NOLINT(cert-err58-cpp)
  for (const MatrixKernel& kernel : matrix_kernels()) {
    for (const int bits : testing::weight_widths(kernel)) {
      benchmark::RegisterBenchmark(format("matrix/{}/bits:{}", kernel.name, bits).c_str(), multiply_cold_weights,
                                   kernel, bits)
          ->ArgNames({"rows", "depth", "columns"})
          ->ArgsProduct({{1, 12, 128}, {768}, {3072}})
          ->Args({128, 3072, 768})
          ->Args({2048, 384, 1536})
          ->Iterations(200)
          ->UseRealTime();
    }
  }
  return true;
}();

void float_packing(benchmark::State& state) {
  constexpr int64_t kSize = 1536;
  const testing::Guarded<float> b(kSize * kSize, 1);
  for (float& x : b.span()) x = std::bit_cast<float>(std::bit_cast<uint32_t>(x) & ~0U << (32 - state.range(1)));
  const StoredMatrix stored{ElementType::Float32, kSize, kSize, state.range(0) != 0};
  for ([[maybe_unused]] auto iteration : state)
    benchmark::DoNotOptimize(pack_matrix(stored, std::as_bytes(b.span()).data()));
  state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(b.span().size_bytes()));
}
BENCHMARK(float_packing)->ArgNames({"transposed", "bits"})->ArgsProduct({{0, 1}, {16, 32}});

}  // namespace
}  // namespace ortolan::impl::compute
