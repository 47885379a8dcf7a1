#include "compute/attention/attention.h"

#include <benchmark/benchmark.h>

#include <random>

#include "parallel/thread_pool.h"

namespace ortolan::impl::compute {
namespace {

struct Sizes {
  int64_t batch, heads, kv_heads, queries, keys, depth;
  bool causal = false;
  bool biased = false;
};

Tensor random_tensor(const Shape& shape) {
  Tensor tensor = Tensor::allocate(ElementType::Float32, shape);
  std::minstd_rand random;
  std::uniform_real_distribution<float> spread(-1, 1);
  for (float& x : tensor.mutable_span<float>()) x = spread(random);
  return tensor;
}

/// Self-attention reads the output of one merged projection; decoding reads a cache.
void attention(benchmark::State& state, Sizes s) {
  const Tensor merged = random_tensor({s.batch, s.queries, s.heads + (2 * s.kv_heads), s.depth}).permuted({0, 2, 1, 3});
  const auto keys = [&](int64_t first_head) {
    if (s.queries == s.keys) return merged.sliced(1, first_head, s.kv_heads);
    return random_tensor({s.batch, s.kv_heads, s.keys, s.depth});
  };
  const Tensor bias = random_tensor({s.biased ? s.heads : 0, s.queries, s.keys});
  Attention problem{.q = merged.sliced(1, 0, s.heads),
                    .k = keys(s.heads),
                    .v = keys(s.heads + s.kv_heads),
                    .output = random_tensor({s.batch, s.queries, s.heads, s.depth}).permuted({0, 2, 1, 3}),
                    .scale = 0.125F,
                    .mask = s.biased ? &bias : nullptr,
                    .may_round = state.range(1) != 0};
  if (s.causal) problem.window = {.right = 0, .offset = s.keys - s.queries};
  const PoolThreads threads(static_cast<int>(state.range(0)));
  for ([[maybe_unused]] const auto iteration : state) attend(problem, threads);

  const int64_t pairs = (s.queries * s.keys) - (s.causal ? s.queries * (s.queries - 1) / 2 : 0);
  state.counters["FLOP"] = {static_cast<double>(4 * s.batch * s.heads * pairs * s.depth),
                            benchmark::Counter::kIsIterationInvariantRate};
}

void on_one_and_two_threads(benchmark::internal::Benchmark* run) {
  run->ArgNames({"threads", "may_round"})->ArgsProduct({{1, 2}, {0, 1}})->UseRealTime()->Unit(benchmark::kMicrosecond);
}

BENCHMARK_CAPTURE(attention, speech_1500, {1, 6, 6, 1500, 1500, 64})->Apply(on_one_and_two_threads);
BENCHMARK_CAPTURE(attention, text_128, {1, 12, 12, 128, 128, 64})->Apply(on_one_and_two_threads);
BENCHMARK_CAPTURE(attention, text_512, {1, 16, 16, 512, 512, 64})->Apply(on_one_and_two_threads);
BENCHMARK_CAPTURE(attention, image_197, {1, 12, 12, 197, 197, 64})->Apply(on_one_and_two_threads);
BENCHMARK_CAPTURE(attention, small_heads_12, {1, 12, 12, 12, 12, 32})->Apply(on_one_and_two_threads);
BENCHMARK_CAPTURE(attention, small_heads_8x128, {8, 12, 12, 128, 128, 32})->Apply(on_one_and_two_threads);
BENCHMARK_CAPTURE(attention, biased_256, {1, 8, 8, 256, 256, 64, false, true})->Apply(on_one_and_two_threads);
BENCHMARK_CAPTURE(attention, prompt_128, {1, 9, 3, 128, 128, 64, true})->Apply(on_one_and_two_threads);
BENCHMARK_CAPTURE(attention, prompt_1024, {1, 9, 3, 1024, 1024, 64, true})->Apply(on_one_and_two_threads);
BENCHMARK_CAPTURE(attention, token_257, {1, 9, 3, 1, 257, 64, true})->Apply(on_one_and_two_threads);
BENCHMARK_CAPTURE(attention, token_4096, {1, 32, 8, 1, 4096, 128, true})->Apply(on_one_and_two_threads);

}  // namespace
}  // namespace ortolan::impl::compute
