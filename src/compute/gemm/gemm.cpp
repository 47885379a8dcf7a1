#include "compute/gemm/gemm.h"

#include <algorithm>
#include <array>

#include "base/check_cancelled.h"
#include "compute/copy/copy.h"
#include "compute/float_mode.h"
#include "compute/gemm/block.h"
#include "memory/scratch.h"

// The output is cut into patches, which threads claim and on which the epilogue runs. A patch is computed block by
// block, each a part of `b` that stays in the cache while all the patch's rows pass over it and the next is fetched.
namespace ortolan::impl::compute {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);
// In multiply-adds, a few microseconds: several times what it costs to hand a chunk to another core.
constexpr int64_t kLeastChunkCost = 1 << 17;
// Reading a weight from memory takes as long as multiplying it by this many rows.
constexpr int64_t kRowsPerRead = 4;
// Cores differ in speed from moment to moment, and the job ends with the slower one's last patch.
constexpr int64_t kPatchesPerThread = 24;
// An unpacked `b` reads faster in wide pieces.
constexpr int64_t kUnpackedPatchesPerThread = 4;
constexpr int64_t kMostChunksPerThread = 128;
// These rows of `a` stay in the L2 cache from one patch to the next.
constexpr int64_t kPatchRows = 108;
// Where `b` is packed or widened on the way, more rows share that work.
constexpr int64_t kTallPatchRows = 288;
constexpr int64_t kLeastPatchRows = 48;
constexpr int64_t kPatchColumns = 128;
// Deep blocks save loading and storing the sums; two of this size fit a 512 KB L2 cache.
constexpr int64_t kBlockDepth = 1024;
constexpr int64_t kBlockColumns = 64;
// Up to this many rows wait mostly on memory, and take narrow blocks, since nothing has fetched the first.
constexpr int64_t kFewRows = 48;
// A single strip reads `b` where it lies: packed, a few streams at a time, or else this many long rows at a time.
constexpr int64_t kStripColumns = 1024;
constexpr int64_t kUnpackedStripDepth = 16;
// In bytes, shared by the streams of a tile: enough to hide the latency of memory.
constexpr int64_t kFetchDistance = 3072;

struct Range {
  int64_t first;
  int64_t size;

  int64_t end() const { return first + size; }
};

/// The size of the fewest equal parts of `size` that are at most `most`, as a multiple of `unit`.
int64_t even_part(int64_t size, int64_t most, int64_t unit) {
  return size <= most ? std::max<int64_t>(size, 1) : round_up(ceil_div(size, ceil_div(size, most)), unit);
}

bool is_packed(const Product& product) { return product.packed_b.data != nullptr; }

/// Whether the tile can run the program itself, as an addition.
bool only_adds(const Product& product) {
  if (product.program->instructions.size() != 1 || product.operands.size() != 1) return false;
  const Instruction& only = product.program->instructions[0];
  return only.opcode == Opcode::Add && only.a + only.b == 1 && product.operands[0].column_stride == 1;
}

struct Patch {
  const Product* product;
  Range rows;
  Range columns;
};

/// Where a block lies in `b`.
struct Place {
  const Product* product;
  Range depth;
  Range columns;
};

PanelView packed_view(const Place& place, int64_t whole_depth) {
  const Panels& panels = place.product->packed_b;
  const int64_t size = panels.type == ElementType::Float32 ? kFloatBytes : kFloatBytes / 2;
  const int64_t stride = panel_size(whole_depth);
  const int64_t first = place.columns.first / kPanelColumns * stride + place.depth.first * kPanelColumns;
  return {panels.data + first * size, panels.type, stride * size, kPanelColumns * size};
}

class Multiplication {
 public:
  Multiplication(int64_t rows, int64_t depth, const MatrixView& a, std::span<const Product> products, int width)
      : rows_(rows), depth_(depth), a_(a), products_(products), tile_(tile_shape()) {
    int64_t columns = 0;
    for (const Product& product : products) columns += product.columns;
    const double cost = static_cast<double>(rows + kRowsPerRead) * static_cast<double>(columns * (depth + 1));
    const auto most_chunks = static_cast<double>(width == 1 ? 1 : kMostChunksPerThread * width);
    chunks_ = static_cast<int64_t>(std::clamp(cost / kLeastChunkCost, 1.0, most_chunks));
    choose_patches(columns, width);
    choose_blocks();
    for (const Product& product : products) patches_across_ += ceil_div(product.columns, patch_columns_);
    patches_ = patches_across_ * ceil_div(rows, patch_rows_);
    // Chunks of unequal numbers of patches would give the threads unequal shares.
    if (chunks_ > 1 && patches_ <= kMostChunksPerThread * width) chunks_ = patches_;
  }

  int64_t chunks() const { return chunks_; }

  void run_chunk(int64_t chunk) const {
    const FlushDenormals flush;
    const Scratch<float> room(room_size_);
    for (int64_t i = chunk * patches_ / chunks_; i < (chunk + 1) * patches_ / chunks_; ++i) {
      check_cancelled();
      run_patch(patch(i), patch(std::min(i + 1, patches_ - 1)), room.data());
    }
  }

 private:
  bool has_one_strip() const { return rows_ <= tile_.rows; }

  /// Whether the tiles read `b` as it is.
  bool is_ready(const Product& product) const {
    return is_packed(product) && (product.packed_b.type == ElementType::Float32 || rows_ <= tile_.most_widening_rows);
  }

  /// Fewer rows take a wider tile. A single row has the choice of two, and takes the one that shares out more evenly.
  int64_t column_unit(int64_t columns, int width) const {
    if (!has_one_strip()) return tile_.columns;
    if (rows_ > 1) return std::max(tile_.columns, 2 * kPanelColumns);
    const auto longest_share = [&](int64_t unit) { return round_up(columns, unit * width); };
    const bool narrower =
        columns < kStripColumns * width && longest_share(3 * kPanelColumns) < longest_share(4 * kPanelColumns);
    return (narrower ? 3 : 4) * kPanelColumns;
  }

  void choose_patches(int64_t columns, int width) {
    const Product& product = products_.front();
    const int64_t wanted =
        std::min(chunks_, (is_packed(product) ? kPatchesPerThread : kUnpackedPatchesPerThread) * width);
    patch_rows_ = even_part(rows_, is_ready(product) ? kPatchRows : kTallPatchRows, tile_.rows);
    const int64_t across = ceil_div(wanted, ceil_div(rows_, patch_rows_));
    int64_t unit = column_unit(columns, width);
    // A narrow tile is slower, but less so than an idle thread.
    const int64_t most_bands = std::max<int64_t>(rows_ / kLeastPatchRows, 1);
    while (unit > kPanelColumns && most_bands * ceil_div(columns, unit) < std::min<int64_t>(chunks_, width)) {
      unit -= kPanelColumns;
    }
    const int64_t widest = has_one_strip() && !product.backwards ? kStripColumns : kPatchColumns;
    patch_columns_ = std::clamp(columns / across, unit, widest) / unit * unit;
    // A narrow output has to be shared out by its rows.
    if (const int64_t down = wanted / ceil_div(std::max<int64_t>(columns, 1), patch_columns_); down > 1) {
      patch_rows_ = std::min(patch_rows_, even_part(rows_, std::max(rows_ / down, kLeastPatchRows), tile_.rows));
    }
  }

  void choose_blocks() {
    const Product& product = products_.front();
    if (has_one_strip() && std::ranges::all_of(products_, is_packed)) {
      block_depth_ = depth_;
      block_columns_ = patch_columns_;
      return;
    }
    if (has_one_strip() && product.b.column_stride == 1) {
      block_depth_ = kUnpackedStripDepth;
      block_columns_ = patch_columns_;
    } else if (!is_packed(product) && product.b.column_stride == 1) {
      block_depth_ = even_part(depth_, kBlockDepth * kBlockColumns / 2 / patch_columns_, 4);
      block_columns_ = patch_columns_;
    } else {
      block_depth_ = even_part(depth_, kBlockDepth, 4);
      // A deep block is narrower, which leaves the patch's rows of `a` room in the L2 cache beside it.
      const bool is_deep = is_ready(product) && block_depth_ > kBlockDepth / 2;
      const int64_t columns = is_deep ? std::max(tile_.columns, kBlockColumns / 2) : kBlockColumns;
      block_columns_ = std::min(patch_columns_, rows_ > 1 && rows_ <= kFewRows ? tile_.columns : columns);
    }
    room_size_ = panel_size(block_depth_) * ceil_div(block_columns_, kPanelColumns);
  }

  Patch patch(int64_t index) const {
    if (products_.front().backwards && chunks_ == 1) index = patches_ - 1 - index;
    const int64_t row = index / patches_across_ * patch_rows_;
    int64_t column = index % patches_across_ * patch_columns_;
    const Product* product = products_.data();
    for (; column >= product->columns; ++product) column -= round_up(product->columns, patch_columns_);
    return {product,
            {row, std::min(patch_rows_, rows_ - row)},
            {column, std::min(patch_columns_, product->columns - column)}};
  }

  Place place(const Patch& patch, int64_t k, int64_t column) const {
    return {patch.product,
            {k, std::min(block_depth_, depth_ - k)},
            {column, std::min(block_columns_, patch.columns.end() - column)}};
  }

  void run_patch(const Patch& patch, const Patch& next_patch, float* room) const {
    const Product& product = *patch.product;
    const bool has_program = product.program != nullptr && !product.program->instructions.empty();
    const bool adds = has_program && only_adds(product);
    Place here = place(patch, 0, patch.columns.first);
    for (bool last = false; !last;) {
      const bool row_ends = here.columns.end() == patch.columns.end();
      last = row_ends && here.depth.end() == depth_;
      const Place next = last       ? place(next_patch, 0, next_patch.columns.first)
                         : row_ends ? place(patch, here.depth.end(), patch.columns.first)
                                    : place(patch, here.depth.first, here.columns.end());
      multiply_block(block(patch.rows, here, next, adds, room));
      here = next;
    }
    if (has_program && !adds) run_program(patch);
  }

  Block block(const Range& rows, const Place& here, const Place& next, bool adds, float* room) const {
    const Product& product = *here.product;
    const int64_t column = here.columns.first;
    const bool finishes = here.depth.end() == depth_;
    const Operand* addend = finishes && adds ? product.operands.data() : nullptr;
    const PanelView b = panels(here, room);
    return {.rows = rows.size,
            .depth = here.depth.size,
            .columns = here.columns.size,
            .a = a_.data + rows.first * a_.row_stride + here.depth.first,
            .a_row_stride = a_.row_stride,
            .b = b,
            .room = is_ready(product) ? nullptr : room,
            .lookahead = lookahead(b, here, next),
            .c = product.c + rows.first * product.c_row_stride + column,
            .c_row_stride = product.c_row_stride,
            .accumulates = product.accumulates || here.depth.first > 0,
            .bias = finishes && product.bias != nullptr ? product.bias + column : nullptr,
            .addend = addend != nullptr ? addend->data + rows.first * addend->row_stride + column : nullptr,
            .addend_row_stride = addend != nullptr ? addend->row_stride : 0};
  }

  /// The block's part of `b`: where it is if the tiles can read that, and otherwise as float32 panels in `room`.
  PanelView panels(const Place& here, float* room) const {
    if (is_packed(*here.product)) return packed_view(here, depth_);
    const int64_t depth = here.depth.size;
    MatrixView b = here.product->b;
    b.data += here.depth.first * b.row_stride + here.columns.first * b.column_stride;
    if (has_one_strip() && b.column_stride == 1 && here.columns.size % kPanelColumns == 0) {
      return {reinterpret_cast<const std::byte*>(b.data), ElementType::Float32, kPanelColumns * kFloatBytes,
              b.row_stride * kFloatBytes};
    }
    pack_panels(b, depth, here.columns.size, room, panel_size(depth));
    return PanelView::of_floats(room, depth);
  }

  Lookahead lookahead(const PanelView& b, const Place& here, const Place& next) const {
    if (!is_packed(*next.product)) return {b.data, 0, 0};
    // A single strip reads each weight once, so it looks only a little ahead in the panels that it is reading.
    if (has_one_strip()) {
      const int64_t streams = rows_ == 1 ? 4 : tile_.rows / rows_;
      return {b.data + kFetchDistance / streams, b.panel_stride, here.depth.size * b.depth_stride};
    }
    const PanelView upcoming = packed_view(next, depth_);
    return {upcoming.data, upcoming.panel_stride, next.depth.size * upcoming.depth_stride};
  }

  static void run_program(const Patch& patch) {
    const Product& product = *patch.product;
    float* c = product.c + patch.rows.first * product.c_row_stride + patch.columns.first;
    std::array<Operand, Program::kMaxOperands> operands{Operand{c, product.c_row_stride, 1}};
    size_t count = 1;
    for (Operand operand : product.operands) {
      operand.data += patch.rows.first * operand.row_stride + patch.columns.first * operand.column_stride;
      operands[count++] = operand;
    }
    const KeepDenormals keep;
    run(*product.program, std::span(operands).first(count), patch.rows.size, patch.columns.size, c,
        product.c_row_stride);
  }

  int64_t rows_;
  int64_t depth_;
  MatrixView a_;
  std::span<const Product> products_;
  TileShape tile_;
  int64_t patch_rows_ = 0;
  int64_t patch_columns_ = 0;
  int64_t block_depth_ = 0;
  int64_t block_columns_ = 0;
  int64_t room_size_ = 0;
  int64_t patches_across_ = 0;
  int64_t patches_ = 0;
  int64_t chunks_ = 0;
};

}  // namespace

void gemm(int64_t rows, int64_t depth, const MatrixView& a, std::span<const Product> products, const Threads& threads) {
  if (rows == 0 || products.empty()) return;
  if (a.column_stride != 1 && depth > 1) {
    const Scratch<float> by_rows(checked_multiply(rows, depth));
    copy(Tensor(ElementType::Float32, {rows, depth}, {a.row_stride, a.column_stride}, a.data),
         Tensor(ElementType::Float32, {rows, depth}, by_rows.data()), threads);
    return gemm(rows, depth, {by_rows.data(), depth}, products, threads);
  }
  const Multiplication multiplication(rows, depth, a, products, threads.width());
  if (multiplication.chunks() == 1) return multiplication.run_chunk(0);
  threads.run(multiplication.chunks(), [&](int64_t chunk) { multiplication.run_chunk(chunk); });
}

}  // namespace ortolan::impl::compute
