#include "compute/elementwise/program.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "support/each_target.h"
#include "support/guarded.h"

namespace ortolan::impl::compute {
namespace {

using testing::Guarded;

// One result has two readers, and three are live at once.
const Program kChain{3,
                     {{Opcode::Mul, 0, 1},
                      {Opcode::Abs, 2},
                      {Opcode::Sub, 1, 2},
                      {Opcode::Add, 3, 4},
                      {Opcode::Max, 6, 5},
                      {Opcode::Clip, 7, 0, -0.5F, 1},
                      {Opcode::Sub, 8, 3}}};

float chain(float a, float b, float c) {
  return std::clamp(std::max((a * b) + std::abs(c), b - c), -0.5F, 1.0F) - (a * b);
}

TEST(Program, PrintsAsAnExpression) {
  EXPECT_EQ(to_string(Program()), "x0");
  EXPECT_EQ(to_string(kChain), "x3 = mul(x0, x1); sub(clip(max(add(x3, abs(x2)), sub(x1, x2)), -0.5, 1), x3)");
}

TEST(Program, RunsInPlaceOnPaddedRowsWithBroadcastOperands) {
  testing::for_each_target([] {
    for (const int64_t rows : {1, 3, 70}) {
      for (const int64_t columns : {1, 3, 7, 8, 17, 33, 47, 1025}) {
        const int64_t stride = columns + 2;
        const int64_t size = (rows * stride) - 2;
        const Guarded<float> before(size, 1);
        const Guarded<float> block(size, 1);
        const Guarded<float> row(columns, 2);
        const Guarded<float> column(rows, 3);
        const std::array<Operand, 3> operands{{{block.data(), stride, 1}, {row.data(), 0, 1}, {column.data(), 1, 0}}};
        run(kChain, operands, rows, columns, block.data(), stride);
        for (int64_t i = 0; i < size; ++i) {
          const bool is_padding = i % stride >= columns;
          ASSERT_EQ(block[i], is_padding ? before[i] : chain(before[i], row[i % stride], column[i / stride]));
        }
      }
    }
  });
}

TEST(Program, RunsOnTensorsWithAnyStrides) {
  testing::for_each_target([] {
    for (const Shape& shape : {Shape{2, 700, 3}, Shape{3, 5, 37}, Shape{2, 40, 130}, Shape{1, 1, 1}}) {
      const Guarded<float> numbers(element_count(shape), 1);
      const Guarded<float> results(element_count(shape));
      const Tensor dense(ElementType::Float32, shape, numbers.data());
      const Tensor transposed = dense.reshaped({shape[2], shape[1], shape[0]}).permuted({2, 1, 0});
      const Tensor reversed = dense.sliced(2, shape[2] - 1, shape[2], -1);
      for (const Tensor& a : {dense, transposed, reversed}) {
        const Tensor b = dense.sliced(1, 0, 1).broadcast_to(shape);
        const Tensor c = dense.sliced(2, 0, 1).broadcast_to(shape);
        run(kChain, std::array{&a, &b, &c}, Tensor(ElementType::Float32, shape, results.data()), single_thread());
        for (int64_t i = 0; i < a.size(); ++i) {
          const auto at = [i](const Tensor& tensor) { return static_cast<float>(tensor.number_at(i)); };
          ASSERT_EQ(results[i], chain(at(a), at(b), at(c)));
        }
      }
    }
  });
}

TEST(Program, GivesAnElementTheSameBitsWhereverItIs) {
  constexpr int64_t kCount = 45;
  testing::for_each_target([] {
    const Guarded<float> x(kCount, 1, -4, 4);
    const Guarded<float> together(kCount);
    for (int opcode = 0; opcode <= static_cast<int>(Opcode::PowAlpha); ++opcode) {
      for (const float alpha : {2.0F, 3.0F, 4.0F, -1.0F, 0.5F, -0.5F, 1.7F}) {
        const Program program{2, {{static_cast<Opcode>(opcode), 0, 1, alpha, 2.5F}}};
        run(program, std::array<Operand, 2>{{{x.data(), 0, 1}, {&alpha, 0, 0}}}, 1, kCount, together.data(), 0);
        for (int64_t i = 0; i < kCount; ++i) {
          float alone = 0;
          run(program, std::array<Operand, 2>{{{&x[i], 0, 0}, {&alpha, 0, 1}}}, 1, 1, &alone, 0);
          if (std::isnan(alone) && std::isnan(together[i])) continue;
          ASSERT_EQ(std::bit_cast<uint32_t>(alone), std::bit_cast<uint32_t>(together[i])) << to_string(program);
        }
      }
    }
  });
}

}  // namespace
}  // namespace ortolan::impl::compute
