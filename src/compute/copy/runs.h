#pragma once

#include <cstddef>

#include "base/checked.h"

namespace ortolan::impl::compute {

/// Copies `count` runs of `bytes` each, which lie the given numbers of bytes apart. It is `memcpy` without a call for
/// each run, and without `rep movsb`, which on some cores is several times slower at some alignments.
void copy_runs(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t count,
               int64_t bytes);

/// Likewise for runs of `length` 4-byte elements, which in `from` lie at every other place.
void copy_even_words(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t count,
                     int64_t length);

}  // namespace ortolan::impl::compute
