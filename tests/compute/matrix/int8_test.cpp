#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "compute/matrix/int8/acc16.h"
#include "compute/matrix/kernel.h"
#include "support/each_target.h"
#include "support/guarded.h"

namespace ortolan::impl::compute {
namespace {

using testing::for_each_target;
using testing::Guarded;

int number_of(uint8_t byte, ElementType type) { return type == ElementType::Int8 ? static_cast<int8_t>(byte) : byte; }

const std::byte* bytes_of(const Guarded<uint8_t>& array) { return reinterpret_cast<const std::byte*>(array.data()); }

const MatrixKernel& acc16() { return *std::ranges::find(matrix_kernels(), "int8_acc16", &MatrixKernel::name); }

void multiply_bytes(const MatrixKernel& kernel, const Rows& rows, const StoredInt8Matrix& matrix,
                    const Guarded<uint8_t>& weights, const int32_t* zero_points, const Guarded<int32_t>& sums) {
  const Buffer packed = pack_int8_matrix(matrix, kernel, bytes_of(weights));
  const Product product{
      Int8Matrix{matrix, packed.data(), zero_points}, matrix.all_columns(), {sums.data(), matrix.all_columns()}};
  kernel.multiply(rows, {&product, 1}, single_thread());
}

struct Case {
  int64_t rows, depth, columns;
  /// One weight in this many is at an end of its range.
  int extreme_every;
};

void expect_exact(const Case& test, ElementType left, ElementType right, const MatrixKernel& kernel) {
  const Guarded<uint8_t> a(test.rows * test.depth, 1, 0, 256);
  const Guarded<uint8_t> b(test.depth * test.columns, 2, 108, 148);
  const Guarded<int32_t> b_zero(test.columns, 3, 0, 128);
  const Guarded<int32_t> c(test.rows * test.columns);
  for (size_t i = 0; i < a.span().size(); i += 2) a.span()[i] = left == ElementType::Int8 ? 127 : 255;
  for (size_t i = 0; i < b.span().size(); i += test.extreme_every) b.span()[i] = i / 7 % 3 == 0 ? 0 : 255;
  for (uint8_t& weight : b.span()) weight ^= right == ElementType::Int8 ? 0x80 : 0;

  const StoredInt8Matrix matrix{right, test.depth, test.columns};
  constexpr int kZero = 100;
  multiply_bytes(kernel,
                 {.type = left, .data = a.data(), .count = test.rows, .channels = test.depth, .zero_point = kZero},
                 matrix, b, b_zero.data(), c);
  for (int64_t i = 0; i < test.rows * test.columns; ++i) {
    const int64_t column = i % test.columns;
    int64_t sum = 0;
    for (int64_t k = 0; k < test.depth; ++k) {
      sum += int64_t{number_of(a[i / test.columns * test.depth + k], left) - kZero} *
             (number_of(b[k * test.columns + column], right) - b_zero[column]);
    }
    ASSERT_EQ(c[i], sum) << "element " << i << " of " << test.rows << " x " << test.depth << " x " << test.columns;
  }
  const Guarded<uint8_t> restored(test.depth * test.columns);
  unpack_int8_matrix(matrix, kernel, pack_int8_matrix(matrix, kernel, bytes_of(b)),
                     reinterpret_cast<std::byte*>(restored.data()));
  EXPECT_TRUE(std::ranges::equal(restored.span(), b.span()));
}

TEST(Int8, EveryKernelIsExactForEveryPairing) {
  for_each_target([] {
    for (const MatrixKernel& kernel : matrix_kernels()) {
      if (!std::holds_alternative<Int8Kernel>(kernel.format) || !kernel.is_available()) continue;
      SCOPED_TRACE(kernel.name);
      for (const Case& test :
           {Case{1, 1, 1, 1}, Case{1, 600, 300, 3}, Case{2, 96, 40, 9}, Case{4, 200, 40, 97}, Case{150, 40, 70, 5},
            Case{7, 8, 17, 1}, Case{23, 24, 33, 1}, Case{67, 131, 70, 3}, Case{64, 72, 130, 11}, Case{31, 256, 16, 97},
            Case{5, 1700, 20, 61}, Case{14, 1100, 20, 2}}) {
        for (const ElementType left : kBytes.members()) {
          for (const ElementType right : kBytes.members()) expect_exact(test, left, right, kernel);
        }
      }
    }
  });
}

/// Equal factors in a few places make the bound on a partial sum tight, so one that is too long by a step would
/// overflow.
TEST(Int8, PartialSumsAreExactAtTheirLimits) {
  for_each_target([] {
    constexpr int64_t kRows = 3 * 256 + 2;
    constexpr int64_t kDepth = 3 * kNormDepth;
    const Guarded<uint8_t> a(kRows * kDepth);
    const Guarded<uint8_t> b(kDepth);
    const Guarded<int32_t> c(kRows);
    for (const int64_t every : {4, 8, 12, 16, 32}) {
      const auto is_used = [=](int64_t k) { return k % kNormDepth % every / 2 == every / 4 % 2; };
      for (int64_t i = 0; i < kRows * kDepth; ++i) {
        const int64_t row = i / kDepth;
        a.span()[i] = is_used(i % kDepth) && row % 3 == row / 3 % 3 ? static_cast<uint8_t>(row / 3) : 0;
      }
      for (const int weight : {-128, -65, -32, -9, 8, 17, 33, 64, 127}) {
        for (int64_t k = 0; k < kDepth; ++k) b.span()[k] = static_cast<uint8_t>(is_used(k) ? weight : 0);
        const StoredInt8Matrix matrix{ElementType::Int8, kDepth, 1};
        multiply_bytes(acc16(), {ElementType::UInt8, a.data(), kRows, kDepth}, matrix, b, nullptr, c);
        for (int64_t row = 0; row < kRows; ++row) {
          int sum = 0;
          for (int64_t k = 0; k < kDepth; ++k) sum += a[row * kDepth + k] * weight;
          ASSERT_EQ(c[row], sum) << "row " << row << ", weight " << weight << " in every " << every;
        }
      }
    }
  });
}

/// Most rows lie on the zero point, so that centring is chosen. In the others, the distances from it have the signs of
/// the weights, which makes the bound tight; and where all weights have one sign, a plain partial sum would overflow.
TEST(Int8, CentredPartialSumsAreExactAtTheirLimits) {
  if (!acc16().is_available()) GTEST_SKIP() << "only x86 centres its partial sums";
  for_each_target([] {
    constexpr int64_t kRows = 50;
    constexpr int64_t kDepth = 70 * kNormDepth;
    const Guarded<uint8_t> a(kRows * kDepth);
    const Guarded<uint8_t> b(kDepth);
    const Guarded<int32_t> c(kRows);
    const StoredInt8Matrix matrix{ElementType::Int8, kDepth, 1};
    for (const int zero : {64, 128, 200}) {
      for (const int size : {30, 60, 100, 127}) {
        for (const int64_t negative_from : {int64_t{0}, kNormDepth / 2, kNormDepth}) {
          const auto sign = [=](int64_t k) { return k % kNormDepth < negative_from ? 1 : -1; };
          for (int64_t k = 0; k < kDepth; ++k) b.span()[k] = static_cast<uint8_t>(sign(k) * size);
          for (int64_t i = 0; i < kRows * kDepth; ++i) {
            const int64_t row = i / kDepth;
            const int64_t distance = row % 12 < 3 ? 0 : (i % kDepth / kNormDepth + row / 3) * (row % 2 == 0 ? 1 : -1);
            a.span()[i] = static_cast<uint8_t>(std::clamp<int64_t>(zero + sign(i) * distance, 0, 255));
          }
          multiply_bytes(
              acc16(),
              {.type = ElementType::UInt8, .data = a.data(), .count = kRows, .channels = kDepth, .zero_point = zero},
              matrix, b, nullptr, c);
          for (int64_t row = 0; row < kRows; ++row) {
            int sum = 0;
            for (int64_t k = 0; k < kDepth; ++k) sum += (a[row * kDepth + k] - zero) * sign(k) * size;
            ASSERT_EQ(c[row], sum) << "row " << row << ", weights of " << size << " about " << zero;
          }
        }
      }
    }
  });
}

/// The largest bytes may meet two weights of up to 64 in 16 bits. With few columns, no row's norms are taken.
TEST(Int8, PairsAreExactAtTheirLimit) {
  if (!acc16().is_available()) GTEST_SKIP() << "only x86 multiplies in pairs";
  for_each_target([] {
    constexpr int64_t kDepth = 3 * kNormDepth;
    const StoredInt8Matrix matrix{ElementType::Int8, kDepth, 1};
    for (const int64_t rows : {1, 13, 50}) {
      const Guarded<uint8_t> a(rows * kDepth);
      const Guarded<uint8_t> b(kDepth);
      const Guarded<int32_t> c(rows);
      std::ranges::fill(a.span(), UINT8_MAX);
      for (const int weight : {-128, -65, -64, 63, 64, 65, 127}) {
        // Only the last block may pass the limit.
        std::ranges::fill(b.span(), 60);
        std::ranges::fill(b.span().last(kNormDepth), static_cast<uint8_t>(weight));
        multiply_bytes(
            acc16(),
            {.type = ElementType::UInt8, .data = a.data(), .count = rows, .channels = kDepth, .zero_point = 99}, matrix,
            b, nullptr, c);
        for (int64_t row = 0; row < rows; ++row)
          ASSERT_EQ(c[row], (UINT8_MAX - 99) * kNormDepth * (2 * 60 + weight)) << rows << " rows, weight " << weight;
      }
    }
  });
}

/// A depthwise convolution of one signed image, whose zero point is 3, by unsigned weights.
void expect_exact_depthwise(const WindowAxis& down, const WindowAxis& along, int64_t channels, bool is_symmetric) {
  const Window window{down, along};
  const int64_t taps = down.kernel * along.kernel;
  const int64_t pixels = down.output * along.output;
  const Guarded<uint8_t> x(down.input * along.input * channels, 1, 0, 256);
  const Guarded<uint8_t> w(channels * taps, 2, 0, 256);
  const Guarded<int32_t> w_zero(channels, 3, 0, 256);
  const Guarded<int32_t> y(pixels * channels);
  const StoredInt8Matrix matrix{ElementType::UInt8, 1, 1, true, taps, channels};
  multiply_bytes(kernel_for(matrix),
                 {.type = ElementType::Int8,
                  .data = x.data(),
                  .count = pixels,
                  .channels = channels,
                  .window = &window,
                  .groups = channels,
                  .zero_point = 3},
                 matrix, w, is_symmetric ? nullptr : w_zero.data(), y);
  for (int64_t i = 0; i < pixels * channels; ++i) {
    const int64_t channel = i % channels;
    int sum = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t row = down.position(i / channels / along.output, tap / along.kernel);
      const int64_t column = along.position(i / channels % along.output, tap % along.kernel);
      if (!down.contains(row) || !along.contains(column)) continue;
      sum += (static_cast<int8_t>(x[(row * along.input + column) * channels + channel]) - 3) *
             (w[channel * taps + tap] - (is_symmetric ? 128 : w_zero[channel]));
    }
    ASSERT_EQ(y[i], sum) << "element " << i << " with " << channels << " channels and " << taps << " taps";
  }
}

TEST(Int8, DepthwiseSumsAreExact) {
  const WindowAxis same{.input = 9, .output = 9, .kernel = 3, .pad_before = 1, .pad_after = 1};
  const WindowAxis strided{.input = 6, .output = 3, .kernel = 5, .stride = 2, .pad_before = 2, .pad_after = 2};
  const WindowAxis dilated{.input = 70, .output = 75, .kernel = 2, .dilation = 3, .pad_before = 8};
  const WindowAxis gapped{
      .input = 30, .output = 9, .kernel = 3, .stride = 2, .dilation = 20, .pad_before = 15, .pad_after = 12};
  for_each_target([&] {
    for (const int64_t channels : {3, 16, 32, 48, 87, 144}) {
      for (const bool is_symmetric : {false, true}) {
        expect_exact_depthwise(same, same, channels, is_symmetric);
        expect_exact_depthwise(strided, dilated, channels, is_symmetric);
        expect_exact_depthwise(dilated, strided, channels, is_symmetric);
        expect_exact_depthwise(same, gapped, channels, is_symmetric);
      }
    }
  });
}

/// Compares the bytes that a micro-kernel writes with those that the epilogue makes of its sums.
void expect_requantized(const Rows& rows, const StoredInt8Matrix& matrix, bool has_residual) {
  const int64_t columns = matrix.all_columns();
  const Guarded<uint8_t> weights(matrix.size(), 2, 0, 256);
  const Guarded<float> scales(columns, 3, 0.001F, 0.01F);
  const Guarded<float> bias(columns, 4, -20, 20);
  const Guarded<uint8_t> addends(rows.count * columns, 5, 0, 256);
  const Guarded<int32_t> sums(rows.count * columns);
  const Guarded<uint8_t> expected(rows.count * columns);
  const Guarded<uint8_t> found(rows.count * columns);
  Epilogue epilogue{.output = expected.data(),
                    .row_stride = columns,
                    .bias = bias.data(),
                    .scales = scales.data(),
                    .quantization = Quantization{ElementType::Int8, 0.5F, -7}};
  if (has_residual)
    epilogue.residual = {addends.data(), {ElementType::UInt8, 0.3F, 90}, {ElementType::UInt8, 0.7F, 110}};
  const MatrixKernel& kernel = kernel_for(matrix);
  multiply_bytes(kernel, rows, matrix, weights, nullptr, sums);
  epilogue.finish(sums.data(), columns, {0, rows.count}, {0, columns});
  epilogue.output = found.data();
  const Buffer packed = pack_int8_matrix(matrix, kernel, bytes_of(weights));
  multiply(rows, {Int8Matrix{matrix, packed.data()}, columns, epilogue}, single_thread());
  EXPECT_TRUE(std::ranges::equal(found.span(), expected.span())) << rows.count << " x " << columns;
}

TEST(Int8, TilesRequantizeAsTheEpilogueDoes) {
  for_each_target([] {
    for (const int64_t columns : {5, 24, 32, 87, 144}) {
      for (const int64_t count : {1, 11, 26}) {
        const Guarded<uint8_t> x(count * columns, 1, 0, 256);
        const Window window{{.input = count, .output = count, .kernel = 3, .pad_before = 1, .pad_after = 1}};
        for (const bool has_residual : {false, true}) {
          Rows rows{
              .type = ElementType::UInt8, .data = x.data(), .count = count, .channels = columns, .zero_point = 120};
          expect_requantized(rows, {ElementType::Int8, columns, columns}, has_residual);
          rows.window = &window;
          rows.groups = columns;
          expect_requantized(rows, {ElementType::Int8, 1, 1, true, 3, columns}, has_residual);
        }
      }
    }
  });
}

TEST(Int8, LooksUpEveryByte) {
  for_each_target([] {
    const Guarded<uint8_t> table(kByteCount, 1, 0, 256);
    const Guarded<uint8_t> bytes(kByteCount + 19);
    for (size_t i = 0; i < bytes.span().size(); ++i) bytes.span()[i] = static_cast<uint8_t>(7 * i);
    look_up(bytes.data(), kByteCount + 19, table.data(), bytes.data());
    for (int64_t i = 0; i < kByteCount + 19; ++i) ASSERT_EQ(bytes[i], table[7 * i % kByteCount]) << i;
  });
}

TEST(Int8, QuantizesAndDequantizesAnyLength) {
  for_each_target([] {
    for (const int64_t count : {1, 7, 16, 83}) {
      for (const ElementType type : kBytes.members()) {
        const Quantization quantization{type, 0.3F, 5};
        const Guarded<float> x(count, 1, -90, 90);
        const Guarded<uint8_t> bytes(count);
        const Guarded<float> y(count);
        quantize(x.data(), count, quantization, bytes.data());
        dequantize(bytes.data(), count, quantization, y.data());
        for (int64_t i = 0; i < count; ++i) {
          const int expected = std::clamp(static_cast<int>(std::nearbyint(x[i] / 0.3F)) + 5, quantization.lowest(),
                                          quantization.highest());
          ASSERT_EQ(number_of(bytes[i], type), expected);
          ASSERT_EQ(y[i], static_cast<float>(expected - 5) * 0.3F);
        }
        const Range range = range_with_zero(x.data(), count);
        EXPECT_EQ(range.low, std::min(0.0F, std::ranges::min(x.span())));
        EXPECT_EQ(range.high, std::max(0.0F, std::ranges::max(x.span())));
      }
    }
  });
}

}  // namespace
}  // namespace ortolan::impl::compute
