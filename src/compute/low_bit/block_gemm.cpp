#include "compute/low_bit/block_gemm.h"

#include <algorithm>
#include <array>

#include "compute/float_mode.h"
#include "compute/low_bit/rounded.h"
#include "compute/weight_prefetch.h"
#include "memory/scratch.h"

// The output is cut into bands of rows, and those into panels, which threads claim. The epilogue runs on a patch of a
// few panels while it is in the cache.
namespace ortolan::impl::compute {
namespace {

constexpr int64_t kBandRows = 192;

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
  const KeepDenormals keep;
  run(*product.program, std::span(operands).first(count), patch.rows, patch.columns, patch.in(product),
      product.b.columns);
}

/// Calls `multiply`, and then the epilogue, on patches of at most `most_columns` that cover the output.
void for_each_patch(const BlockProduct& product, int64_t most_columns, const Threads& threads,
                    FunctionRef<void(const Patch&)> multiply) {
  const int64_t unit = product.rows <= kFewDequantizingRows ? kPairColumns : kPanelColumns;
  const int64_t units = ceil_div(product.b.columns, unit);
  const int64_t band_rows = std::min(product.rows, kBandRows);
  const int64_t cost = (band_rows + 1) * product.b.depth * (unit / kPanelColumns);
  parallel_for(threads, ceil_div(product.rows, band_rows) * units, cost, [&](int64_t begin, int64_t end) {
    const FlushDenormals flush;
    while (begin < end) {
      const int64_t row = begin / units * band_rows;
      const int64_t column = begin % units * unit;
      const Patch patch{row, std::min(band_rows, product.rows - row), column,
                        std::min({most_columns, (end - begin) * unit, product.b.columns - column})};
      multiply(patch);
      run_program(product, patch);
      begin += ceil_div(patch.columns, unit);
    }
  });
}

/// Two panels at a time; a last one goes with itself.
void multiply_few_rows(const BlockProduct& product, const Patch& patch) {
  const BlockWeights& b = product.b;
  const Scratch<float> room(2 * panel_room(b));
  std::array<float, kFewDequantizingRows * kPairColumns> sums;
  for (int64_t done = 0; done < patch.columns; done += kPairColumns) {
    const int64_t first = patch.column + done;
    const int64_t count = std::min(kPairColumns, patch.columns - done);
    const BlockPanel left = open_panel(b, first / kPanelColumns, room.data());
    const BlockPanel right =
        count > kPanelColumns ? open_panel(b, (first / kPanelColumns) + 1, &room[panel_room(b)]) : left;
    multiply_dequantizing(product.a + (patch.row * b.depth), patch.rows, {left, right}, sums.data());
    for (int64_t row = 0; row < patch.rows; ++row) {
      const float* const from = &sums[row * kPairColumns];
      float* const to = patch.in(product) + (row * b.columns) + done;
      if (product.bias == nullptr) {
        std::copy_n(from, count, to);
      } else {
        for (int64_t i = 0; i < count; ++i) to[i] = from[i] + product.bias[first + i];
      }
    }
  }
}

/// Dequantizes the patch's weights a slice at a time, which the float product then finds in the cache.
void multiply_dequantized(const BlockProduct& product, const Patch& patch) {
  const BlockWeights& b = product.b;
  if (patch.rows <= kFewDequantizingRows && b.has_whole_words()) return multiply_few_rows(product, patch);
  const int64_t slice = patch.rows <= kFewDequantizingRows ? 96 : 512;
  const Scratch<float> parameters(patch.panels() * panel_room(b));
  const Scratch<float> floats(patch.panels() * panel_size(slice));
  const Scratch<BlockPanel> panels(patch.panels());
  for (int64_t i = 0; i < panels.size(); ++i) {
    panels[i] = open_panel(b, (patch.column / kPanelColumns) + i, &parameters[i * panel_room(b)]);
  }
  for (int64_t k = 0; k < b.depth; k += slice) {
    const int64_t depth = std::min(slice, b.depth - k);
    for (int64_t i = 0; i < panels.size(); ++i) dequantize_panel(panels[i], k, depth, &floats[i * panel_size(depth)]);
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

/// One row waits on memory, which a core reads faster in two streams than in one. So the two halves of the matrix go
/// side by side: panel i with panel `count` + i. A chunk has the pairs from `begin` to `end`.
struct Pairs {
  Pairs(const BlockWeights& b, int64_t chunk, int64_t chunks)
      : count(b.columns / kPairColumns), begin(count * chunk / chunks), end(count * (chunk + 1) / chunks) {}

  int64_t count;
  int64_t begin;
  int64_t end;
};

void multiply_one_row(const RoundedRows& a, const BlockProduct& product, int64_t chunk, int64_t chunks) {
  const BlockWeights& b = product.b;
  const auto [pairs, begin, end] = Pairs(b, chunk, chunks);
  const int64_t half = pairs * kPanelColumns;
  const Scratch<float> room(2 * panel_room(b));
  __builtin_prefetch(product.operands.data());
  for (int64_t i = begin; i < end; ++i) {
    float* const c = product.c + (i * kPanelColumns);
    multiply_rounded_pair(a, {open_panel(b, i, room.data()), open_panel(b, pairs + i, &room[panel_room(b)])},
                          product.bias != nullptr ? product.bias + (i * kPanelColumns) : nullptr, c, half);
  }
  for (const int64_t first : {int64_t{0}, half}) {
    if (begin < end) run_program(product, {0, 1, first + (begin * kPanelColumns), (end - begin) * kPanelColumns});
  }
  if (const Patch rest{0, 1, 2 * half, b.columns - (2 * half)}; chunk == chunks - 1 && rest.columns > 0) {
    multiply_rounded_patch(a, product, rest);
    run_program(product, rest);
  }
}

void fetch(const void* first, size_t bytes) {
  for (size_t i = 0; i < bytes; i += kAlignment) __builtin_prefetch(static_cast<const std::byte*>(first) + i);
}

/// The whole job lasts a few microseconds, and each pointer that another core follows costs it a quarter of one. So the
/// job holds its description by value, and a chunk asks for all the activations at once.
struct OneRowJob {
  RoundedRows a;
  int64_t chunks;
  size_t count;
  std::array<BlockProduct, kMostBlockProducts> products;

  void operator()(int64_t chunk) const {
    fetch(a.bytes, a.group_count * kLargestGroup);
    fetch(a.groups, a.group_count * sizeof(RoundedGroup));
    fetch(products.data(), count * sizeof(BlockProduct));
    const BlockWeights& b = products[0].b;
    const Pairs pairs(b, chunk, chunks);
    record_weight_read(b.codes, {b.panel_codes(pairs.begin), b.panel_codes(pairs.count + pairs.begin)});
    const FlushDenormals flush;
    for (size_t i = 0; i < count; ++i) multiply_one_row(a, products[i], chunk, chunks);
  }
};

void multiply_one_row(const RoundedRows& a, std::span<const BlockProduct> products, const Threads& threads) {
  constexpr int64_t kLeastChunkWeights = 32768;
  constexpr int64_t kChunksPerThread = 6;
  OneRowJob job{.a = a, .count = products.size()};
  std::ranges::copy(products, job.products.begin());
  int64_t weights = 0;
  for (const BlockProduct& product : products) weights += product.b.depth * product.b.columns;
  job.chunks = threads.width() == 1
                   ? 1
                   : std::clamp<int64_t>(weights / kLeastChunkWeights, 1, kChunksPerThread * threads.width());
  threads.run(job.chunks, job);
}

void round_and_multiply(std::span<const BlockProduct> products, const Threads& threads) {
  const BlockProduct& first = products.front();
  const BlockWeights& b = first.b;
  const int64_t group_size = std::min(b.block_size, kLargestGroup);
  const int64_t group_count = ceil_div(b.depth, group_size);
  const Scratch<RoundedGroup> groups(first.rows * group_count);
  const Scratch<int8_t> bytes(groups.size() * group_size);
  const RoundedRows a{group_size, group_count, bytes.data(), groups.data()};
  parallel_for(threads, first.rows, 6 * b.depth, [&](int64_t begin, int64_t end) {
    const FlushDenormals flush;
    for (int64_t row = begin; row < end; ++row) round_row(first.a + (row * b.depth), b, a.from(row));
  });
  if (first.rows == 1 && group_size == kLargestGroup) return multiply_one_row(a, products, threads);
  for (const BlockProduct& product : products) {
    for_each_patch(product, 8 * kPanelColumns, threads,
                   [&](const Patch& patch) { multiply_rounded_patch(a.from(patch.row), product, patch); });
  }
}

}  // namespace

void block_gemm(const BlockProduct& product, const Threads& threads) { block_gemm(std::span(&product, 1), threads); }

void block_gemm(std::span<const BlockProduct> products, const Threads& threads) {
  if (products.front().rows == 0) return;
  const auto rounds = [](const BlockProduct& product) { return product.may_round && product.b.block_of == nullptr; };
  if (std::ranges::all_of(products, rounds)) return round_and_multiply(products, threads);
  for (const BlockProduct& product : products) {
    for_each_patch(product, 4 * kPanelColumns, threads,
                   [&](const Patch& patch) { multiply_dequantized(product, patch); });
  }
}

}  // namespace ortolan::impl::compute
