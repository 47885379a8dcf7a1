#include "compute/matrix/matrix.h"

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "parallel/thread_pool.h"
#include "support/each_target.h"
#include "support/guarded.h"

namespace ortolan::impl::compute {
namespace {

using testing::for_each_target;
using testing::Guarded;

struct Size {
  int64_t rows, depth, columns;
};

constexpr std::array<Size, 26> kSizes{{{1, 1, 1},
                                       {1, 70, 179},
                                       {1, 35, 2112},
                                       {2, 9, 48},
                                       {3, 401, 33},
                                       {4, 5, 17},
                                       {5, 6, 80},
                                       {6, 39, 64},
                                       {7, 515, 15},
                                       {13, 0, 20},
                                       {0, 3, 4},
                                       {3, 4, 0},
                                       {25, 31, 150},
                                       {59, 803, 19},
                                       {301, 7, 70},
                                       {2, 0, 33},
                                       // Few columns, and little depth.
                                       {83, 3, 3},
                                       {48, 1, 4},
                                       {65, 6, 2},
                                       {113, 37, 1},
                                       {32, 8, 4},
                                       {40, 0, 2},
                                       {9, 2, 300},
                                       // Depths whose panels have spare rows.
                                       {1, 128, 70},
                                       {25, 128, 70},
                                       {301, 1024, 37}}};

/// The contract itself: one sequence of multiply-adds along the depth, fused wherever the target can.
float sum_in_order(const float* a, const MatrixView& b, int64_t column, int64_t depth) {
  float sum = 0;
  const bool fused = current_target() != Target::Sse4;
  for (int64_t k = 0; k < depth; ++k) {
    const float weight = b.data[k * b.row_stride + column * b.column_stride];
    sum = fused ? std::fma(a[k], weight, sum) : a[k] * weight + sum;
  }
  return sum;
}

void round_to_fit(std::span<float> weights, ElementType type) {
  if (type == ElementType::Float32) return;
  const float steps = type == ElementType::BFloat16 ? 128 : 2048;
  for (float& weight : weights) weight = std::round(weight * steps) / steps;
}

void check_product(const Size& size, ElementType fits, bool transposed, const Threads& threads) {
  const auto [rows, depth, columns] = size;
  const Guarded<float> a(rows * depth, 1);
  const Guarded<float> weights(depth * columns, 2);
  const Guarded<float> bias(columns, 3);
  const Guarded<float> addend(rows * columns, 4);
  round_to_fit(weights.span(), fits);
  const MatrixView b{weights.data(), transposed ? 1 : columns, transposed ? depth : 1};
  const Buffer packed =
      pack_matrix({ElementType::Float32, depth, columns, transposed}, std::as_bytes(weights.span()).data());
  if (depth * columns > 100) {
    ASSERT_EQ(Panels::of(packed).type, fits);
  }

  const Guarded<float> plain(rows * columns, 5);
  const Guarded<float> added(rows * columns);
  const Guarded<float> scaled(rows * columns);
  const Program add{2, {{Opcode::Add, 1, 0}}};
  const Program scale{2, {{Opcode::Mul, 0, 1}}};
  const std::array operands{EpilogueOperand{addend.data(), columns, 1}};
  const std::array products{Product{Panels::of(packed), columns, {added.data(), columns, bias.data(), &add, operands}},
                            Product{Panels::of(packed), columns, {scaled.data(), columns, nullptr, &scale, operands}},
                            Product{b, columns, {plain.data(), columns}}};
  multiply({.data = a.data(), .count = rows, .channels = depth}, products, threads);

  for (int64_t i = 0; i < rows * columns; ++i) {
    const float* row = a.data() + i / columns * depth;
    const float sum = sum_in_order(row, b, i % columns, depth);
    ASSERT_EQ(added[i], sum + bias[i % columns] + addend[i]) << i;
    ASSERT_EQ(scaled[i], sum * addend[i]) << i;
    ASSERT_EQ(plain[i], sum) << i;
  }
}

TEST(Dense, EveryPathGivesTheBitsOfOneSequence) {
  const PoolThreads threads(3);
  for_each_target([&] {
    for (const Size& size : kSizes) {
      SCOPED_TRACE(::testing::Message() << size.rows << " x " << size.depth << " x " << size.columns);
      check_product(size, ElementType::Float32, false, threads);
      check_product(size, ElementType::BFloat16, true, threads);
      check_product(size, ElementType::Float16, false, single_thread());
    }
  });
}

TEST(Dense, BatchesGiveTheSameBits) {
  for_each_target([] {
    for (const auto [rows, depth, columns] : {Size{3, 3, 3}, Size{1, 37, 1}, Size{21, 19, 1}, Size{7, 5, 18}}) {
      constexpr int64_t kCount = 7;
      const Guarded<float> a(kCount * rows * depth, 1);
      const Guarded<float> b(kCount * depth * columns, 2);
      const Guarded<float> c(kCount * rows * columns);
      matmul(Tensor(ElementType::Float32, {kCount, rows, depth}, a.data()),
             Tensor(ElementType::Float32, {kCount, depth, columns}, b.data()),
             Tensor(ElementType::Float32, {kCount, rows, columns}, c.data()), PoolThreads(2));
      for (int64_t i = 0; i < kCount * rows * columns; ++i) {
        const MatrixView matrix{b.data() + i / (rows * columns) * depth * columns, columns};
        ASSERT_EQ(c[i], sum_in_order(a.data() + i / columns * depth, matrix, i % columns, depth));
      }
    }
  });
}

template <class T>
void check_generic(int64_t rows, int64_t depth, int64_t columns) {
  const Guarded<T> a(rows * depth, 1, -99, 99);
  const Guarded<T> b(depth * columns, 2, -99, 99);
  const Guarded<T> c(rows * columns);
  matmul(Tensor(kElementType<T>, {rows, depth}, a.data()), Tensor(kElementType<T>, {depth, columns}, b.data()),
         Tensor(kElementType<T>, {rows, columns}, c.data()), PoolThreads(2));
  for (int64_t i = 0; i < rows * columns; ++i) {
    T sum = 0;
    for (int64_t k = 0; k < depth; ++k) {
      const T left = a[i / columns * depth + k];
      const T right = b[k * columns + i % columns];
      const bool fuses = std::is_floating_point_v<T> && current_target() != Target::Sse4;
      sum = fuses ? static_cast<T>(std::fma(left, right, sum)) : sum + left * right;
    }
    ASSERT_EQ(c[i], sum) << i;
  }
}

TEST(Dense, OtherTypesSumInOrder) {
  for_each_target([] {
    for (const auto [rows, depth, columns] : {Size{1, 130, 261}, Size{131, 3, 37}, Size{5, 259, 9}, Size{2, 0, 3},
                                              Size{250, 3, 3}, Size{19, 300, 5}, Size{27, 9, 2}, Size{7, 1, 40}}) {
      check_generic<double>(rows, depth, columns);
      check_generic<int32_t>(rows, depth, columns);
      check_generic<int64_t>(rows, depth, columns);
    }
  });
}

void expect_round_trip(const StoredMatrix& matrix, std::span<const std::byte> bytes) {
  // The stored bytes need not be aligned.
  const Guarded<std::byte> stored(std::ssize(bytes) + 1);
  std::memcpy(stored.data(), bytes.data(), bytes.size());
  const Guarded<std::byte> restored(std::ssize(bytes));
  unpack_matrix(matrix, pack_matrix(matrix, stored.data()), restored.data());
  EXPECT_EQ(std::memcmp(restored.data(), bytes.data(), bytes.size()), 0);
}

TEST(Dense, PackingKeepsEveryBit) {
  for_each_target([] {
    for (const bool transposed : {false, true}) {
      const Guarded<uint16_t> halves(int64_t{2} * 261 * 19, 1, 0, 65535);
      expect_round_trip({ElementType::Float16, 261, 19, transposed, 2}, std::as_bytes(halves.span()));
      expect_round_trip({ElementType::Float16, 128, 19, transposed, 2},
                        std::as_bytes(halves.span().first(size_t{2} * 128 * 19)));
      // Zeros of either sign, denormals, infinity, NaNs, and numbers that miss a narrow type by one bit.
      for (const uint32_t last : {0U, 0x80000000U, 1U, 0x10000U, 0x33800000U, 0x7f800000U, 0x7fc00000U, 0x7f802000U,
                                  0x47800000U, 0x3f801000U}) {
        for (const ElementType fits : {ElementType::Float16, ElementType::BFloat16}) {
          const Guarded<float> floats(int64_t{2} * 21 * 19, 1);
          round_to_fit(floats.span(), fits);
          floats.span().back() = std::bit_cast<float>(last);
          expect_round_trip({ElementType::Float32, 21, 19, transposed, 2}, std::as_bytes(floats.span()));
        }
      }
    }
  });
}

TEST(Dense, WidensSpecialFloat16Weights) {
  for_each_target([] {
    const std::array<uint16_t, 4> weights{0x7c00, 0xfc00, 0x0001, 0x7e00};
    const Buffer packed = pack_matrix({ElementType::Float16, 1, 4}, std::as_bytes(std::span(weights)).data());
    const float one = 1;
    std::array<float, 4> c{};
    multiply({.data = &one, .count = 1, .channels = 1}, {Panels::of(packed), 4, {c.data(), 4}}, single_thread());
    EXPECT_EQ(c[0], INFINITY);
    EXPECT_EQ(c[1], -INFINITY);
    EXPECT_EQ(c[2], 0x1p-24F);
    EXPECT_TRUE(std::isnan(c[3]));
  });
}

}  // namespace
}  // namespace ortolan::impl::compute
