#pragma once

#include <span>
#include <utility>

#include "parallel/threads.h"
#include "tensor/strided_loop.h"

namespace ortolan::impl::compute {

/// `parallel_for` over elements, with ranges that start on cache lines.
void parallel_for_elements(const Threads& threads, int64_t count, int64_t cost,
                           FunctionRef<void(int64_t begin, int64_t end)> body);

/// A matrix of consecutive elements of a loop, along its two innermost axes.
struct LoopBlock {
  StridedLoop::Offsets offsets;
  /// The row-major number of the first element.
  int64_t first;
  int64_t rows;
  int64_t columns;
};

/// Calls `body` for the blocks that make up elements `begin` to `end`-1 of a loop over `operand_count` tensors.
void for_each_block(const StridedLoop& loop, int operand_count, int64_t begin, int64_t end,
                    FunctionRef<void(const LoopBlock&)> body);

/// The distance between the rows of a block.
inline int64_t row_stride(const StridedLoop& loop, int operand) {
  return loop.sizes().size() > 1 ? loop.stride(operand, 1) : 0;
}

/// Computes `count` adjacent elements of an output from as many adjacent elements of each input.
using DenseLoop = FunctionRef<void(const void* const* inputs, void* output, int64_t count)>;

/// Fills the contiguous `output` from inputs that broadcast to it, have any strides and are not strings. What is not
/// adjacent is gathered a few kilobytes at a time, so that an operator needs just one loop for each type.
/// `output` may be the very memory of an input. `cost` is as for `parallel_for`.
void map_elements(std::span<const Tensor* const> inputs, const Tensor& output, const Threads& threads, int64_t cost,
                  DenseLoop body);

/// The `DenseLoop` of `function(Inputs...)`.
template <class Output, class... Inputs, class Function>
void apply_to_each(const void* const* inputs, void* output, int64_t count, Function function) {
  auto* const to = static_cast<Output*>(output);
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    [](Output* results, int64_t size, Function each, const Inputs*... from) {
      for (int64_t i = 0; i < size; ++i) results[i] = static_cast<Output>(each(from[i]...));
    }(to, count, function, static_cast<const Inputs*>(inputs[kIndex])...);
  }(std::index_sequence_for<Inputs...>());
}

/// `map_elements` with a function of one element of each input.
template <class Output, class... Inputs, class Function>
void map_each(std::initializer_list<const Tensor*> inputs, const Tensor& output, const Threads& threads, int64_t cost,
              Function function) {
  map_elements(inputs, output, threads, cost, [&](const void* const* from, void* to, int64_t count) {
    apply_to_each<Output, Inputs...>(from, to, count, function);
  });
}

}  // namespace ortolan::impl::compute
