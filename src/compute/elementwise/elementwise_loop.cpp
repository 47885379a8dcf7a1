#include "compute/elementwise/elementwise_loop.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "compute/copy/copy.h"
#include "memory/scratch.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::compute {
namespace {

constexpr int64_t kTileElements = 1024;
// A shorter row is not worth a call of its own.
constexpr int64_t kLongRow = 128;

template <class T>
using PerInput = std::array<T, StridedLoop::kMaxOperands>;

template <class T>
void gather_matrix(const T* from, int64_t row_step, int64_t column_step, int64_t rows, int64_t columns, T* to) {
  if (columns < 8) {
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = 0; i < rows; ++i) to[(i * columns) + j] = from[(i * row_step) + (j * column_step)];
    }
    return;
  }
  for (; rows > 0; --rows, from += row_step, to += columns) {
    if (column_step == 0) {
      std::fill_n(to, columns, T(*from));
    } else if (column_step == 1) {
      std::copy_n(from, columns, to);
    } else {
      for (int64_t j = 0; j < columns; ++j) to[j] = from[j * column_step];
    }
  }
}

/// Presents tiles of one input as adjacent elements.
class TileReader {
 public:
  TileReader() = default;
  TileReader(const Tensor& input, const StridedLoop& loop, int operand, Bytes16* buffer)
      : input_(&input),
        element_size_(element_size(input.type())),
        row_step_(row_stride(loop, operand)),
        column_step_(loop.stride(operand)),
        buffer_(buffer) {}

  const void* read(int64_t offset, int64_t row, int64_t column, int64_t rows, int64_t columns) {
    const std::byte* from = input_->data() + ((offset + row * row_step_ + column * column_step_) * element_size_);
    if (column_step_ == 1 && (rows == 1 || row_step_ == columns)) return from;
    // A broadcast input repeats its tile.
    if (from == held_ && rows <= held_rows_ && (rows == 1 ? columns <= held_columns_ : columns == held_columns_)) {
      return buffer_;
    }
    dispatch_by_size(input_->type(), [&]<class T>() {
      if constexpr (std::is_trivially_copyable_v<T>) {
        gather_matrix(reinterpret_cast<const T*>(from), row_step_, column_step_, rows, columns,
                      reinterpret_cast<T*>(buffer_));
      }
    });
    held_ = from;
    held_rows_ = rows;
    held_columns_ = columns;
    return buffer_;
  }

 private:
  const Tensor* input_;
  int64_t element_size_;
  int64_t row_step_;
  int64_t column_step_;
  Bytes16* buffer_;
  const std::byte* held_ = nullptr;
  int64_t held_rows_ = 0;
  int64_t held_columns_ = 0;
};

void map_adjacent(std::span<const Tensor* const> inputs, const Tensor& output, const Threads& threads, int64_t cost,
                  DenseLoop body) {
  const auto at = [](const Tensor& tensor, int64_t index) {
    return tensor.mutable_data() + (index == 0 ? 0 : index * element_size(tensor.type()));
  };
  parallel_for_elements(threads, output.size(), cost, [&](int64_t begin, int64_t end) {
    PerInput<const void*> from;
    for (size_t i = 0; i < inputs.size(); ++i) from[i] = at(*inputs[i], begin);
    body(from.data(), at(output, begin), end - begin);
  });
}

void map_tiles(const StridedLoop& loop, std::span<const Tensor* const> inputs, const Tensor& output, int64_t begin,
               int64_t end, DenseLoop body) {
  const int count = static_cast<int>(inputs.size());
  const int64_t output_size = element_size(output.type());
  const Scratch<Bytes16> buffers(count * kTileElements);
  PerInput<TileReader> readers;
  for (int i = 0; i < count; ++i) readers[i] = TileReader(*inputs[i], loop, i, &buffers[i * kTileElements]);

  for_each_block(loop, count, begin, end, [&](const LoopBlock& block) {
    const int64_t tile_rows = block.columns < kLongRow ? kTileElements / block.columns : 1;
    for (int64_t row = 0; row < block.rows; row += tile_rows) {
      const int64_t rows = std::min(tile_rows, block.rows - row);
      for (int64_t column = 0; column < block.columns; column += kTileElements) {
        const int64_t columns = std::min(kTileElements, block.columns - column);
        PerInput<const void*> from;
        for (int i = 0; i < count; ++i) from[i] = readers[i].read(block.offsets[i], row, column, rows, columns);
        const int64_t first = block.first + (row * block.columns) + column;
        body(from.data(), output.mutable_data() + (first * output_size), rows * columns);
      }
    }
  });
}

/// Whether reading along the rows would take a cache line for each element, and lose it before the next row.
bool is_transposed(const Tensor& input, const StridedLoop& loop, int operand) {
  return !input.is_contiguous() && input.size() > 4 * kTileElements && std::abs(loop.stride(operand)) >= 16;
}

}  // namespace

void parallel_for_elements(const Threads& threads, int64_t count, int64_t cost,
                           FunctionRef<void(int64_t, int64_t)> body) {
  constexpr int64_t kGroup = 64;
  if (count <= kGroup) return count > 0 ? body(0, count) : void();
  parallel_for(threads, ceil_div(count, kGroup), cost * kGroup,
               [&](int64_t begin, int64_t end) { body(begin * kGroup, std::min(end * kGroup, count)); });
}

void for_each_block(const StridedLoop& loop, int operand_count, int64_t begin, int64_t end,
                    FunctionRef<void(const LoopBlock&)> body) {
  const Shape& sizes = loop.sizes();
  for (LoopBlock block{.first = begin}; block.first < end; block.first += block.rows * block.columns) {
    std::array<int64_t, 2> inner{};
    std::fill_n(block.offsets.begin(), operand_count, 0);
    int64_t rest = block.first;
    for (int axis = 0; rest > 0; rest /= sizes[axis++]) {
      const int64_t position = rest % sizes[axis];
      if (axis < 2) inner[axis] = position;
      for (int i = 0; i < operand_count; ++i) block.offsets[i] += position * loop.stride(i, axis);
    }
    block.columns = std::min(sizes[0] - inner[0], end - block.first);
    const bool whole_rows = block.columns == sizes[0] && sizes.size() > 1;
    block.rows = whole_rows ? std::min(sizes[1] - inner[1], (end - block.first) / sizes[0]) : 1;
    body(block);
  }
}

void map_elements(std::span<const Tensor* const> inputs, const Tensor& output, const Threads& threads, int64_t cost,
                  DenseLoop body) {
  const auto is_adjacent = [&](const Tensor* input) {
    return input->is_contiguous() && input->size() == output.size();
  };
  if (std::ranges::all_of(inputs, is_adjacent)) return map_adjacent(inputs, output, threads, cost, body);

  const StridedLoop loop(output.shape(), inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_transposed(*inputs[i], loop, static_cast<int>(i))) continue;
    const Scratch<std::byte> memory(inputs[i]->byte_size());
    const Tensor contiguous(inputs[i]->type(), inputs[i]->shape(), memory.data());
    copy(*inputs[i], contiguous, threads);
    PerInput<const Tensor*> replaced;
    std::ranges::copy(inputs, replaced.begin());
    replaced[i] = &contiguous;
    return map_elements(std::span(replaced).first(inputs.size()), output, threads, cost, body);
  }
  parallel_for_elements(threads, output.size(), cost + 1,
                        [&](int64_t begin, int64_t end) { map_tiles(loop, inputs, output, begin, end, body); });
}

void map_pairs(std::span<const Tensor* const> inputs, const Tensor& output, const Threads& threads, int64_t cost,
               PairLoop body) {
  const auto gather = [&] {
    map_elements(inputs, output, threads, cost,
                 [&](const void* const* from, void* to, int64_t count) { body(from, Repeated::Neither, to, count); });
  };
  if (inputs.size() < 2 || output.size() < kLongRow) return gather();
  const StridedLoop loop(output.shape(), inputs);
  if (loop.sizes()[0] < kLongRow / 4 ||
      std::minmax({loop.stride(0), loop.stride(1)}) != std::pair<int64_t, int64_t>(0, 1))
    return gather();
  const Repeated repeated = loop.stride(0) == 0 ? Repeated::First : Repeated::Second;
  const int64_t input_size = element_size(inputs[0]->type());
  const int64_t output_size = element_size(output.type());
  parallel_for_elements(threads, output.size(), cost, [&](int64_t begin, int64_t end) {
    loop.for_each_run(begin, end, [&](const StridedLoop::Offsets& at, int64_t count) {
      const std::array<const void*, 2> from{inputs[0]->data() + at[0] * input_size,
                                            inputs[1]->data() + at[1] * input_size};
      body(from.data(), repeated, output.mutable_data() + std::exchange(begin, begin + count) * output_size, count);
    });
  });
}

}  // namespace ortolan::impl::compute
