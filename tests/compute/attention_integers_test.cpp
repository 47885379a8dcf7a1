// Attention in integers, against the same in float32.

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "compute/attention/attention.h"
#include "compute/attention/integers.h"
#include "parallel/thread_pool.h"
#include "support/each_target.h"

namespace ortolan::impl::compute {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLowest = std::numeric_limits<float>::lowest();

/// Calls `change(element, row, column)` throughout a contiguous tensor of rank 4.
void edit(const Tensor& tensor, const auto& change) {
  for (int64_t i = 0; i < tensor.size(); ++i)
    change(tensor.mutable_data<float>()[i], i / tensor.dim(3) % tensor.dim(2), i % tensor.dim(3));
}

Tensor normal(const Shape& shape, unsigned seed) {
  const Tensor tensor = Tensor::allocate(ElementType::Float32, shape);
  std::mt19937 random(seed);
  // Marsaglia's polar method, since std::normal_distribution differs from library to library.
  const auto uniform = [&] { return 2 * (static_cast<float>(random()) * 0x1p-32F) - 1; };
  for (int64_t i = 0; i < tensor.size();) {
    const float x = uniform();
    const float y = uniform();
    const float square = x * x + y * y;
    if (square > 1 || square == 0) continue;
    for (const float side : {y, x}) {
      if (i < tensor.size()) tensor.mutable_data<float>()[i++] = side * std::sqrt(-2 * std::log(square) / square);
    }
  }
  return tensor;
}

/// One sequence with one head of keys.
Attention problem(int64_t queries, int64_t keys, int64_t depth = 64, int64_t value_depth = 64, int64_t heads = 1) {
  return {.q = normal({1, heads, queries, depth}, 1),
          .k = normal({1, 1, keys, depth}, 2),
          .v = normal({1, 1, keys, value_depth}, 3),
          .scale = 1 / std::sqrt(static_cast<float>(depth)),
          .may_round = true};
}

std::vector<float> output_of(Attention attention, const Threads& threads = single_thread()) {
  const Shape shape{attention.q.dim(0), attention.q.dim(1), attention.q.dim(2), attention.v.dim(3)};
  std::vector<float> output(element_count(shape));
  attention.output = Tensor(ElementType::Float32, shape, output.data());
  attend(attention, threads);
  return output;
}

/// Whether `whole` starts with `part`, bit for bit.
bool starts_with(const std::vector<float>& whole, const std::vector<float>& part) {
  return std::ranges::equal(std::as_bytes(std::span(whole).first(part.size())), std::as_bytes(std::span(part)));
}

/// Each channel is within `bound` of float32's in relative L2 error, and is not finite where that is not.
void check(const Attention& attention, double bound = 3e-4, bool rounds = true) {
  testing::for_each_target([&] {
    Attention exact = attention;
    exact.may_round = false;
    const std::vector<float> expected = output_of(exact);
    const std::vector<float> got = output_of(attention);
    EXPECT_TRUE(starts_with(got, output_of(attention, PoolThreads(3))));
    EXPECT_EQ(starts_with(got, expected), !rounds || !has_fast_integers());
    const auto channels = static_cast<size_t>(attention.v.dim(3));
    for (size_t channel = 0; channel < channels; ++channel) {
      double error = 0;
      double size = 0;
      for (size_t i = channel; i < got.size(); i += channels) {
        ASSERT_EQ(std::isnan(got[i]), std::isnan(expected[i])) << i;
        ASSERT_EQ(std::isinf(got[i]), std::isinf(expected[i])) << i;
        if (!std::isfinite(got[i])) continue;
        error += std::pow(double{got[i]} - expected[i], 2);
        size += std::pow(double{expected[i]}, 2);
      }
      ASSERT_LE(std::sqrt(error), bound * std::sqrt(size)) << "in channel " << channel;
    }
  });
}

TEST(IntegerAttention, AwkwardSizes) {
  check(problem(131, 129));
  check(problem(209, 289, 17, 35));
  check(problem(55, 197, 70, 19, 3));
  check(problem(121, 121, kMostRoundedDepth, 16));
}

TEST(IntegerAttention, LeavesToFloatsWhatWouldNotGain) {
  for (const Attention& attention : {problem(1, 300), problem(60, 300), problem(300, 60), problem(400, 400, 8, 8)})
    check(attention, 0, false);
}

TEST(IntegerAttention, SoftcapSinksAndLargeScales) {
  Attention attention = problem(70, 170, 64, 64, 2);
  const float sinks[] = {5, -kInfinity};
  attention.sinks = sinks;
  attention.softcap = 2;
  edit(attention.k, [](float& x, int64_t, int64_t) { x += 1; });
  check(attention);
  edit(attention.q, [](float& x, int64_t, int64_t) { x /= 32; });
  attention.scale = -4;
  check(attention);
}

TEST(IntegerAttention, OffsetsAndOutliersKeepTheBound) {
  Attention attention = problem(150, 300);
  edit(attention.k, [](float& x, int64_t, int64_t column) { x = (x + 50) * (column % 9 == 0 ? 1e5F : 1e-3F); });
  edit(attention.q, [](float& x, int64_t, int64_t column) { x /= column % 9 == 0 ? 1e5F : 1e-3F; });
  edit(attention.v, [](float& x, int64_t, int64_t column) { x *= column == 3 ? 1e5F : column == 4 ? 0 : 1e-3F; });
  check(attention);

  // One key is far from the others, and its huge value has no weight. That in another tile has.
  for (const float distance : {100.0F, 1e6F}) {
    attention = problem(150, 300);
    edit(attention.q, [](float& x, int64_t, int64_t column) { x = column == 0 ? 2 : x; });
    edit(attention.k, [=](float& x, int64_t row, int64_t column) { x = row == 7 && column == 0 ? -distance : x; });
    edit(attention.v, [](float& x, int64_t row, int64_t) { x *= row == 7 ? 1e4F : row == 200 ? 30 : 1; });
    check(attention, 4e-4);
  }
}

TEST(IntegerAttention, HugeScoresStayInFloats) {
  const Attention attention = problem(150, 300);
  edit(attention.q, [](float& x, int64_t row, int64_t) { x *= row % 5 == 0 ? 200 : 1; });
  check(attention, 1e-4);
}

TEST(IntegerAttention, ParallelFactorsDoNotOverflow) {
  const Attention attention = problem(130, 256);
  edit(attention.q, [](float& x, int64_t row, int64_t) { x = static_cast<float>(row % 5) / 8; });
  edit(attention.k, [](float& x, int64_t row, int64_t) { x = row % 2 == 0 ? 1 : -1; });
  edit(attention.v, [](float& x, int64_t, int64_t column) { x = column % 2 == 0 ? 1 : -1; });
  check(attention);
}

TEST(IntegerAttention, WindowsAndMasks) {
  Attention attention = problem(530, 530, 64, 64, 2);
  attention.window = {.right = 0};
  check(attention);
  attention.window = {.left = 390, .right = 3};
  check(attention);

  const Tensor mask = normal({1, 1, 530, 530}, 4);
  attention.window = {};
  attention.mask = &mask;
  check(attention, 0, false);
  edit(mask, [](float& x, int64_t row, int64_t key) { x = row % 7 == 3 ? x : key > row ? kLowest : 0; });
  check(attention);
}

TEST(IntegerAttention, NonFiniteNumbersStayInTheirRows) {
  for (const float fault : {kInfinity, std::numeric_limits<float>::quiet_NaN()}) {
    for (Tensor Attention::* const operand : {&Attention::q, &Attention::k, &Attention::v}) {
      Attention attention = problem(520, 520);
      attention.window = {.right = 0};
      edit(attention.*operand,
           [=](float& x, int64_t row, int64_t column) { x = row == 300 && column == 5 ? fault : x; });
      check(attention);
    }
  }
}

TEST(IntegerAttention, PaddingChangesNoBit) {
  using Hides = bool (*)(int64_t query, int64_t key, int64_t length);
  const Hides keys = [](int64_t, int64_t key, int64_t length) { return key >= length; };
  const Hides both = [](int64_t query, int64_t key, int64_t length) { return std::max(query, key) >= length; };
  const Hides causal = [](int64_t query, int64_t key, int64_t length) { return key > query || key >= length; };
  for (const Hides hides : {keys, both, causal}) {
    for (const int64_t length : {100, 170, 397}) {
      Attention padded = problem(530, 530);
      const Tensor mask = normal({1, 1, hides == keys ? 1 : 530, 530}, 4);
      edit(mask, [&](float& x, int64_t query, int64_t key) { x = hides(query, key, length) ? kLowest : 0; });
      padded.mask = &mask;
      Attention alone = padded;
      for (Tensor* rows : {&alone.q, &alone.k, &alone.v}) {
        edit(*rows, [=](float& x, int64_t row, int64_t) { x *= row < length ? 1 : 100; });
        *rows = rows->sliced(2, 0, length);
      }
      const Tensor own_mask = mask.sliced(2, 0, std::min(length, mask.dim(2))).sliced(3, 0, length);
      alone.mask = &own_mask;
      testing::for_each_target([&] { EXPECT_TRUE(starts_with(output_of(padded), output_of(alone))) << length; });
    }
  }
}

TEST(IntegerAttention, PackedSequencesHaveTheirOwnBits) {
  const int64_t lengths[] = {170, 40, 200};
  Attention packed = problem(410, 410);
  const Tensor live = Tensor::allocate(ElementType::Bool, {3, 200});
  for (int64_t i = 0; i < live.size(); ++i) live.mutable_data<bool>()[i] = i % 200 < lengths[i / 200];
  Attention alone = packed;
  packed.query_live = packed.key_live = &live;
  testing::for_each_target([&] {
    std::vector<float> expected;
    for (int64_t first = 0; const int64_t length : lengths) {
      for (Tensor Attention::* const rows : {&Attention::q, &Attention::k, &Attention::v})
        alone.*rows = (packed.*rows).sliced(2, first, length);
      std::ranges::copy(output_of(alone), std::back_inserter(expected));
      first += length;
    }
    EXPECT_TRUE(starts_with(output_of(packed), expected));
  });
}

}  // namespace
}  // namespace ortolan::impl::compute
