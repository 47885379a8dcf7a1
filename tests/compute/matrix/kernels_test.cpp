// Every kernel of the list, on every target, through the same cases.

#include <gtest/gtest.h>

#include <algorithm>

#include "parallel/thread_pool.h"
#include "support/each_target.h"
#include "support/matrix_case.h"

namespace ortolan::impl::compute {
namespace {

using testing::Guarded;
using testing::MatrixShape;
using testing::RandomMatrix;
using testing::RandomRows;

class EachKernel : public ::testing::TestWithParam<std::tuple<Target, size_t>> {
 protected:
  static const MatrixKernel& kernel() { return matrix_kernels()[std::get<1>(GetParam())]; }

  void SetUp() override {
    const Target target = std::get<0>(GetParam());
    if (!testing::is_tested(target)) GTEST_SKIP() << "this CPU lacks the target";
    set_current_target(target);
    if (!kernel().is_available()) GTEST_SKIP() << "this CPU lacks the kernel's instructions on this target";
  }
  void TearDown() override { set_current_target(before_); }

  /// Calls `body(shape, bits)`.
  template <class Body>
  static void for_each_case(const Body& body) {
    for (const MatrixShape& shape : {MatrixShape{1, 1, 1},
                                     {.rows = 1, .channels = 211, .columns = 117, .block_size = 64},
                                     {1, 512, 600},
                                     {2, 40, 16},
                                     {3, 211, 81},
                                     {.rows = 11, .channels = 533, .columns = 32, .block_size = 128},
                                     {.rows = 9, .channels = 1100, .columns = 35, .block_size = 16},
                                     {29, 96, 150},
                                     {211, 64, 24},
                                     {71, 300, 49},
                                     {.rows = 67, .channels = 100, .columns = 40, .taps = 3},
                                     {.rows = 53, .channels = 19, .columns = 70, .taps = 3},
                                     {.rows = 77, .channels = 48, .columns = 60, .taps = 2, .groups = 3}}) {
      if (!testing::takes(kernel(), shape)) continue;
      for (const int bits : testing::weight_widths(kernel())) {
        SCOPED_TRACE(::testing::Message()
                     << shape.rows << " x " << shape.depth() << " x " << shape.columns << ", " << bits << " bits");
        body(shape, bits);
      }
    }
  }

 private:
  Target before_ = current_target();
};

/// Whether the kernel takes the products, and so has run.
bool try_multiply(const MatrixKernel& kernel, const Rows& rows, std::span<const Product> products,
                  const Threads& threads) {
  const bool takes = kernel.takes(rows, products[0].matrix);
  if (takes) kernel.multiply(rows, products, threads);
  return takes;
}

TEST_P(EachKernel, MatchesThePlainSum) {
  int cases = 0;
  for_each_case([&](const MatrixShape& shape, int bits) {
    const RandomRows a(kernel(), shape);
    const Guarded<float> bias(shape.columns, 3);
    const Guarded<float> c(shape.rows * shape.columns);
    for (const unsigned seed : {4, 5}) {
      const RandomMatrix b(kernel(), shape, bits, seed);
      if (!try_multiply(kernel(), a.rows(), {{b.product({c.data(), shape.columns, bias.data()})}}, single_thread()))
        return;
      ++cases;
      for (int64_t i = 0; i < shape.rows * shape.columns; ++i) {
        const int64_t column = i % shape.columns;
        double sum = bias[column];
        double magnitude = 1;
        double squares = 0;
        for (int64_t k = 0; k < shape.depth(); ++k) {
          const double term = double{a.at(i / shape.columns, k, column)} * b.at(k, column);
          sum += term;
          magnitude += std::abs(term);
          squares += term * term;
        }
        ASSERT_NEAR(c[i], sum, 1e-6 * magnitude + testing::rounding_error(kernel()) * std::sqrt(squares))
            << "element " << i;
      }
    }
  });
  EXPECT_GE(cases, 10);
}

/// One job on three threads, against each product by itself and then its epilogue by hand. The second is a gate on the
/// first, and the third has an epilogue that a float tile does in registers.
TEST_P(EachKernel, MergingThreadsAndEpiloguesKeepEveryBit) {
  const PoolThreads threads(3);
  for_each_case([&](const MatrixShape& shape, int bits) {
    const int64_t size = shape.rows * shape.columns;
    const RandomRows a(kernel(), shape);
    const std::array<RandomMatrix, 3> b{
        {{kernel(), shape, bits, 4}, {kernel(), shape, bits, 5}, {kernel(), shape, bits, 6}}};
    const Guarded<float> bias(shape.columns, 3);
    const Guarded<float> addend(size, 7, -99, 99);
    const Guarded<float> alone(3 * size);
    const Guarded<float> merged(3 * size);
    const Program gate{2, {{Opcode::Abs, 0}, {Opcode::Mul, 2, 1}}};
    const Program residual{2, {{Opcode::Add, 0, 1}, {Opcode::Relu, 2}}};
    const EpilogueOperand first{merged.data(), shape.columns, 1};
    const EpilogueOperand added{addend.data(), shape.columns, 1};
    const std::array products{b[0].product({&merged[0], shape.columns, bias.data()}),
                              b[1].product({&merged[size], shape.columns, bias.data(), &gate, {&first, 1}}),
                              b[2].product({&merged[2 * size], shape.columns, bias.data(), &residual, {&added, 1}})};
    if (!try_multiply(kernel(), a.rows(), products, threads)) return;
    for (int64_t i = 0; i < 3; ++i)
      kernel().multiply(a.rows(), {{b[i].product({&alone[i * size], shape.columns, bias.data()})}}, single_thread());
    for (int64_t i = 0; i < size; ++i) {
      ASSERT_EQ(merged[i], alone[i]) << i;
      ASSERT_EQ(merged[size + i], std::abs(alone[size + i]) * alone[i]) << i;
      ASSERT_EQ(merged[2 * size + i], std::max(alone[2 * size + i] + addend[i], 0.0F)) << i;
    }
  });
}

/// The last row by itself goes to the slowest kernel of the format, which every CPU has. But those for rotated integers
/// each round in their own way.
TEST_P(EachKernel, ARowHasTheSameBitsAloneOnThePortableKernel) {
  const auto has_the_format = [](const MatrixKernel& other) { return other.format.index() == kernel().format.index(); };
  const MatrixKernel& portable =
      testing::is_one_of<RotatedKernel>(kernel())
          ? kernel()
          : *std::find_if(matrix_kernels().rbegin(), matrix_kernels().rend(), has_the_format);
  for_each_case([&](const MatrixShape& shape, int bits) {
    const RandomRows a(kernel(), shape);
    const Guarded<float> bias(shape.columns, 3);
    const Guarded<float> all(shape.rows * shape.columns);
    const Guarded<float> last(shape.rows * shape.columns);
    const RandomMatrix own(kernel(), shape, bits, 5);
    const RandomMatrix same(portable, shape, bits, 5);
    if (!try_multiply(kernel(), a.rows(), {{own.product({all.data(), shape.columns, bias.data()})}}, single_thread()))
      return;
    Rows one = a.rows();
    one.first = shape.rows - 1;
    portable.multiply(one, {{same.product({last.data(), shape.columns, bias.data()})}}, single_thread());
    for (int64_t i = 0; i < shape.rows * shape.columns; ++i)
      ASSERT_EQ(last[i], i < one.first * shape.columns ? 0 : all[i]) << i;
  });
}

#ifdef __x86_64__
constexpr std::array kTargets{Target::Sse4, Target::Avx2, Target::Avx512};
#else
constexpr std::array kTargets{Target::Neon};
#endif

INSTANTIATE_TEST_SUITE_P(Matrix, EachKernel,
                         ::testing::Combine(::testing::ValuesIn(kTargets),
                                            ::testing::Range<size_t>(0, matrix_kernels().size())),
                         [](const auto& each) {
                           return to_string(std::get<0>(each.param)) + "_" +
                                  std::string(matrix_kernels()[std::get<1>(each.param)].name);
                         });

TEST(LowBit, PackingIsReversible) {
  const StoredCodes layout{.columns = 19, .column_bytes = 7};
  const Guarded<uint8_t> codes(layout.columns * layout.column_bytes, 1, 0, 256);
  const Guarded<uint8_t> restored(layout.columns * layout.column_bytes);
  unpack_codes(layout, pack_codes(layout, std::as_bytes(codes.span()).data()),
               reinterpret_cast<std::byte*>(restored.data()));
  EXPECT_TRUE(std::ranges::equal(codes.span(), restored.span()));
}

}  // namespace
}  // namespace ortolan::impl::compute
