#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "compute/matrix/rotated/layout.h"
#include "support/each_target.h"
#include "support/guarded.h"

namespace ortolan::impl::compute {
namespace {

using Floats = std::vector<float>;

template <class Body>
void for_each_kernel(const Body& body) {
  testing::for_each_target([&] {
    for (const MatrixKernel& kernel : matrix_kernels()) {
      const auto* rotated = std::get_if<RotatedKernel>(&kernel.format);
      if (rotated == nullptr || !kernel.is_available()) continue;
      SCOPED_TRACE(kernel.name);
      body(kernel, rotated->bits == 8 ? 0.02 : 2e-4);
    }
  });
}

Floats gaussian(int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> spread;
  Floats floats(count);
  for (float& x : floats) x = spread(random);
  return floats;
}

Buffer pack(const MatrixKernel& kernel, const Floats& weights, int64_t depth) {
  return pack_rotated_matrix({{ElementType::Float32, depth, std::ssize(weights) / depth, true}}, kernel,
                             std::as_bytes(std::span(weights)).data());
}

/// [rows, depth] times the transpose of [columns, depth].
Floats product(const MatrixKernel& kernel, const Floats& a, const Floats& weights, int64_t depth) {
  const int64_t columns = std::ssize(weights) / depth;
  const Buffer packed = pack(kernel, weights, depth);
  Floats c(a.size() / depth * columns);
  multiply({.data = a.data(), .count = std::ssize(a) / depth, .channels = depth},
           {RotatedMatrix{&kernel, packed.data()}, columns, {c.data(), columns}}, single_thread());
  return c;
}

/// The largest relative L2 error of a row.
double worst_error(const MatrixKernel& kernel, const Floats& a, const Floats& weights, int64_t depth) {
  const Floats c = product(kernel, a, weights, depth);
  const int64_t columns = std::ssize(weights) / depth;
  double worst = 0;
  for (int64_t row = 0; row * depth < std::ssize(a); ++row) {
    double error = 0;
    double size = 0;
    for (int64_t column = 0; column < columns; ++column) {
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += double{a[row * depth + k]} * weights[column * depth + k];
      error += std::pow(c[row * columns + column] - sum, 2);
      size += sum * sum;
    }
    worst = std::isnan(error) ? INFINITY : std::max(worst, std::sqrt(error / size));
  }
  return worst;
}

/// A sum is largest where a row equals a column. These are chosen so that, once rotated, they also put all their size
/// into one pair, one partial sum or one turn, or spread it evenly.
TEST(Rotated, NoSumOverflowsAtItsLimit) {
  for_each_kernel([](const MatrixKernel& kernel, double error) {
    constexpr int64_t kDepth = kGroupChannels;
    const Buffer plain = pack(kernel, Floats(kDepth, 1), kDepth);
    const float* const signs = plain.as<float>();
    Floats both;
    for (const int64_t length : {1, 2, 4, 8, 32, 128}) {
      for (const int64_t pairs_apart : {1, 2}) {
        for (const float sign : {1.0F, -1.0F}) {
          Floats rotated(kDepth);
          for (int64_t k = 0; k < length; ++k) rotated[k] = k / 2 % pairs_apart == 0 ? sign : 0;
          rotate_group(rotated.data(), kDepth);
          for (int64_t k = 0; k < kDepth; ++k) both.push_back(rotated[k] * signs[k]);
        }
      }
    }
    // Other columns make all channels alike, so that balancing leaves these as they are.
    Floats weights = both;
    for (const float x : gaussian(200 * kDepth, 1)) weights.push_back(std::copysign(100.0F, x));
    const Floats c = product(kernel, both, weights, kDepth);
    const int64_t count = std::ssize(both) / kDepth;
    const auto dot = [&](int64_t i, int64_t j) {
      return std::inner_product(&both[i * kDepth], &both[i * kDepth] + kDepth, &both[j * kDepth], 0.0);
    };
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t j = 0; j < count; ++j)
        ASSERT_NEAR(c[i * (count + 200) + j], dot(i, j), error * std::sqrt(dot(i, i) * dot(j, j))) << i << ", " << j;
    }
  });
}

TEST(Rotated, KeepsItsBoundOnAwkwardData) {
  for_each_kernel([](const MatrixKernel& kernel, double error) {
    constexpr int64_t kDepth = 200;
    const auto check = [&](const char* what, const auto& change_row, const auto& change_weight, double allowance = 1) {
      Floats a = gaussian(7 * kDepth, 1);
      Floats weights = gaussian(90 * kDepth, 2);
      for (int64_t i = 0; i < std::ssize(a); ++i) a[i] = change_row(a[i], i % kDepth);
      for (int64_t i = 0; i < std::ssize(weights); ++i) weights[i] = change_weight(weights[i], i % kDepth);
      EXPECT_LT(worst_error(kernel, a, weights, kDepth), allowance * error) << what;
    };
    const auto same = [](float x, int64_t) { return x; };
    const auto scale_of = [](int64_t k) { return k % 3 == 0 ? 1e5F : k % 3 == 1 ? 1e-3F : 1; };
    check("outliers", [](float x, int64_t k) { return k % 97 == 5 ? 1000 * x : x; }, same);
    // Balancing leaves a factor of 2 each way.
    check(
        "raw features", [&](float x, int64_t k) { return x * scale_of(k); },
        [&](float x, int64_t k) { return x / scale_of(k); }, 1.5);
    check("unscaled features", [&](float x, int64_t k) { return x * scale_of(k); }, same);
    check(
        "ignored features", [](float x, int64_t k) { return k % 4 == 0 ? 1e6F * x : x; },
        [](float x, int64_t k) { return k % 4 == 0 ? 0 : x; });
    check("a large mean", [](float x, int64_t) { return x + 1000; }, same);
    check("huge rows", [](float x, int64_t) { return x * 1e25F; }, [](float x, int64_t) { return x * 1e-3F; });
    check("tiny rows", [](float x, int64_t) { return x * 1e-25F; }, same);
  });
}

TEST(Rotated, WhatIsNotFiniteStaysInItsRowOrColumn) {
  for_each_kernel([](const MatrixKernel& kernel, double error) {
    constexpr int64_t kDepth = 160;
    constexpr int64_t kColumns = 40;
    const Floats a = gaussian(8 * kDepth, 1);
    const Floats weights = gaussian(kColumns * kDepth, 2);
    const Floats clean = product(kernel, a, weights, kDepth);
    for (const float spoiler : {NAN, INFINITY, -INFINITY}) {
      Floats spoilt = a;
      spoilt[3 * kDepth + 150] = spoiler;
      const Floats c = product(kernel, spoilt, weights, kDepth);
      for (size_t i = 0; i < c.size(); ++i)
        ASSERT_TRUE(i / kColumns == 3 ? !std::isfinite(c[i]) : c[i] == clean[i]) << i;
      spoilt = weights;
      spoilt[17 * kDepth + 9] = spoiler;
      const Floats d = product(kernel, a, spoilt, kDepth);
      for (size_t i = 0; i < d.size(); ++i)
        ASSERT_TRUE(i % kColumns == 17 ? !std::isfinite(d[i])
                                       : std::abs(d[i] - clean[i]) < 5 * error * std::sqrt(kDepth))
            << i;
    }
  });
}

TEST(Rotated, UnpacksNearlyWhatWasStored) {
  for_each_kernel([](const MatrixKernel& kernel, double error) {
    for (const StoredRotatedMatrix& matrix : {StoredRotatedMatrix{{ElementType::Float32, 300, 21, false, 2}},
                                              {{ElementType::Float32, 3 * 50, 35, true}, 3}}) {
      const testing::Guarded<float> stored(matrix.count * matrix.depth * matrix.columns, 1);
      const testing::Guarded<float> restored(std::ssize(stored.span()));
      const Buffer packed = pack_rotated_matrix(matrix, kernel, std::as_bytes(stored.span()).data());
      unpack_rotated_matrix(matrix, kernel, packed, reinterpret_cast<std::byte*>(restored.data()));
      for (int64_t i = 0; i < std::ssize(stored.span()); ++i) ASSERT_NEAR(restored[i], stored[i], 2 * error) << i;
    }
  });
}

}  // namespace
}  // namespace ortolan::impl::compute
