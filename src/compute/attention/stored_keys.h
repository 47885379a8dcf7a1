#pragma once

#include "compute/attention/layout.h"

// Keys and values that are narrower than float32, or that have yet to be copied from the past.

namespace ortolan::impl::compute {

/// `attend_to_segment` for keys and values in any form. It also copies the segment's part of the past.
void attend_to_stored_segment(const AttentionLayout& layout, KeyHead head, int64_t segment, float* shares);

/// One row of `Attention::k` or `v`: in place if it is float32, and otherwise widened into `buffer`.
const float* read_row(const AttentionLayout& layout, const Tensor& rows, KeyHead head, int64_t slot, float* buffer);

}  // namespace ortolan::impl::compute
