#pragma once

#include <algorithm>

#include "tensor/shape.h"

namespace ortolan::impl::cpu {

/// A contiguous tensor seen as [outer, length, inner]: `outer * inner` lines along the middle axis.
struct Lines {
  int64_t outer;
  int64_t length;
  int64_t inner;

  /// Along axes `first` to `last`-1 taken together.
  Lines(const Shape& shape, int first, int last)
      : outer(element_count(shape.slice(0, first))),
        length(element_count(shape.slice(first, last))),
        inner(element_count(shape.slice(last))) {}
  Lines(const Shape& shape, int axis) : Lines(shape, axis, axis + 1) {}

  int64_t count() const { return outer * inner; }
  /// The offset of a line's first element, in a tensor whose lines have `line_length` elements.
  int64_t start(int64_t line, int64_t line_length) const {
    if (inner == 1) return line * line_length;
    return (line / inner * line_length * inner) + (line % inner);
  }
  int64_t start(int64_t line) const { return start(line, length); }

  /// Calls `body(first_line, line_count)` for runs of up to `most` adjacent lines, which cover lines `begin` to
  /// `end`-1.
  template <class Body>
  void for_each_block(int64_t begin, int64_t end, int64_t most, Body body) const {
    while (begin < end) {
      const int64_t width = std::min({most, end - begin, inner - (begin % inner)});
      body(begin, width);
      begin += width;
    }
  }
};

/// The first position from `begin` on at which `matches` holds, or `end`. For a match that is rare.
template <class T, class Matches>
int64_t find_first(const T* x, int64_t begin, int64_t end, Matches matches) {
  // A block without a branch, which the compiler vectorises.
  constexpr int kBlock = 32;
  for (; begin + kBlock <= end; begin += kBlock) {
    int found = 0;
    for (int i = 0; i < kBlock; ++i) found += matches(x[begin + i]) ? 1 : 0;
    if (found != 0) break;
  }
  while (begin < end && !matches(x[begin])) ++begin;
  return begin;
}

}  // namespace ortolan::impl::cpu
