#pragma once

#include "tensor/tensor.h"

namespace ortolan::impl::compute {

/// Writes each of the contiguous `numbers`, which are native, as the shortest text that reads back the same.
void write_numbers(const Tensor& numbers, const Tensor& texts);

/// Reads each of the contiguous `texts` into `numbers`, which are native. Integers truncate and saturate.
void read_numbers(const Tensor& texts, const Tensor& numbers);

}  // namespace ortolan::impl::compute
