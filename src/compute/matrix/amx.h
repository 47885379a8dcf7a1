#pragma once

#include <algorithm>
#include <array>

#include "compute/matrix/int8/dot.h"
#include "compute/matrix/rotated/squares.h"

// Intel's AMX has eight tiles of 16 rows by 64 bytes, and adds the product of two to a third in one instruction. These
// kernels take the instructions as a parameter, so that the tests can give them a model of the unit.
namespace ortolan::impl::compute {

/// What `ldtilecfg` reads.
struct alignas(64) TileConfiguration {
  uint8_t palette = 1;
  uint8_t start_row = 0;
  std::array<uint8_t, 14> reserved{};
  std::array<uint16_t, 16> row_bytes{64, 64, 64, 64, 64, 64, 64, 64};
  std::array<uint8_t, 16> rows{16, 16, 16, 16, 16, 16, 16, 16};
};

/// Tiles 0 to 3 hold 32 x 32 sums, 4 and 5 their rows, and 6 and 7 their columns.
template <class Tiles>
class Amx {
 public:
  /// `is_available` says whether the unit is, and the AVX-512 target with VNNI.
  static void add_kernels(MatrixKernels& kernels, bool (*is_available)()) {
    kernels.push_back({"int8_amx",
                       Int8Kernel{.multiply_panel = multiply_panel,
                                  .tile_rows = kTileRows,
                                  .least_depth = 4 * kTileBytes,
                                  .depth_unit = kTileBytes,
                                  .pace = 4},
                       is_available});
    RotatedKernel wide = rotated_dot_product_kernel(16);
    wide.multiply_tiles = multiply_rotated<16>;
    kernels.push_back({"rotated16_amx", wide, is_available});
    RotatedKernel narrow = rotated_dot_product_kernel(8);
    narrow.multiply_tiles = multiply_rotated<8>;
    kernels.push_back({"rotated8_amx", narrow, is_available});
  }

  /// For at least a tile of rows, and a panel of 32 columns. The last tiles overlap those before them.
  static void multiply_panel_in_tiles(const PanelProduct& product) {
    const int64_t sums_stride = 4 * product.sums_row_stride;
    const int64_t last = product.rows - kTileRows;
    const int8_t* ahead = product.panel + product.depth * kSquareSide;
    const int64_t lines_ahead = ceil_div(kSquareSide, ceil_div(product.rows, kSquareSide));
    acquire();
    for (int64_t row = 0; row < product.rows; row += kSquareSide) {
      const int64_t upper = std::min(row, last);
      const int64_t lower = std::min(row + kTileRows, last);
      for_each_sum([&]<int Tile>() { Tiles::template load<Tile>(product.starts + Tile % 2 * kTileRows, 0); });
      for (int64_t k = 0; k < product.depth; k += kTileBytes) {
        for (int64_t i = 0; i < lines_ahead; ++i, ahead += kTileBytes) __builtin_prefetch(ahead, 0, 2);
        add_step<false>(product.a + upper * product.a_row_stride + k, product.a + lower * product.a_row_stride + k,
                        product.a_row_stride, product.panel + k * kSquareSide);
      }
      for_each_sum([&]<int Tile>() {
        int32_t* const first = product.sums + (Tile < 2 ? upper : lower) * product.sums_row_stride;
        Tiles::template store<Tile>(first + Tile % 2 * kTileRows, sums_stride);
      });
    }
    Tiles::release();
  }

  template <int Bits>
  static SquareUnit unit() {
    return {
        .multiply = multiply_squares<Bits>, .parts = Bits == 8 ? 1 : 3, .acquire = acquire, .release = Tiles::release};
  }

 private:
  static constexpr int64_t kTileRows = 16;
  static constexpr int64_t kTileBytes = 64;
  static constexpr int64_t kSquareStride = 4 * kSquareSide;

  /// Other code on the thread may set up the tiles in its own way, and a thread that holds them is slower to switch.
  /// So each product takes them anew, and releases them.
  static void acquire() {
    static constexpr TileConfiguration kWholeTiles;
    Tiles::configure(kWholeTiles);
  }

  template <class Visit>
  static void for_each_sum(const Visit& visit) {
    visit.template operator()<0>();
    visit.template operator()<1>();
    visit.template operator()<2>();
    visit.template operator()<3>();
  }

  /// Adds 64 steps along the depth. `columns` is [16, 32] words.
  template <bool RowsAreSigned>
  static void add_step(const void* upper_rows, const void* lower_rows, int64_t row_stride, const void* columns) {
    Tiles::template load<4>(upper_rows, row_stride);
    Tiles::template load<6>(columns, kSquareStride);
    Tiles::template multiply<0, 4, 6, RowsAreSigned>();
    Tiles::template load<7>(static_cast<const std::byte*>(columns) + kTileBytes, kSquareStride);
    Tiles::template multiply<1, 4, 7, RowsAreSigned>();
    Tiles::template load<5>(lower_rows, row_stride);
    Tiles::template multiply<2, 5, 6, RowsAreSigned>();
    Tiles::template multiply<3, 5, 7, RowsAreSigned>();
  }

  /// Part `p` of the sums has the products of plane `i` of the rows and plane `p - i` of the columns.
  template <int Bits>
  static void multiply_squares(const Square* a, const Square* b, int64_t /*rows*/, Square* sums) {
    constexpr int kPlanes = Bits / 8;
    for (int part = 0; part < 2 * kPlanes - 1; ++part) {
      for_each_sum([]<int Tile>() { Tiles::template zero<Tile>(); });
      for (int i = std::max(0, part - kPlanes + 1); i <= std::min(part, kPlanes - 1); ++i) {
        for (int64_t word = 0; word < kSquareSide; word += kTileRows)
          add_step<Bits == 16>(a[i].words[0] + word, a[i].words[kTileRows] + word, kSquareStride,
                               b[part - i].words[word]);
      }
      for_each_sum([&]<int Tile>() {
        Tiles::template store<Tile>(sums[part].words[Tile / 2 * kTileRows] + Tile % 2 * kTileRows, kSquareStride);
      });
    }
  }

  // These have not been timed, so they take only products that leave no doubt: the tiles are full, and taking and
  // releasing them is a small part of the work.

  static void multiply_panel(const PanelProduct& product) {
    constexpr int64_t kLeastBytes = 16384;
    const bool is_large = product.rows >= kSquareSide && product.rows * product.depth >= kLeastBytes;
    is_large ? multiply_panel_in_tiles(product) : multiply_natively(product);
  }

  template <int Bits>
  static void multiply_rotated(const RotatedProduct& product) {
    if (fills_squares(product, 3 * kTileRows)) return multiply_in_squares(unit<Bits>(), product);
    rotated_dot_product_kernel(Bits).multiply_tiles(product);
  }
};

}  // namespace ortolan::impl::compute
