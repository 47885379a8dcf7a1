#pragma once

#include <span>
#include <string_view>

#include "compute/int8/dot.h"

namespace ortolan::impl::compute {

/// One way to multiply a panel of bytes. Each has a source file, and all give the same result.
struct DotMethod {
  /// Part of the key of cached weights.
  std::string_view name;
  /// Whether this CPU can use it on the current target.
  bool (*is_available)();
  void (*multiply)(const PanelProduct&);
  /// Shallower matrices are left to the next method.
  int64_t least_depth = 0;
  /// Depths are padded with zeros to a multiple of this, itself a multiple of `kDotDepth`.
  int64_t depth_unit = kDotDepth;
  /// Tasks start on multiples of this many rows.
  int64_t row_unit = 6;
  /// About how many times as fast as the methods without a dot product it is. Its tasks get that many more rows.
  int64_t pace = 1;
  /// What it subtracts from each unsigned byte before it multiplies: Arm's sdot takes signed bytes alone.
  int32_t left_shift = 0;
  /// Whether a product must come with the norms and the limits of chains.h.
  bool needs_norms = false;
};

extern const DotMethod kNativeMethod, kChainsMethod, kWidenedMethod;

/// The fastest first.
std::span<const DotMethod* const> dot_methods();

/// The first that is available for a matrix of this depth.
const DotMethod& fastest_method(int64_t depth);

}  // namespace ortolan::impl::compute
