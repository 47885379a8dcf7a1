#pragma once

// What `convolve` chooses from, and the parts that the algorithms share.

#include <array>
#include <optional>

#include "compute/conv/conv.h"
#include "compute/conv/product.h"

namespace ortolan::impl::compute {

/// The floats of weights that stay in the second-level cache while an image streams past.
inline constexpr int64_t kResidentWeights = 80 * 1024;

/// Winograd's algorithm mixes all the pixels of a tile, and all the taps. Their sums of squares may differ by this
/// factor, so that the error of a large one stays near 1e-4 of a small one.
inline constexpr float kWidestEnergyRatio = 1024;

/// Runs a convolution's program on each block of sums while it is still in the cache.
class Epilogue {
 public:
  explicit Epilogue(const Convolution& convolution);

  /// Writes the outputs for a block of `sums`, which may be that very part of the output. Pixels are numbered through
  /// all samples.
  void finish(const float* sums, int64_t sums_stride, Interval pixels, Interval channels) const;
  /// For sums that are in the output.
  void finish(Interval pixels, Interval channels) const {
    finish(at(pixels.begin, channels.begin), channels_, pixels, channels);
  }
  /// After the last block: runs a program whose operands' strides did not let it run block by block.
  void finish_deferred(const Threads& threads) const;

  /// The whole program, if a product can run it in place of `finish`. The addend is that of the first output.
  std::optional<QuickEpilogue> quick() const;

  float* at(int64_t pixel, int64_t channel) const { return output_ + pixel * channels_ + channel; }

 private:
  const Convolution* convolution_;
  float* output_;
  int64_t channels_;
  int64_t sample_pixels_;
  /// Null if there is none, or if it is deferred.
  const Program* program_;
  bool deferred_ = false;
  std::array<Operand, Program::kMaxOperands> operands_{};
  std::array<int64_t, Program::kMaxOperands> sample_strides_{};
};

/// In multiply-adds, a few microseconds: several times what it costs to hand a task to another core.
inline constexpr int64_t kWorthSharing = 1 << 17;

/// Calls `task(index)` for each of 0..count-1 with denormals flushed, on the caller alone if there is little to do.
void run_tasks(const Threads& threads, int64_t count, int64_t multiply_adds, FunctionRef<void(int64_t)> task);

/// Part `index` of 0..total-1, divided as evenly as can be into `parts` that start on multiples of `unit`.
inline Interval even_part(int64_t total, int64_t parts, int64_t index, int64_t unit = 1) {
  const int64_t units = ceil_div(total, unit);
  return {units * index / parts * unit, std::min(total, units * (index + 1) / parts * unit)};
}

/// Calls `visit(row, part)` for each row of this length that the `items`, numbered through all rows, reach into.
template <class Visit>
void for_each_row_part(Interval items, int64_t length, Visit visit) {
  for (int64_t row = items.begin / length; row * length < items.end; ++row) {
    visit(row, Interval{std::max<int64_t>(items.begin - row * length, 0), std::min(items.end - row * length, length)});
  }
}

void convolve_direct(const Convolution& convolution, const Epilogue& epilogue, const Threads& threads);
/// Only these runs of output pixels, which are numbered through all samples.
void convolve_direct(const Convolution& convolution, std::span<const Interval> runs, const Epilogue& epilogue,
                     const Threads& threads);
void convolve_depthwise(const Convolution& convolution, const Epilogue& epilogue, const Threads& threads);
void convolve_transposed(const Convolution& convolution, const Epilogue& epilogue, const Threads& threads);

struct WinogradTransform;

/// The transform that makes this convolution fastest, or null if it is fastest without.
const WinogradTransform* choose_winograd(const Filter& filter, const Window& window);
/// Leaves to the direct algorithm each tile whose pixels differ widely in size, or are not finite.
void convolve_winograd(const Convolution& convolution, const WinogradTransform& transform, const Epilogue& epilogue,
                       const Threads& threads);

}  // namespace ortolan::impl::compute
