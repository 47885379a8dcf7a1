#pragma once

#include "base/checked.h"

namespace ortolan::impl::compute {

/// Box and Muller's transform, in place: turns `count` pairs of uniform numbers, the first in (0, 1] and the second in
/// [0, 1), into pairs of standard normal ones.
void make_gaussian(float* firsts, float* seconds, int64_t count);
void make_gaussian(double* firsts, double* seconds, int64_t count);

}  // namespace ortolan::impl::compute
