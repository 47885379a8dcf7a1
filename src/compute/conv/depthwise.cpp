// Channels run across the lanes. A table holds a pointer to each input pixel under a part of the output, or to the
// padding, so that the edges of an image take the same code as its middle.

#include <algorithm>

#include "compute/conv/algorithms.h"
#include "compute/conv/depthwise_part.h"
#include "compute/copy/copy.h"
#include "compute/matrix/float/gathered.h"
#include "compute/tuning.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {
namespace {

constexpr int64_t kRowsAtOnce = 4;

class DepthwiseJob {
 public:
  /// `input` has a channel for each of the output's.
  DepthwiseJob(const Convolution& job, const Tensor& input, const Epilogue& epilogue)
      : window_(job.window),
        along_(window_.back()),
        input_(input),
        weights_(job.weights),
        epilogue_(epilogue),
        channels_(input.dim(-1)),
        zeros_(channels_),
        finish_(epilogue.in_registers()) {
    std::ranges::fill(zeros_, 0.0F);
    if (finish_.addend != nullptr) finish_ = epilogue.bias_only();
    if (finish_.bias == nullptr) finish_.bias = zeros_.data();
  }

  void run(const Threads& threads) const {
    // The input under a part stays in the L2 cache until the rows below have used it.
    const int64_t resident = tuning().l2_bytes * 3 / 8 / int64_t{sizeof(float)};
    const int64_t lines = max_rows(window_) + kRowsAtOnce;
    const int64_t parts =
        ceil_div(along_.output, std::clamp<int64_t>(resident / channels_ / lines / along_.stride, 32, 256));
    const int64_t pixels = input_.dim(0) * volume(window_, &WindowAxis::output);
    const Interval rows{0, pixels / along_.output};
    const int64_t bands = std::min(round_up(ceil_div(rows.size(), kRowsAtOnce), threads.width()), rows.size());
    const int64_t cost = pixels * channels_ * (volume(window_, &WindowAxis::kernel) + 8);
    const bool fetches = input_.size() > resident * threads.width();
    run_tasks(threads, parts * bands, cost, [&](int64_t task) {
      convolve(rows.part(task / parts, bands), Interval{0, along_.output}.part(task % parts, parts, kPixelsAtOnce),
               fetches);
    });
  }

 private:
  void convolve(Interval band, Interval outputs, bool fetches) const {
    const int64_t most = max_rows(window_);
    const int64_t width = (round_up(outputs.size(), kPixelsAtOnce) - 1) * along_.stride + along_.extent();
    const int64_t first = along_.position(outputs.begin);
    const Scratch<WindowRow> found(band.size() * most);
    const Scratch<DepthwiseLine> lines(found.size());
    const Scratch<const float*> table(checked_multiply(found.size(), width));
    std::array<DepthwiseRow, kRowsAtOnce> rows{};
    const int64_t band_size = band.size() * along_.stride * along_.input * channels_;
    for (int64_t i = 0, above = 0, begin = 0, end = 0; i < band.size(); ++i, above = std::exchange(begin, end)) {
      end += find_rows(window_, input_.strides(), band.begin + i, found.data() + begin);
      for (int64_t k = begin; k < end; ++k) {
        // The row above has pointed at most of these pixels already.
        while (above < begin && found[above].offset < found[k].offset) ++above;
        const bool is_shared = above < begin && found[above].offset == found[k].offset;
        lines[k] = {
            is_shared ? lines[above].pixels : point_at_row(found[k], first, table.span().subspan(k * width, width)),
            weights_ + found[k].tap * along_.kernel * channels_};
      }
      rows[i] = {lines.span().subspan(begin, end - begin),
                 epilogue_.at((band.begin + i) * along_.output + outputs.begin, 0),
                 fetches && end > begin ? input_.data<float>() + found[end - 1].offset + first * channels_ + band_size
                                        : nullptr};
    }
    convolve_part({along_, outputs.size(), channels_, std::span(rows).first(band.size()), finish_});
    for (int64_t row = band.begin; row < band.end; ++row) {
      epilogue_.finish(finish_, {row * along_.output + outputs.begin, row * along_.output + outputs.end},
                       {0, channels_});
    }
  }

  const float* const* point_at_row(const WindowRow& row, int64_t first, std::span<const float*> pixels) const {
    const Interval inside = steps_within(first, 1, std::ssize(pixels), along_.input);
    std::ranges::fill(pixels.first(inside.begin), zeros_.data());
    point_at(input_.data<float>() + row.offset + (first + inside.begin) * channels_, channels_,
             pixels.subspan(inside.begin, inside.size()));
    std::ranges::fill(pixels.subspan(inside.end), zeros_.data());
    return pixels.data();
  }

  const Window& window_;
  const WindowAxis& along_;
  const Tensor& input_;
  const float* weights_;
  const Epilogue& epilogue_;
  int64_t channels_;
  Scratch<float> zeros_;
  TileOutput finish_;
};

}  // namespace

void convolve_depthwise(const Convolution& convolution, const Epilogue& epilogue, const Threads& threads) {
  const Tensor& input = convolution.input;
  const int64_t multiplier = convolution.filter.outputs;
  if (multiplier == 1) return DepthwiseJob(convolution, input, epilogue).run(threads);
  const Scratch<float> repeated(input.size() * multiplier);
  copy(input.reshaped({input.size(), 1}), Tensor(input.type(), {input.size(), multiplier}, repeated.data()), threads);
  Shape shape = input.shape();
  shape.back() *= multiplier;
  DepthwiseJob(convolution, Tensor(input.type(), shape, repeated.data()), epilogue).run(threads);
}

}  // namespace ortolan::impl::compute
