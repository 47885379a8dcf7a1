#pragma once

// What `convolve` chooses from, and the parts that the algorithms share.

#include "compute/conv/conv.h"
#include "compute/matrix/epilogue.h"
#include "compute/tasks.h"

namespace ortolan::impl::compute {

/// Winograd's algorithm mixes all the pixels of a tile, and all the taps. Their sums of squares may differ by this
/// factor, so that the error of a large one stays near 1e-4 of a small one.
inline constexpr float kWidestEnergyRatio = 1024;

/// As a matrix product, for these output pixels, which are numbered through all samples.
void convolve_direct(const Convolution& convolution, Interval pixels, const Epilogue& epilogue, const Threads& threads);
void convolve_depthwise(const Convolution& convolution, const Epilogue& epilogue, const Threads& threads);
void convolve_transposed(const Convolution& convolution, const Epilogue& epilogue, const Threads& threads);

struct WinogradTransform;

/// The transform that makes this convolution fastest, or null if it is fastest without.
const WinogradTransform* choose_winograd(const Filter& filter, const Window& window);
/// For one group. Leaves to the direct algorithm each tile whose pixels differ widely in size, or are not finite.
void convolve_winograd(const Convolution& convolution, const WinogradTransform& transform, const Epilogue& epilogue,
                       const Threads& threads);

}  // namespace ortolan::impl::compute
