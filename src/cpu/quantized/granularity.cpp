#include "cpu/quantized/granularity.h"

#include <algorithm>
#include <utility>

namespace ortolan::impl::cpu {

Granularity::Granularity(NodeInfo& node) : axis_(node.integer("axis", 1)), block_size_(node.integer("block_size", 0)) {
  if (block_size_ < 0) invalid_graph("block_size is {}. Give a positive size, or 0 for no blocks.", block_size_);
}

void Granularity::check(const Inference& op) const {
  const Fact& x = op.input(0);
  const Fact& scale = op.input(1);
  if (!known_different(scale.size(), 1)) {
    if (op.has_input(2) && scale.size().is(1)) op.expect_one_element(2);
    return;
  }
  if (op.has_input(2)) op.expect_dims(2, scale.dims);
  const int axis = normalize_axis(x.rank() == 1 && axis_ == 1 ? 0 : axis_, x.rank());
  Dims expected{x.dim(axis)};
  if (block_size_ > 0) {
    expected = x.dims;
    expected[axis] = ceil_div(expected[axis], block_size_);
  }
  if (std::ranges::equal(scale.dims, expected, [](Dim a, Dim b) { return !known_different(a, b); })) return;
  invalid_argument(
      "the scale '{}' has shape {}, which does not suit '{}' {} with axis {} and block_size {}. Give one scale, or "
      "scales of shape {}.",
      op.input_name(1), scale.dims, op.input_name(0), x.dims, axis_, block_size_, expected);
}

int64_t Granularity::shared_length(const Tensor& x, const Tensor& scale) const {
  if (scale.size() == 1) return x.size();
  const int64_t inner = element_count(x.shape().slice((x.rank() == 1 ? 0 : normalize_axis(axis_, x.rank())) + 1));
  return block_size_ == 0 ? inner : inner == 1 ? block_size_ : 1;
}

int64_t Granularity::period(const Tensor& x, const Tensor& scale) const {
  if (scale.size() == 1) return 1;
  return block_size_ == 0 ? shared_length(x, scale) * scale.size() : x.size();
}

void Granularity::for_each_run(const Tensor& x, const Tensor& scale, int64_t begin, int64_t end,
                               FunctionRef<void(const Run&)> body) const {
  if (scale.size() == 1) return body({begin, end - begin, 0, true});
  const int axis = x.rank() == 1 ? 0 : normalize_axis(axis_, x.rank());
  const int64_t size = x.dim(axis);
  const int64_t inner = element_count(x.shape().slice(axis + 1));
  if (block_size_ == 0 && inner > 1) {
    Run run{begin, inner - begin % inner, begin / inner % size, true};
    for (; run.first < end; run.first += std::exchange(run.count, inner)) {
      run.count = std::min(run.count, end - run.first);
      body(run);
      if (++run.parameter == size) run.parameter = 0;
    }
    return;
  }
  while (begin < end) {
    const int64_t within = begin % inner;
    const int64_t position = begin / inner % size;
    Run run{begin, inner > 1 ? inner - within : size - position, position, false};
    if (block_size_ > 0) {
      run.parameter = (begin / inner / size * scale.dim(axis) + position / block_size_) * inner + within;
      run.shares_parameter = inner == 1;
      if (inner == 1) run.count = std::min(run.count, block_size_ - position % block_size_);
    }
    run.count = std::min(run.count, end - begin);
    body(run);
    begin += run.count;
  }
}

}  // namespace ortolan::impl::cpu
