#pragma once

#include "tensor/element_type.h"

namespace ortolan::impl::compute {

// The conversions of arrays that need vector code of their own. They round to nearest even, keep infinities and NaN,
// and give the same bits on every target.

void widen_float16(const uint16_t* from, float* to, int64_t count);
void narrow_to_float16(const float* from, uint16_t* to, int64_t count);
void widen_bfloat16(const uint16_t* from, float* to, int64_t count);
void narrow_to_bfloat16(const float* from, uint16_t* to, int64_t count);

/// Truncates toward zero and saturates at low..high. NaN gives 0.
void truncate_to_int32(const float* from, int32_t* to, int64_t count, int32_t low, int32_t high);

/// Converts in one pass if the pair of types is among the commonest in models; does nothing and gives false otherwise.
bool try_common_conversion(ElementType from_type, const void* from, ElementType to_type, void* to, int64_t count);

}  // namespace ortolan::impl::compute
