#include "compute/low_bit/block_gemm.h"

#include <algorithm>
#include <array>

#include "base/scratch.h"
#include "compute/float_mode.h"
#include "compute/low_bit/block_kernels.h"

// The output is cut into bands of rows, and those into panels, which threads claim. The epilogue runs on a patch of a
// few panels while it is in the cache.
namespace ortolan::impl::compute {
namespace {

constexpr int64_t kBandRows = 192;
constexpr int64_t kLargestGroup = 32;

struct Patch {
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;

  int64_t panels() const { return ceil_div(columns, kPanelColumns); }
  float* in(const BlockProduct& product) const { return product.c + (row * product.b.columns) + column; }
};

void run_program(const BlockProduct& product, const Patch& patch) {
  if (product.program == nullptr || product.program->instructions.empty()) return;
  std::array<Operand, Program::kMaxOperands> operands{Operand{patch.in(product), product.b.columns, 1}};
  size_t count = 1;
  for (Operand operand : product.operands) {
    operand.data += (patch.row * operand.row_stride) + (patch.column * operand.column_stride);
    operands[count++] = operand;
  }
  run(*product.program, std::span(operands).first(count), patch.rows, patch.columns, patch.in(product),
      product.b.columns);
}

/// Calls `multiply`, and then the epilogue, on patches of at most `most_panels` that cover the output.
void for_each_patch(const BlockProduct& product, int64_t most_panels, const Threads& threads,
                    FunctionRef<void(const Patch&)> multiply) {
  const int64_t panels = ceil_div(product.b.columns, kPanelColumns);
  const int64_t band_rows = std::min(product.rows, kBandRows);
  const int64_t cost = (band_rows + 1) * product.b.depth;
  parallel_for(threads, ceil_div(product.rows, band_rows) * panels, cost, [&](int64_t begin, int64_t end) {
    const FlushDenormals flush;
    while (begin < end) {
      const int64_t row = begin / panels * band_rows;
      const int64_t column = begin % panels * kPanelColumns;
      const Patch patch{row, std::min(band_rows, product.rows - row), column,
                        std::min(std::min(most_panels, end - begin) * kPanelColumns, product.b.columns - column)};
      multiply(patch);
      run_program(product, patch);
      begin += patch.panels();
    }
  });
}

/// Dequantizes the patch's weights a slice at a time, which the float product then finds in the cache.
void multiply_dequantized(const BlockProduct& product, const Patch& patch) {
  const BlockWeights& b = product.b;
  const int64_t slice = patch.rows <= 4 ? 96 : 512;
  const Scratch<float> parameters(patch.panels() * panel_room(b));
  const Scratch<float> floats(patch.panels() * slice * kPanelColumns);
  const Scratch<BlockPanel> panels(patch.panels());
  for (int64_t i = 0; i < panels.size(); ++i) {
    panels[i] = open_panel(b, (patch.column / kPanelColumns) + i, &parameters[i * panel_room(b)]);
  }
  for (int64_t k = 0; k < b.depth; k += slice) {
    const int64_t depth = std::min(slice, b.depth - k);
    for (int64_t i = 0; i < panels.size(); ++i)
      dequantize_panel(panels[i], k, depth, &floats[i * depth * kPanelColumns]);
    const bool adds_bias = k + depth == b.depth && product.bias != nullptr;
    const Product part{.columns = patch.columns,
                       .packed_b = {reinterpret_cast<const std::byte*>(floats.data())},
                       .c = patch.in(product),
                       .c_row_stride = b.columns,
                       .accumulates = k > 0,
                       .bias = adds_bias ? product.bias + patch.column : nullptr};
    gemm(patch.rows, depth, {product.a + (patch.row * b.depth) + k, b.depth}, part, single_thread());
  }
}

/// For a last panel of fewer than 16 columns.
void multiply_narrow_panel(const RoundedRows& a, const BlockPanel& panel, const BlockProduct& product,
                           const Patch& patch) {
  std::array<float, kPanelColumns> bias{};
  if (product.bias != nullptr) std::copy_n(product.bias + patch.column, patch.columns, bias.begin());
  const Scratch<float> whole(patch.rows * kPanelColumns);
  multiply_rounded(a, patch.rows, panel, bias.data(), whole.data(), kPanelColumns);
  for (int64_t row = 0; row < patch.rows; ++row) {
    std::copy_n(&whole[row * kPanelColumns], patch.columns, patch.in(product) + (row * product.b.columns));
  }
}

void multiply_rounded_patch(const RoundedRows& a, const BlockProduct& product, const Patch& patch) {
  const Scratch<float> parameters(panel_room(product.b));
  for (Patch rest = patch; rest.columns > 0; rest.column += kPanelColumns, rest.columns -= kPanelColumns) {
    const BlockPanel panel = open_panel(product.b, rest.column / kPanelColumns, parameters.data());
    if (rest.columns < kPanelColumns) return multiply_narrow_panel(a, panel, product, rest);
    multiply_rounded(a, rest.rows, panel, product.bias != nullptr ? product.bias + rest.column : nullptr,
                     rest.in(product), product.b.columns);
  }
}

void round_and_multiply(const BlockProduct& product, const Threads& threads) {
  const BlockWeights& b = product.b;
  const int64_t group_size = std::min(b.block_size, kLargestGroup);
  const int64_t group_count = ceil_div(b.depth, group_size);
  const Scratch<RoundedGroup> groups(product.rows * group_count);
  const Scratch<int8_t> bytes(groups.size() * group_size);
  const RoundedRows a{group_size, group_count, bytes.data(), groups.data()};
  parallel_for(threads, product.rows, 2 * b.depth, [&](int64_t begin, int64_t end) {
    const FlushDenormals flush;
    for (int64_t row = begin; row < end; ++row) round_row(product.a + (row * b.depth), b, a.from(row));
  });
  for_each_patch(product, 8, threads,
                 [&](const Patch& patch) { multiply_rounded_patch(a.from(patch.row), product, patch); });
}

}  // namespace

void block_gemm(const BlockProduct& product, const Threads& threads) {
  if (product.rows == 0) return;
  if (product.may_round && product.b.block_of == nullptr) return round_and_multiply(product, threads);
  for_each_patch(product, 4, threads, [&](const Patch& patch) { multiply_dequantized(product, patch); });
}

}  // namespace ortolan::impl::compute
