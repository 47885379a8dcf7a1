// The AMX kernels on a model of the tile instructions, against the bits of the vector kernels.

#include "compute/matrix/amx.h"

#include <gtest/gtest.h>

#include <cstring>

#include "base/system.h"
#include "support/each_target.h"
#include "support/matrix_case.h"

namespace ortolan::impl::compute {
namespace {

using testing::Guarded;
using testing::MatrixShape;

/// As Intel's manual describes them. What would fault there fails the test.
struct Model {
  static inline std::optional<TileConfiguration> configuration;
  static inline uint8_t tiles[8][16][64];
  static inline int64_t products = 0;
  /// The fault of an emulator: see scripts/test_amx.sh.
  static inline const bool kIgnoresSigns = !environment_variable("ORTOLAN_TEST_UNSIGNED_TILES").empty();

  static int number(uint8_t byte, bool is_signed) {
    return is_signed && !kIgnoresSigns && byte > 127 ? byte - 256 : byte;
  }

  static void configure(const TileConfiguration& given) {
    ASSERT_EQ(given.palette, 1);
    for (int tile = 0; tile < 16; ++tile) {
      ASSERT_LE(given.rows[tile], tile < 8 ? 16 : 0);
      ASSERT_LE(given.row_bytes[tile], tile < 8 ? 64 : 0);
    }
    configuration = given;
    std::memset(tiles, 0, sizeof tiles);
  }
  static void release() { configuration.reset(); }

  static int rows(int tile) { return configuration.value().rows[tile]; }
  static int bytes(int tile) { return configuration.value().row_bytes[tile]; }

  template <int Tile>
  static void zero() {
    for (int row = 0; row < rows(Tile); ++row) std::memset(tiles[Tile][row], 0, 64);
  }
  template <int Tile>
  static void load(const void* from, int64_t stride) {
    for (int row = 0; row < rows(Tile); ++row)
      std::memcpy(tiles[Tile][row], static_cast<const char*>(from) + row * stride, bytes(Tile));
  }
  template <int Tile>
  static void store(void* to, int64_t stride) {
    for (int row = 0; row < rows(Tile); ++row)
      std::memcpy(static_cast<char*>(to) + row * stride, tiles[Tile][row], bytes(Tile));
  }
  template <int C, int A, int B, bool IsSigned>
  static void multiply() {
    static_assert(C != A && A != B && B != C);
    ASSERT_TRUE(rows(C) == rows(A) && bytes(A) == 4 * rows(B) && bytes(B) == bytes(C));
    ++products;
    for (int64_t m = 0, depth = bytes(A); m < rows(C); ++m) {
      for (int64_t n = 0; n < bytes(C); n += 4) {
        uint32_t sum = 0;
        std::memcpy(&sum, &tiles[C][m][n], 4);
        for (int64_t k = 0; k < depth; ++k)
          sum += number(tiles[A][m][k], IsSigned) * number(tiles[B][k / 4][n + k % 4], true);
        std::memcpy(&tiles[C][m][n], &sum, 4);
      }
    }
  }
};

std::vector<float> product_on(const MatrixKernel& kernel, const MatrixShape& shape) {
  const testing::RandomRows a(kernel, shape);
  const testing::RandomMatrix b(kernel, shape, 8, 5);
  const Guarded<float> bias(shape.columns, 3);
  const Guarded<float> c(shape.rows * shape.columns);
  kernel.multiply(a.rows(), {{b.product({c.data(), shape.columns, bias.data()})}}, single_thread());
  return {c.span().begin(), c.span().end()};
}

const MatrixShape kShapes[] = {{64, 256, 64}, {83, 365, 49}, {.rows = 70, .channels = 99, .columns = 35, .taps = 3}};

void expect_same_bits(const MatrixKernel& modelled, const MatrixKernel& plain) {
  for (const MatrixShape& shape : kShapes) {
    Model::products = 0;
    EXPECT_EQ(product_on(modelled, shape), product_on(plain, shape)) << modelled.name << ", " << shape.rows << " rows";
    EXPECT_GT(Model::products, 0) << modelled.name << ", " << shape.rows << " rows";
    EXPECT_FALSE(Model::configuration) << "the tiles are still held";
  }
}

TEST(Amx, APanelHasTheExactSums) {
  constexpr int64_t kDepth = 192;
  const Guarded<int8_t> panel(kDepth * kSquareSide, 1, -128.9, 128);
  const Guarded<int32_t> starts(kSquareSide, 2, -1e6, 1e6);
  for (const int64_t rows : {16, 17, 32, 45, 50}) {
    const Guarded<uint8_t> a(rows * kDepth, 3, 0, 256);
    const Guarded<int32_t> sums(rows * kSquareSide);
    Amx<Model>::multiply_panel_in_tiles(
        {rows, kDepth, a.data(), kDepth, panel.data(), starts.data(), sums.data(), kSquareSide});
    for (int64_t i = 0; i < rows * kSquareSide; ++i) {
      const int64_t column = i % kSquareSide;
      int32_t sum = starts[column];
      for (int64_t k = 0; k < kDepth; ++k)
        sum += a[i / kSquareSide * kDepth + k] * panel[(k / 4 * kSquareSide + column) * 4 + k % 4];
      ASSERT_EQ(sums[i], sum) << rows << " rows, element " << i;
    }
  }
}

TEST(Amx, SixteenBitsInHalvesHaveTheBitsOfThePortableKernel) {
  testing::for_each_target([] {
    RotatedKernel in_tiles = portable_rotated16_kernel();
    in_tiles.multiply_tiles = [](const RotatedProduct& product) {
      multiply_in_squares(Amx<Model>::unit<16>(), product);
    };
    expect_same_bits({"in tiles", in_tiles}, {"portable", portable_rotated16_kernel()});
  });
}

TEST(Amx, EachKernelHasTheBitsOfTheVectorKernel) {
  if (current_target() != Target::Avx512 || !has_dot_product()) GTEST_SKIP() << "it needs AVX-512 with VNNI";
  MatrixKernels kernels;
  Amx<Model>::add_kernels(kernels, [] { return true; });
  expect_same_bits(kernels[0], {"portable", Int8Kernel{multiply_widened}});
  expect_same_bits(kernels[1], {"portable", portable_rotated16_kernel()});
  expect_same_bits(kernels[2], {"vectors", rotated_dot_product_kernel(8)});
}

TEST(Amx, TheInstructionsHaveTheBitsOfTheirModel) {
  MatrixKernels modelled;
  Amx<Model>::add_kernels(modelled, [] { return true; });
  for (const MatrixKernel& model : modelled) {
    const auto real = std::ranges::find(matrix_kernels(), model.name, &MatrixKernel::name);
    if (real == matrix_kernels().end() || !real->is_available()) GTEST_SKIP() << "this CPU lacks AMX";
    for (const MatrixShape& shape : kShapes)
      EXPECT_EQ(product_on(*real, shape), product_on(model, shape)) << model.name;
  }
}

}  // namespace
}  // namespace ortolan::impl::compute
