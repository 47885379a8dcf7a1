// Channels run across the lanes. A table holds a pointer to each input pixel under a part of the output, or to the
// padding, so that the edges of an image take the same code as its middle.

#include <algorithm>

#include "base/check_cancelled.h"
#include "compute/conv/algorithms.h"
#include "compute/conv/depthwise_part.h"
#include "compute/copy/copy.h"
#include "compute/matrix/float/gathered.h"
#include "compute/tuning.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {
namespace {

constexpr int64_t kRowsAtOnce = 4;

/// Neighbouring strips of an expanded image both compute the rows between them, which should be few beside their own.
int64_t fewest_strip_rows(const WindowAxis& down) { return 4 * down.extent(); }

/// The floats of input that stay in the L2 cache until the rows below have used them.
int64_t resident_input() { return tuning().l2_bytes * 3 / 8 / int64_t{sizeof(float)}; }

class DepthwiseJob {
 public:
  /// `input`, or else its expansion, has a channel for each of the output's.
  DepthwiseJob(const Convolution& job, const Tensor& input, const Epilogue& epilogue)
      : window_(job.window),
        along_(window_.back()),
        input_(input),
        weights_(job.weights),
        epilogue_(epilogue),
        channels_(job.output.dim(-1)),
        rows_{0, job.output.size() / channels_ / along_.output},
        parts_(ceil_div(along_.output, std::clamp<int64_t>(resident_input() / channels_ /
                                                               (max_rows(window_) + kRowsAtOnce) / along_.stride,
                                                           32, 256))),
        cost_(job.output.size() * (volume(window_, &WindowAxis::kernel) + 8)),
        zeros_(channels_),
        finish_(epilogue.in_registers()) {
    std::ranges::fill(zeros_, 0.0F);
    if (finish_.addend != nullptr) finish_ = epilogue.bias_only();
    if (finish_.bias == nullptr) finish_.bias = zeros_.data();
  }

  void run(const Threads& threads) const {
    const int64_t bands = std::min(round_up(ceil_div(rows_.size(), band_rows()), threads.width()), rows_.size());
    const bool fetches = input_.size() > resident_input() * threads.width();
    run_tasks(threads, parts_ * bands, cost_, [&](int64_t task) {
      const Interval outputs = part(task / bands);
      const float* const corner = input_.data<float>() + columns_under(outputs).begin * channels_;
      convolve(rows_.part(task % bands, bands), outputs, [=](int64_t offset) { return corner + offset; }, fetches);
    });
  }

  /// Each task goes down a tall strip of the image.
  void run(const Expansion& expansion, const Threads& threads) const {
    const WindowAxis& down = window_[0];
    const int64_t wanted = threads.width() == 1 ? 1 : ceil_div(2 * threads.width(), parts_);
    const int64_t strips = std::clamp<int64_t>(rows_.size() / fewest_strip_rows(down), 1, wanted);
    run_tasks(threads, parts_ * strips, cost_ + input_.size() * channels_, [&](int64_t task) {
      const Interval outputs = part(task % parts_);
      const Interval strip = rows_.part(task / parts_, strips);
      const ExpandedRows expanded(expansion, input_.data<float>(), along_.input, columns_under(outputs),
                                  std::min((kRowsAtOnce - 1) * down.stride + down.extent(), down.input));
      for (int64_t row = strip.begin; row < strip.end;) {
        check_cancelled();
        const Interval band = strip.from(row, std::min(band_rows(), down.output - row % down.output));
        convolve(band, outputs, [&](int64_t offset) { return expanded.row(offset / input_.stride(1)); }, false);
        row = band.end;
      }
    });
  }

 private:
  /// A call is cancelled between bands, so those of a huge kernel are thin.
  int64_t band_rows() const { return cost_ / rows_.size() / parts_ > 16 * kWorkBetweenChecks ? 1 : kRowsAtOnce; }

  Interval part(int64_t index) const { return Interval{0, along_.output}.part(index, parts_, kPixelsAtOnce); }

  /// The places in a row that the micro-kernel reads for these outputs, padding included.
  int64_t width_under(Interval outputs) const {
    return (round_up(outputs.size(), kPixelsAtOnce) - 1) * along_.stride + along_.extent();
  }

  /// Those of them that lie in the input.
  Interval columns_under(Interval outputs) const {
    const int64_t first = along_.position(outputs.begin);
    return {std::clamp<int64_t>(first, 0, along_.input),
            std::clamp<int64_t>(first + width_under(outputs), 0, along_.input)};
  }

  /// `columns_of(offset)` gives the `columns_under` the outputs, for the row at that offset in the input.
  void convolve(Interval band, Interval outputs, FunctionRef<const float*(int64_t)> columns_of, bool fetches) const {
    const int64_t width = width_under(outputs);
    const Interval inside = steps_within(along_.position(outputs.begin), 1, width, along_.input);
    const Scratch<WindowRow> found(band.size() * max_rows(window_));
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
        lines[k] = {is_shared
                        ? lines[above].pixels
                        : point_at_row(columns_of(found[k].offset), inside, table.span().subspan(k * width, width)),
                    weights_ + found[k].tap * along_.kernel * channels_};
      }
      rows[i] = {lines.span().subspan(begin, end - begin),
                 epilogue_.at((band.begin + i) * along_.output + outputs.begin, 0),
                 fetches && end > begin ? columns_of(found[end - 1].offset) + band_size : nullptr};
    }
    convolve_part({along_, outputs.size(), channels_, std::span(rows).first(band.size()), finish_});
    for (int64_t row = band.begin; row < band.end; ++row) {
      epilogue_.finish(finish_, {row * along_.output + outputs.begin, row * along_.output + outputs.end},
                       {0, channels_});
    }
  }

  const float* const* point_at_row(const float* first, Interval inside, std::span<const float*> pixels) const {
    std::ranges::fill(pixels.first(inside.begin), zeros_.data());
    point_at(first, channels_, pixels.subspan(inside.begin, inside.size()));
    std::ranges::fill(pixels.subspan(inside.end), zeros_.data());
    return pixels.data();
  }

  const Window& window_;
  const WindowAxis& along_;
  const Tensor& input_;
  const float* weights_;
  const Epilogue& epilogue_;
  int64_t channels_;
  /// Of the output, numbered through all samples.
  Interval rows_;
  /// Into how many each row is cut.
  int64_t parts_;
  int64_t cost_;
  Scratch<float> zeros_;
  TileOutput finish_;
};

void convolve_expanded(const Convolution& convolution, const Epilogue& epilogue, const Threads& threads) {
  const Tensor& input = convolution.input;
  const Expansion& expansion = *convolution.expansion;
  const Shape shape = input.shape().slice(0, 3) + Shape{expansion.outputs};
  const int64_t size = element_count(shape);
  const bool overflows_caches = size > tuning().l2_bytes / int64_t{sizeof(float)} * threads.width() / 2;
  const WindowAxis& down = convolution.window[0];
  // Each row reads all of the expansion's weights anew, which should not be much larger than the row that they make.
  const bool has_long_rows = shape[2] >= expansion.inputs / 2;
  if (overflows_caches && has_long_rows && shape[0] * down.output >= fewest_strip_rows(down) * threads.width())
    return DepthwiseJob(convolution, input, epilogue).run(expansion, threads);
  const Scratch<float> expanded(size);
  if (size > 0) expansion.apply(input.data<float>(), size / expansion.outputs, expanded.data(), threads);
  DepthwiseJob(convolution, Tensor(input.type(), shape, expanded.data()), epilogue).run(threads);
}

}  // namespace

void convolve_depthwise(const Convolution& convolution, const Epilogue& epilogue, const Threads& threads) {
  if (convolution.expansion != nullptr) return convolve_expanded(convolution, epilogue, threads);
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
