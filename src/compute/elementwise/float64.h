#pragma once

#include <cstdint>

// Elementary functions on arrays of float64. Each is within 3 ulp everywhere, and right for NaN, infinities, signed
// zeros and denormals. `to` may be `from`.
namespace ortolan::impl::compute {

void exp_of(const double* from, int64_t count, double* to);
void tanh_of(const double* from, int64_t count, double* to);
void sin_of(const double* from, int64_t count, double* to);
void cos_of(const double* from, int64_t count, double* to);

}  // namespace ortolan::impl::compute
