#pragma once

#include <span>

#include "base/checked.h"

namespace ortolan::impl::compute {

/// Runs of elements that are combined, position by position, into one: the step of pooling and of resampling.
template <class T>
struct Runs {
  /// At least one. None overlaps `to`.
  std::span<const T* const> from;
  T* to;
  int64_t length;
  /// It is done this many times, with the runs moved on by these steps.
  int64_t repeats = 1;
  int64_t from_step = 0;
  int64_t to_step = length;
};

/// For float, double, int8_t and uint8_t. The maximum is NaN if any element is.
template <class T>
void max_of(const Runs<T>& runs);

/// For float and double: the sum, in order, of each run times its weight, or of the runs if `weights` is null.
template <class T>
void sum_of(const Runs<T>& runs, const T* weights = nullptr);

}  // namespace ortolan::impl::compute
