#pragma once

#include <span>
#include <utility>

#include "compute/vectorized.h"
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

/// Which of two inputs has one element for a whole run of the output.
enum class Repeated : uint8_t { Neither, First, Second };
using PairLoop = FunctionRef<void(const void* const* inputs, Repeated repeated, void* output, int64_t count)>;

/// `map_elements` for one or two inputs, which does not gather an element that is repeated along a row.
void map_pairs(std::span<const Tensor* const> inputs, const Tensor& output, const Threads& threads, int64_t cost,
               PairLoop body);

/// The `DenseLoop` of `function(Inputs...)`.
template <class Output, class... Inputs, class Function>
void apply_to_each(const void* const* inputs, void* output, int64_t count, Function function) {
  auto* const to = static_cast<Output*>(output);
  const auto run = [=](const Inputs*... from) {
    vectorized([=] {
#pragma GCC unroll 2
      for (int64_t i = 0; i < count; ++i) to[i] = static_cast<Output>(function(from[i]...));
    });
  };
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    run(static_cast<const Inputs*>(inputs[kIndex])...);
  }(std::index_sequence_for<Inputs...>());
}

/// The `PairLoop` of `function(T, T)`.
template <class Output, class T, class Function>
void apply_to_pairs(const void* const* inputs, Repeated repeated, void* output, int64_t count, Function function) {
  if (repeated == Repeated::Neither) return apply_to_each<Output, T, T>(inputs, output, count, function);
  const T one = *static_cast<const T*>(inputs[repeated == Repeated::First ? 0 : 1]);
  if (repeated == Repeated::First)
    return apply_to_each<Output, T>(inputs + 1, output, count, [=](T each) { return function(one, each); });
  apply_to_each<Output, T>(inputs, output, count, [=](T each) { return function(each, one); });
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
