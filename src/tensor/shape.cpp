#include "tensor/shape.h"

#include <algorithm>

#include "base/error.h"

namespace ortolan::impl {

void fail_rank_limit() {
  fail(ErrorCode::NotImplemented, "a tensor has more than {} axes, which is Ortolan's limit. Merge some of its axes.",
       kMaxRank);
}

std::string to_string(const Shape& shape) { return "[" + join(shape) + "]"; }

int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) invalid_argument("the shape {} has a negative size. Check the values that it is made from.", shape);
    empty |= size == 0;
    if (size > 0 && __builtin_mul_overflow(count, size, &count)) {
      invalid_argument("the size of shape {} overflows 64 bits. Check the values that it is made from.", shape);
    }
  }
  return empty ? 0 : count;
}

Strides contiguous_strides(const Shape& shape) {
  Strides strides = shape;
  int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Shape unravel(int64_t index, const Shape& shape) {
  Shape position = shape;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    position[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return position;
}

int normalize_axis(int64_t axis, int64_t rank) {
  if (rank == 0) invalid_argument("axis {} does not exist in a scalar. Give a tensor with at least one axis.", axis);
  if (axis < -rank || axis >= rank) {
    invalid_argument("axis {} does not exist in a tensor of rank {}. Valid axes are {}..{}.", axis, rank, -rank,
                     rank - 1);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes normalize_axes(const Axes& axes, int64_t rank) {
  Axes normal;
  for (const int64_t axis : axes) {
    const int next = normalize_axis(axis, rank);
    if (std::find(normal.begin(), normal.end(), next) != normal.end()) {
      invalid_argument("the axes {} name axis {} twice. Give each axis once.", axes, next);
    }
    normal.push_back(next);
  }
  return normal;
}

}  // namespace ortolan::impl
