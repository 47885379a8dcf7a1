// A region is computed block by block. A block is a part of the weights that stays in the L2 cache while all the
// region's rows pass over it, and while the next one is fetched.

#include "compute/convert/convert.h"
#include "compute/float_mode.h"
#include "compute/matrix/float/block.h"
#include "compute/matrix/float/thin.h"
#include "compute/matrix/job.h"
#include "compute/matrix/kernel.h"
#include "compute/tuning.h"

namespace ortolan::impl::compute {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);
// These rows stay in the L2 cache from one region to the next. Where weights are packed or widened on the way, more
// rows share that work.
constexpr int64_t kRegionRows = 108;
constexpr int64_t kTallRegionRows = 288;
// A thin product takes more rows at a time, to read them as a few long streams.
constexpr int64_t kThinRegionRows = 2048;
constexpr int64_t kRegionColumns = 128;
constexpr int64_t kBlockColumns = 64;
// Up to this many rows wait mostly on memory, and take narrow blocks, since nothing has fetched the first.
constexpr int64_t kFewRows = 48;
// One tile of rows reads the weights where they lie: packed, a few streams at a time, or else a few long rows.
constexpr int64_t kStreamedColumns = 1024;
constexpr int64_t kStreamedDepth = 16;
// Going backwards reverses only the order of the regions, so those are narrower.
constexpr int64_t kReversedColumns = 256;
// In bytes, shared by the streams of a tile: enough to hide the latency of memory.
constexpr int64_t kFetchDistance = 3072;

// A product of no more than this depth is bound by writing its output, which goes fastest in long rows.
constexpr int64_t kShallowDepth = 4;
// Up to this depth, blocks and regions are wider, which lengthens the rows and shares out a block's overhead.
constexpr int64_t kLittleDepth = 16;
constexpr int64_t kShallowColumns = 512;

/// Some of a product's weights.
struct WeightBlock {
  const Product* product;
  Interval depth;
  Interval columns;
};

PanelView view_of(const Panels& panels, int64_t depth) {
  const int64_t size = panels.type == ElementType::Float32 ? kFloatBytes : kFloatBytes / 2;
  return {panels.data, panels.type, panel_size(depth) * size, kPanelColumns * size};
}

class DenseJob final : public MatrixJob {
 public:
  DenseJob(const DenseKernel& kernel, const Rows& rows, std::span<const Product> products)
      : MatrixJob(rows, products), kernel_(kernel), tile_(kernel.tile()), row_count_(rows.count - rows.first) {}

  /// As one region, and if the weights are packed, as one block.
  void run_alone() const {
    const Product& product = products()[0];
    const Region all{&product, {rows().first, rows().count}, {0, product.columns}};
    const FlushDenormals flush;
    if (!is_ready(product) || is_thin(product)) return compute({}, all, all);
    const TileOutput output = product.epilogue.in_registers();
    multiply_tiny(rows(), std::get<Panels>(product.matrix), product.columns, output);
    product.epilogue.finish(output, all.rows, all.columns);
  }

 private:
  bool is_streaming() const { return row_count_ <= tile_.rows; }

  /// Whether each row is multiplied by itself, without tiles.
  bool goes_by_rows(const Product& product) const {
    const auto* b = std::get_if<MatrixView>(&product.matrix);
    if (row_count_ == 1) return b != nullptr && (b->column_stride == 1 || b->row_stride == 1);
    const bool is_row_major = b == nullptr || b->column_stride == 1;
    return rows().channels <= kShallowDepth && is_row_major && product.columns >= kRegionColumns;
  }

  bool is_thin(const Product& product) const {
    return product.columns <= kThinColumns && product.epilogue.row_stride == product.columns &&
           row_count_ >= kPanelColumns;
  }

  void multiply_without_tiles(const Region& region) const {
    const Product& product = *region.product;
    const int64_t depth = rows().channels;
    const int64_t columns = region.columns.size();
    const auto* unpacked = std::get_if<MatrixView>(&product.matrix);
    const int64_t width = std::min(columns, kPanelColumns);
    const Shape shape{unpacked != nullptr ? 0 : depth, ceil_div(columns, width), width};
    const Scratch<float> plain(element_count(shape));
    MatrixView b{plain.data(), shape[1] * width};
    if (unpacked != nullptr) {
      b = {unpacked->data + region.columns.begin * unpacked->column_stride, unpacked->row_stride,
           unpacked->column_stride};
    } else if (const PanelView panels = panels_of({&product, {0, depth}, region.columns}, nullptr);
               panels.type == ElementType::Float32 && columns == width) {
      b = {reinterpret_cast<const float*>(panels.data), kPanelColumns};
    } else {
      convert({panels.type, shape, {kPanelColumns, panel_size(depth), 1}, panels.data},
              {ElementType::Float32, shape, plain.data()}, single_thread());
    }
    const TileOutput output = product.epilogue.bias_only().from(region.rows.begin, region.columns.begin);
    if (is_thin(product)) {
      multiply_thin({rows().floats(region.rows.begin), rows().stride}, region.rows.size(), depth, b, columns, output);
    } else {
      for (int64_t i = 0; i < region.rows.size(); ++i)
        multiply_one_row(rows().floats(region.rows.begin + i), b, depth, columns, output.from(i, 0));
    }
    product.epilogue.finish(region.rows, region.columns);
  }

  /// Whether the tiles read the weights as they are.
  bool is_ready(const Product& product) const {
    const auto* panels = std::get_if<Panels>(&product.matrix);
    return panels != nullptr && (panels->type == ElementType::Float32 || is_streaming() ||
                                 row_count_ <= tuning().most_widening_tiles * tile_.rows);
  }

  Blocking blocking(int threads) const override {
    const Product& product = products().front();
    if (is_thin(product)) {
      return {.row_unit = 2 * kPanelColumns,
              .column_unit = kPanelColumns,
              .most_rows = std::max(4 * kTinyProduct / (rows().channels + 1), kThinRegionRows),
              .regions_per_thread = 4};
    }
    if (goes_by_rows(product))
      return {.row_unit = 1,
              .column_unit = kPanelColumns,
              .most_rows = kRegionRows,
              .most_columns = 4 * kStreamedColumns,
              .regions_per_thread = 2};
    return {.row_unit = tile_.rows,
            .column_unit = column_unit(threads),
            .most_rows = is_ready(product) ? kRegionRows : kTallRegionRows,
            .most_columns = most_columns(product),
            // Weights that are not packed read faster in wide pieces.
            .regions_per_thread = std::holds_alternative<Panels>(product.matrix) ? 24 : 4};
  }

  int64_t most_columns(const Product& product) const {
    if (is_streaming()) return product.goes_backwards() ? kReversedColumns : kStreamedColumns;
    return rows().channels <= kLittleDepth ? kShallowColumns : kRegionColumns;
  }

  int64_t column_unit(int threads) const {
    int64_t columns = 0;
    for (const Product& product : products()) columns += product.columns;
    // Fewer rows take a wider tile. A single row has the choice of two, and takes the one that shares out more evenly.
    int64_t unit = is_streaming() ? std::max(tile_.columns, 2 * kPanelColumns) : tile_.columns;
    if (row_count_ == 1) {
      unit = 4 * kPanelColumns;
      const auto longest_share = [&](int64_t width) { return round_up(columns, width * threads); };
      if (threads > 1 && columns < kStreamedColumns * threads && longest_share(3 * kPanelColumns) < longest_share(unit))
        unit = 3 * kPanelColumns;
    }
    // A narrow tile is slower, but less so than an idle thread.
    while (unit > kPanelColumns && row_count_ < kFewRows && columns <= unit * (threads - 1)) unit -= kPanelColumns;
    return unit;
  }

  /// The depth and the columns of a region's blocks.
  std::pair<int64_t, int64_t> block_shape(const Region& region) const {
    const int64_t depth = rows().channels;
    const int64_t columns = region.columns.size();
    const auto* unpacked = std::get_if<MatrixView>(&region.product->matrix);
    if (is_streaming() && unpacked == nullptr) return {depth, columns};
    if (is_streaming() && unpacked->column_stride == 1) return {kStreamedDepth, columns};
    const auto even_depth = [&](int64_t most) {
      return depth <= most ? depth : round_up(ceil_div(depth, ceil_div(depth, most)), 4);
    };
    // Deep blocks save loading and storing the sums. Two fit the L2 cache, and more than this depth gains nothing.
    const int64_t deepest = std::min<int64_t>(tuning().l2_bytes / 2 / kBlockColumns / kFloatBytes, 1024);
    if (unpacked != nullptr && unpacked->column_stride == 1)
      return {even_depth(std::max(deepest * kBlockColumns / 2 / columns, kStreamedDepth)), columns};
    const int64_t block_depth = even_depth(deepest);
    if (depth <= kLittleDepth) return {depth, std::min(columns, kShallowColumns)};
    if (row_count_ > 1 && row_count_ <= kFewRows) return {block_depth, tile_.columns};
    // A deep block is narrower, which leaves the region's rows space in the cache beside it.
    const bool is_deep = is_ready(*region.product) && block_depth > deepest / 2;
    return {block_depth, is_deep ? std::max(tile_.columns, kBlockColumns / 2) : kBlockColumns};
  }

  void compute(const PackedRows& /*packed*/, const Region& region, const Region& next_region) const override {
    const Product& product = *region.product;
    if (is_thin(product) || goes_by_rows(product)) return multiply_without_tiles(region);
    const Interval depth{0, rows().channels};
    const auto [block_depth, block_columns] = block_shape(region);
    const auto block_at = [&, shape = std::pair(block_depth, block_columns)](const Region& in, int64_t k, int64_t at) {
      return WeightBlock{in.product, depth.from(k, shape.first), in.columns.from(at, shape.second)};
    };
    const Scratch<float> buffer(is_ready(product) ? 0
                                                  : panel_size(block_depth) * ceil_div(block_columns, kPanelColumns));
    const TileOutput finished = product.epilogue.in_registers();
    const TileOutput partial{finished.c, finished.row_stride};

    WeightBlock block = block_at(region, 0, region.columns.begin);
    for (bool is_last = false; !is_last;) {
      const bool ends_row = block.columns.end == region.columns.end;
      const bool ends_sums = block.depth.end == depth.end;
      is_last = ends_row && ends_sums;
      const WeightBlock next = is_last    ? block_at(next_region, 0, next_region.columns.begin)
                               : ends_row ? block_at(region, block.depth.end, region.columns.begin)
                                          : block_at(region, block.depth.begin, block.columns.end);
      TileOutput output = (ends_sums ? finished : partial).from(region.rows.begin, block.columns.begin);
      output.accumulates = block.depth.begin > 0;
      const PanelView b = panels_of(block, buffer.data());
      kernel_.multiply_block({.rows = region.rows.size(),
                              .depth = block.depth.size(),
                              .columns = block.columns.size(),
                              .a = rows().floats(region.rows.begin) + block.depth.begin,
                              .a_row_stride = rows().stride,
                              .b = b,
                              .widened = is_ready(product) ? nullptr : buffer.data(),
                              .lookahead = lookahead(b, block, next),
                              .output = output});
      block = next;
    }
    product.epilogue.finish(finished, region.rows, region.columns);
  }

  /// Where the block is if the tiles can read that, and otherwise packed into `buffer`.
  PanelView panels_of(const WeightBlock& block, float* buffer) const {
    if (const auto* panels = std::get_if<Panels>(&block.product->matrix)) {
      PanelView view = view_of(*panels, rows().channels);
      view.data += block.columns.begin / kPanelColumns * view.panel_stride + block.depth.begin * view.depth_stride;
      return view;
    }
    MatrixView b = std::get<MatrixView>(block.product->matrix);
    b.data += block.depth.begin * b.row_stride + block.columns.begin * b.column_stride;
    if (is_streaming() && b.column_stride == 1 && block.columns.size() % kPanelColumns == 0) {
      return {reinterpret_cast<const std::byte*>(b.data), ElementType::Float32, kPanelColumns * kFloatBytes,
              b.row_stride * kFloatBytes};
    }
    pack_panels(b, block.depth.size(), block.columns.size(), buffer, panel_size(block.depth.size()));
    return PanelView::of_floats(buffer, block.depth.size());
  }

  Lookahead lookahead(const PanelView& b, const WeightBlock& block, const WeightBlock& next) const {
    if (!std::holds_alternative<Panels>(next.product->matrix)) return {b.data, 0, 0};
    // One tile of rows reads each weight once, so it looks only a little ahead in the panels that it is reading.
    if (is_streaming()) {
      // From a cache, the core's own prefetching is quicker.
      const int64_t bytes = rows().channels * block.product->columns * kFloatBytes;
      if (block.product->earlier_reads > 0 && bytes <= 4 * tuning().l2_bytes) return {b.data, 0, 0};
      const int64_t streams = row_count_ == 1 ? 4 : tile_.rows / row_count_;
      return {b.data + kFetchDistance / streams, b.panel_stride, block.depth.size() * b.depth_stride};
    }
    const PanelView upcoming = panels_of(next, nullptr);
    return {upcoming.data, upcoming.panel_stride, next.depth.size() * upcoming.depth_stride};
  }

  DenseKernel kernel_;
  TileShape tile_;
  int64_t row_count_;
};

}  // namespace

void multiply_tiny(const Rows& rows, const Panels& matrix, int64_t columns, const TileOutput& output) {
  multiply_block({.rows = rows.count - rows.first,
                  .depth = rows.channels,
                  .columns = columns,
                  .a = rows.floats(rows.first),
                  .a_row_stride = rows.stride,
                  .b = view_of(matrix, rows.channels),
                  .widened = nullptr,
                  .lookahead = {matrix.data, 0, 0},
                  .output = output.from(rows.first, 0)});
}

bool DenseKernel::takes(const Rows& /*rows*/, const Matrix& matrix) {
  return std::holds_alternative<Panels>(matrix) || std::holds_alternative<MatrixView>(matrix);
}

void DenseKernel::multiply(const Rows& rows, std::span<const Product> products, const Threads& threads) const {
  const DenseJob job(*this, rows, products);
  const int64_t columns = products[0].columns;
  const bool is_tiny = products.size() == 1 && columns > 0 &&
                       std::max({rows.count, rows.channels, columns}) <= kTinyProduct &&
                       rows.count * (rows.channels + 1) * columns <= kTinyProduct;
  is_tiny ? job.run_alone() : job.run(threads);
}

void add_dense_kernels(MatrixKernels& kernels) {
  kernels.push_back({"dense", DenseKernel{tile_shape, multiply_block}});
}

}  // namespace ortolan::impl::compute
