#include "tensor/strided_loop.h"

#include <algorithm>

#include "base/check_cancelled.h"
#include "base/error.h"

namespace ortolan::impl {

StridedLoop::StridedLoop(const Shape& shape, std::span<const Tensor* const> operands)
    : operand_count_(static_cast<int>(operands.size())), size_(element_count(shape)) {
  if (operand_count_ > kMaxOperands) internal_error("a strided loop has too many operands");
  for (int axis = -1; axis >= -shape.size(); --axis) {
    const int64_t size = shape[shape.size() + axis];
    if (size == 1) continue;
    Offsets strides{};
    bool continues_inner_axis = !sizes_.empty();
    for (int i = 0; i < operand_count_; ++i) {
      const Tensor& operand = *operands[i];
      if (-axis <= operand.rank() && operand.dim(axis) != 1) strides[i] = operand.stride(axis);
      continues_inner_axis = continues_inner_axis && strides[i] == strides_.back()[i] * sizes_.back();
    }
    if (continues_inner_axis) {
      sizes_.back() *= size;
    } else {
      sizes_.push_back(size);
      strides_.push_back(strides);
    }
  }
  if (sizes_.empty()) {
    sizes_.push_back(1);
    strides_.push_back({});
    strides_.back().fill(1);
  }
}

void StridedLoop::for_each_run(int64_t begin, int64_t end, FunctionRef<void(const Offsets&, int64_t)> body) const {
  if (begin >= end) return;
  Offsets offsets{};
  Shape position = Shape::filled(sizes_.size(), 0);
  const auto move = [&](int axis, int64_t steps) {
    position[axis] += steps;
    for (int i = 0; i < operand_count_; ++i) offsets[i] += steps * strides_[axis][i];
  };
  for (int64_t rest = begin, axis = 0; rest > 0; rest /= sizes_[axis++])
    move(static_cast<int>(axis), rest % sizes_[axis]);

  for (Progress progress;;) {
    const int64_t count = std::min({sizes_[0] - position[0], end - begin, kWorkBetweenChecks});
    body(offsets, count);
    begin += count;
    if (begin == end) return;
    progress.add(count);
    if (position[0] + count < sizes_[0]) {
      move(0, count);
      continue;
    }
    if (position[0] != 0) move(0, -position[0]);
    int axis = 1;
    for (; position[axis] + 1 == sizes_[axis]; ++axis) move(axis, -position[axis]);
    move(axis, 1);
  }
}

}  // namespace ortolan::impl
