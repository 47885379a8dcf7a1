#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tensor/shape.h"

namespace ortolan::impl::cpu {

/// The label of each axis: a letter's ASCII code or, below `kMaxRank`, an axis of the ellipsis, counted from its end.
using Labels = Axes;
inline constexpr int kLabelCount = 128;

/// One operand's part of an equation, or the output's.
struct EinsumTerm {
  std::string letters;
  /// How many letters come before the ellipsis; -1 without one.
  int ellipsis = -1;

  /// With an ellipsis, if there is one, that stands for `ellipsis_rank` axes.
  Labels labels(int ellipsis_rank) const;
};

struct EinsumEquation {
  std::vector<EinsumTerm> inputs;
  /// Spelled out, even if the text leaves it implicit.
  EinsumTerm output;

  /// Throws if the text is malformed.
  static EinsumEquation parse(std::string_view text);
};

}  // namespace ortolan::impl::cpu
