// Products of low-bit weights with rows that are first rounded to bytes.

#include "compute/float_mode.h"
#include "compute/matrix/job.h"
#include "compute/matrix/kernel.h"
#include "compute/matrix/low_bit/rounding.h"
#include "compute/weight_prefetch.h"

namespace ortolan::impl::compute {
namespace {

/// How rows are rounded for these weights, as yet without their memory.
RoundedRows groups_for(const BlockWeights& b) {
  const int64_t size = std::min(b.block_size, kLargestGroup);
  return {size, ceil_div(b.depth, size)};
}

int64_t rounded_bytes(const RoundedRows& shape, int64_t rows) {
  return rows * shape.group_count * (shape.group_size + int64_t{sizeof(RoundedGroup)});
}

RoundedRows placed(RoundedRows shape, std::byte* memory, int64_t rows) {
  shape.bytes = reinterpret_cast<int8_t*>(memory);
  shape.groups = reinterpret_cast<RoundedGroup*>(memory + rows * shape.group_count * shape.group_size);
  return shape;
}

/// `a` starts at the region's first row.
void multiply_region(const RoundingKernel& kernel, const RoundedRows& a, const Region& region) {
  const auto& [product, rows, columns] = region;
  const auto& b = std::get<BlockWeights>(product->matrix);
  const Scratch<float> zero_points(zero_point_floats(b));
  for (int64_t column = columns.begin; column < columns.end; column += kPanelColumns) {
    const BlockPanel panel = open_panel(b, column / kPanelColumns, zero_points.data());
    const TileOutput to = product->epilogue.bias_only().from(rows.begin, column);
    const int64_t width = columns.end - column;
    if (width >= kPanelColumns) {
      kernel.multiply_panel(a, rows.size(), panel, to.bias, to.c, to.row_stride);
      continue;
    }
    std::array<float, kPanelColumns> bias{};
    if (to.bias != nullptr) std::copy_n(to.bias, width, bias.begin());
    const Scratch<float> whole(rows.size() * kPanelColumns);
    kernel.multiply_panel(a, rows.size(), panel, bias.data(), whole.data(), kPanelColumns);
    for (int64_t i = 0; i < rows.size(); ++i) std::copy_n(&whole[i * kPanelColumns], width, to.c + i * to.row_stride);
  }
  product->epilogue.finish(rows, columns);
}

class RoundingJob final : public MatrixJob {
 public:
  RoundingJob(const RoundingKernel& kernel, const Rows& rows, std::span<const Product> products)
      : MatrixJob(rows, products),
        kernel_(kernel),
        b_(std::get<BlockWeights>(products[0].matrix)),
        shape_(groups_for(b_)) {}

 private:
  Blocking blocking(int /*threads*/) const override {
    return {.row_unit = 8, .column_unit = kPanelColumns, .most_rows = 192, .most_columns = 8 * kPanelColumns};
  }

  RoundedRows rounded(const PackedRows& packed, int64_t row) const {
    return placed(shape_, packed.data, packed.rows.size()).from(row - packed.rows.begin);
  }

  int64_t packed_bytes(int64_t count) const override { return rounded_bytes(shape_, count); }

  void pack(const PackedRows& to, Interval part) const override {
    for (int64_t row = part.begin; row < part.end; ++row) round_row(rows().floats(row), b_, rounded(to, row));
  }

  void compute(const PackedRows& packed, const Region& region, const Region& /*next*/) const override {
    multiply_region(kernel_, rounded(packed, region.rows.begin), region);
  }

  RoundingKernel kernel_;
  const BlockWeights& b_;
  RoundedRows shape_;
};

void fetch(const void* first, size_t bytes) {
  for (size_t i = 0; i < bytes; i += kAlignment) __builtin_prefetch(static_cast<const std::byte*>(first) + i);
}

/// Decoding has one row, which waits on memory, and a core reads that faster in two streams than in one. So the two
/// halves of a matrix go side by side: each panel of the first with its pair in the second.
///
/// The whole job lasts a few microseconds, and each pointer that another core follows costs it a quarter of one. So the
/// job holds its description by value, and a chunk asks for all of it at once.
struct DecodingJob {
  RoundingKernel kernel;
  RoundedRows a;
  int64_t chunks;
  size_t count;
  std::array<Product, kMostProducts> products;

  void operator()(int64_t chunk) const {
    fetch(a.bytes, rounded_bytes(a, 1));
    fetch(products.data(), count * sizeof(Product));
    const FlushDenormals flush;
    for (const Product& product : std::span(products).first(count)) multiply_pairs(product, chunk);
  }

  void multiply_pairs(const Product& product, int64_t chunk) const {
    const auto& b = std::get<BlockWeights>(product.matrix);
    const Epilogue& epilogue = product.epilogue;
    const int64_t pairs = b.columns / kPairColumns;
    const int64_t half = pairs * kPanelColumns;
    const auto [begin, end] = Interval{0, pairs}.part(chunk, chunks);
    if (&product == products.data()) record_weight_read(b.codes, {b.panel_codes(begin), b.panel_codes(pairs + begin)});
    __builtin_prefetch(epilogue.operands.data());
    const Scratch<float> zero_points(2 * zero_point_floats(b));
    for (int64_t i = begin; i < end; ++i) {
      const TileOutput to = epilogue.bias_only().from(0, i * kPanelColumns);
      kernel.multiply_pair(
          a, {open_panel(b, i, zero_points.data()), open_panel(b, pairs + i, &zero_points[zero_point_floats(b)])},
          to.bias, to.c, half);
    }
    for (const int64_t first : {int64_t{0}, half}) {
      if (begin < end && epilogue.has_program())
        epilogue.finish({0, 1}, {first + begin * kPanelColumns, first + end * kPanelColumns});
    }
    if (chunk == chunks - 1 && 2 * half < b.columns)
      multiply_region(kernel, a, {&product, {0, 1}, {2 * half, b.columns}});
  }
};

void decode(const RoundingKernel& kernel, const float* row, std::span<const Product> products, const Threads& threads) {
  constexpr int64_t kLeastChunkWeights = 16384;
  constexpr int64_t kChunksPerThread = 6;
  const auto& b = std::get<BlockWeights>(products[0].matrix);
  const RoundedRows shape = groups_for(b);
  const Scratch<std::byte> memory(rounded_bytes(shape, 1));
  DecodingJob job{.kernel = kernel, .a = placed(shape, memory.data(), 1), .count = products.size()};
  std::ranges::copy(products, job.products.begin());
  {
    const FlushDenormals flush;
    round_row(row, b, job.a);
  }
  int64_t weights = 0;
  for (const Product& product : products) weights += b.depth * product.columns;
  const int64_t most_chunks = threads.width() == 1 ? 1 : kChunksPerThread * threads.width();
  job.chunks = std::clamp<int64_t>(weights / kLeastChunkWeights, 1, most_chunks);
  threads.run(job.chunks, job);
}

}  // namespace

bool RoundingKernel::takes(const Rows& rows, const Matrix& matrix) const {
  const auto* b = std::get_if<BlockWeights>(&matrix);
  return b != nullptr && b->rounds() && (bits == 0 || bits == b->bits) && (rows.count > 1 || multiply_pair != nullptr);
}

void RoundingKernel::multiply(const Rows& rows, std::span<const Product> products, const Threads& threads) const {
  if (rows.count == 1 && std::get<BlockWeights>(products[0].matrix).block_size >= kLargestGroup)
    return decode(*this, rows.floats(0), products, threads);
  RoundingJob(*this, rows, products).run(threads);
}

}  // namespace ortolan::impl::compute
