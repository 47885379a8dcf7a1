#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "base/checked.h"

// The exact products of unsigned and signed bytes that job.cpp schedules.
namespace ortolan::impl::compute {

struct Epilogue;
struct RowNorms;
struct NormLimits;

/// A panel holds this many columns on the current target.
int64_t int8_panel_columns();

/// Depths are padded to a multiple of this, at least.
inline constexpr int64_t kDotDepth = 8;

/// Memory that will be needed soon: one cache line in each row.
struct UpcomingLines {
  const std::byte* first = nullptr;
  int64_t row_stride = 0;
};

/// Where a panel's sums go if the micro-kernel itself turns them into bytes.
struct RequantizedOutput {
  /// Null, or one that `only_requantizes`.
  const Epilogue* epilogue = nullptr;
  int64_t row = 0;
  int64_t column = 0;
  /// All of the panel's, except with AVX-512.
  int64_t columns = 0;
};

/// `sums = starts + a * panel`, modulo 2^32.
struct PanelProduct {
  int64_t rows;
  int64_t depth;
  const uint8_t* a;
  int64_t a_row_stride;
  /// The panel that follows it in memory is fetched meanwhile.
  const int8_t* panel;
  /// One for each column of the panel.
  const int32_t* starts;
  int32_t* sums;
  int64_t sums_row_stride;
  std::array<UpcomingLines, 2> upcoming;
  /// For a kernel that `requantizes`. It stands in for `sums`.
  RequantizedOutput output;
  // For a kernel that needs them. A single row may have none.
  const RowNorms* norms = nullptr;
  const NormLimits* limits = nullptr;
  /// Unless it is 0, `centred_norms` are taken about it.
  uint8_t centre = 0;
  const RowNorms* centred_norms = nullptr;
  /// Or the kernel's `one_row_panels`, which follow each other, as do their starts and their sums.
  int64_t panels = 1;
};

/// The portable micro-kernel, for panels with runs of 4.
void multiply_widened(const PanelProduct& product);

/// A faster one, for factors whose sums of two neighbouring products fit 16 bits.
void multiply_paired(const PanelProduct& product);

/// Whether the current target has one instruction for four products of bytes.
bool has_dot_product();

/// The micro-kernel that uses it.
void multiply_natively(const PanelProduct& product);

/// Makes such a panel of the rows at these offsets, of which there is a multiple of 4, with each byte xor `flip`.
void fill_panel(const uint8_t* from, std::span<const int64_t> offsets, uint8_t flip, int8_t* panel);

/// Takes `factors[i] * terms[j]` off the sum in row i and column j, modulo 2^32.
void subtract_products(std::span<const int32_t> factors, std::span<const int32_t> terms, int32_t* sums,
                       int64_t row_stride);

/// Adds the first `count` of each row of signed or unsigned bytes, times its factor, to the sums, modulo 2^32.
template <class Byte>
void add_weighted_rows(std::span<const int16_t> factors, const Byte* rows, int64_t row_stride, int64_t count,
                       int32_t* sums);

/// The sum of the first `count` bytes of each row, modulo 2^32.
void sum_rows(const uint8_t* bytes, int64_t row_stride, int64_t count, std::span<int32_t> sums);

/// The dot products, modulo 2^32, of a row less its zero point with some columns, which lie one after the other.
template <class Byte>
void write_dots(const Byte* row, int32_t zero_point, int64_t depth, const int16_t* columns, std::span<int32_t> sums);

}  // namespace ortolan::impl::compute
