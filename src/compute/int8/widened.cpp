// The portable method: both sides are widened to 16 bits first.

#include "compute/int8/method.h"
#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/int8/widened.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/int8/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

void multiply_widened(const PanelProduct& product) { dot::multiply_tiles<dot::Widened>(product); }

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

extern const DotMethod kWidenedMethod{
    .name = "widened",
    .is_available = [] { return true; },
    .multiply = [](const PanelProduct& product) { ORTOLAN_SIMD(multiply_widened)(product); },
};

}  // namespace ortolan::impl::compute
#endif
