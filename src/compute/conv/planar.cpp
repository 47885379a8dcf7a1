// A slab of the input is copied with its padding, so that each tap reads one long run of it, across the ends of rows.
// The sums for those ends are thrown away. A stride parts the pixels into phases, such as the even and the odd ones:
// the input's phases get planes of their own, and those of a transposed convolution's output are summed in turn.
// With many output channels, each tap along the inner axes gets a plane instead. Rows then have no ends to throw away,
// and the sums go straight to the output. An input that needs neither padding nor phases is read where it lies.

#include "compute/conv/planar.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <utility>

#include "compute/conv/planar_tile.h"
#include "compute/copy/copy.h"
#include "compute/tasks.h"
#include "compute/tuning.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {
namespace {

constexpr int64_t kFewChannels = 4;
constexpr double kFewTaps = 4;
// With no more arithmetic than this for each element that they move, two transpositions do not repay themselves.
constexpr double kMultiplyAddsPerMove = 20;
constexpr int64_t kMostPhases = 16;
constexpr int64_t kFewestPixels = 16;
constexpr double kMostWaste = 4;

/// The floats of a slab and its sums, which then stay in the L2 cache.
int64_t slab_size() { return tuning().l2_bytes / 4 / int64_t{sizeof(float)}; }

/// Position `j` of a plane holds the input's `first + phase * phase_step + j * input_step`, and position `j` of the
/// sums is the output's `phase + j * output_step`.
struct Axis {
  struct Tap {
    int64_t phase;
    /// How far ahead of a sum's position it reads.
    int64_t shift;
  };

  Axis() = default;
  Axis(const WindowAxis& along, bool is_transposed)
      : window(along),
        transposed(is_transposed),
        input_step(transposed ? 1 : along.stride),
        output_step(transposed ? along.stride : 1),
        positions(transposed ? ceil_div(along.input, along.stride) : along.output),
        first(transposed ? floor_div(along.pad_before - (along.extent() - 1), along.stride) : -along.pad_before),
        halo(transposed ? floor_div(along.stride - 1 + along.pad_before, along.stride) - first
                        : (along.extent() - 1) / along.stride),
        phases(along.stride) {
    if (transposed) return;
    // Only the phases that some tap reads.
    phase_step = along.kernel > 1 ? std::gcd(along.stride, along.dilation) : along.stride;
    phases = ceil_div(std::min(along.stride, along.extent()), phase_step);
  }

  /// Gives each tap a phase of its own.
  void separate_taps() {
    has_phase_per_tap = true;
    phases = window.kernel;
    phase_step = window.dilation;
    halo = 0;
  }

  Tap tap(int64_t index) const {
    if (has_phase_per_tap) return {index, 0};
    const int64_t reach = index * window.dilation;
    if (!transposed) return {reach % window.stride / phase_step, reach / window.stride};
    const int64_t steps = floor_div(reach - window.pad_before, window.stride);
    return {reach - window.pad_before - steps * window.stride, -steps - first};
  }

  /// Whether a plane would hold the input's pixels, all and only those.
  bool holds_input(int64_t size) const {
    return first == 0 && input_step == 1 && positions + halo == size && (transposed || phases == 1);
  }

  WindowAxis window;
  bool transposed = false;
  int64_t input_step = 1, output_step = 1;
  int64_t positions = 1, first = 0, halo = 0;
  int64_t phases = 1, phase_step = 1;
  bool has_phase_per_tap = false;
};

class Planar {
 public:
  explicit Planar(const PlanarConvolution& convolution) : job_(convolution), filter_(convolution.filter) {
    axes_.push_back({job_.window[0], filter_.transposed});
    for (const WindowAxis& axis : job_.window.slice(1)) axes_.push_back({axis, filter_.transposed});
  }

  void run(const Threads& threads) {
    choose_planes();
    choose_slabs(threads.width());
    const Scratch<ShiftedSums::Term> terms(filter_.taps * filter_.inputs);
    list_terms(terms.data());
    const int64_t slabs = ceil_div(axes_[0].positions, slab_length_);
    const int64_t blocks = ceil_div(filter_.groups, block_groups_);
    const int64_t work = checked_multiply(job_.output.size(), terms.size() / output_phases_ + 8);
    run_tasks(threads, job_.output.dim(0) * blocks * slabs, work, [&](int64_t task) {
      convolve_slab(task / slabs / blocks,
                    Interval{0, filter_.groups}.from(task / slabs % blocks * block_groups_, block_groups_),
                    task % slabs * slab_length_, terms.span());
    });
  }

 private:
  /// Filling one more plane of input costs about as much as copying two of sums to the output.
  void choose_planes() {
    const int64_t by_tap = axes_[0].phases * filter_.taps / axes_[0].window.kernel;
    int64_t by_phase = 1;
    for (const Axis& axis : axes_) by_phase *= axis.phases;
    const int64_t more_planes = filter_.inputs * (by_tap - by_phase);
    writes_output_ = !filter_.transposed && job_.output.selected(1, 0).selected(0, 0).is_contiguous() &&
                     (axes_.size() == 1 || 2 * more_planes <= filter_.outputs);
    for (int i = 1; writes_output_ && i < axes_.size(); ++i) axes_[i].separate_taps();
  }

  void choose_slabs(int threads) {
    for (const Axis& axis : axes_) (filter_.transposed ? output_phases_ : input_phases_) *= axis.phases;
    pitches_ = Strides::filled(axes_.size(), 1);
    for (int i = axes_.size() - 1; i > 0; --i) pitches_[i - 1] = pitches_[i] * (axes_[i].positions + axes_[i].halo);
    const int64_t planes = filter_.inputs * input_phases_ + (writes_output_ ? 0 : filter_.outputs * row_phases());
    const int64_t wanted = threads == 1 ? 1 : ceil_div(4 * threads, job_.output.dim(0) * filter_.groups);
    const int64_t preferred = std::min(slab_size() / planes / pitches_[0], ceil_div(axes_[0].positions, wanted));
    const int64_t longest = std::max({preferred, 2 * axes_[0].halo, ceil_div(256, pitches_[0])});
    slab_length_ = ceil_div(axes_[0].positions, ceil_div(axes_[0].positions, longest));
    plane_size_ = (slab_length_ + axes_[0].halo) * pitches_[0];
    block_groups_ = std::clamp<int64_t>(slab_size() / checked_multiply(planes, plane_size_), 1, filter_.groups);
    reads_input_ = can_read_input();
    if (reads_input_) plane_size_ = job_.input.stride(1);
  }

  bool can_read_input() const {
    for (int i = 0; i < axes_.size(); ++i) {
      if (!axes_[i].holds_input(job_.input.dim(i + 2))) return false;
    }
    const int64_t last_slab = (axes_[0].positions - 1) / slab_length_ * slab_length_;
    return job_.input.is_contiguous() && pixels_of_slab(last_slab) >= ShiftedSums::kRoom;
  }

  /// The output's phases along the last axis, which are woven together on their way out.
  int64_t row_phases() const { return axes_.back().output_step; }

  /// From the first sum that is kept to the last.
  int64_t pixels_of_slab(int64_t start) const {
    int64_t pixels = 1 + (std::min(slab_length_, axes_[0].positions - start) - 1) * pitches_[0];
    for (int i = 1; i < axes_.size(); ++i) pixels += (axes_[i].positions - 1) * pitches_[i];
    return pixels;
  }

  /// In the order of the output's phases.
  void list_terms(ShiftedSums::Term* terms) {
    const int64_t input_stride = filter_.transposed ? filter_.outputs * filter_.taps : filter_.taps;
    ShiftedSums::Term* next = terms;
    for (int64_t output_phase = 0; output_phase < output_phases_; ++output_phase) {
      for (int64_t tap = 0; tap < filter_.taps; ++tap) {
        int64_t phase = 0;
        int64_t shift = 0;
        for (int64_t i = axes_.size() - 1, rest = tap; i >= 0; rest /= axes_[i--].window.kernel) {
          const Axis::Tap own = axes_[i].tap(rest % axes_[i].window.kernel);
          phase = phase * axes_[i].phases + own.phase;
          shift += own.shift * pitches_[i];
        }
        if (filter_.transposed && std::exchange(phase, 0) != output_phase) continue;
        for (int64_t input = 0; input < filter_.inputs; ++input)
          *next++ = {(input * input_phases_ + phase) * plane_size_ + shift, input * input_stride + tap};
      }
      phase_starts_[output_phase + 1] = next - terms;
    }
  }

  void convolve_slab(int64_t sample, Interval groups, int64_t start, std::span<const ShiftedSums::Term> terms) const {
    const auto channels_of = [&](const Tensor& image, int64_t each) {
      return image.selected(0, sample).sliced(0, groups.begin * each, groups.size() * each);
    };
    const Tensor input = channels_of(job_.input, filter_.inputs);
    const Tensor output = channels_of(job_.output, filter_.outputs);
    const int64_t group_size = filter_.inputs * input_phases_ * plane_size_;
    const Scratch<float> copies(reads_input_ ? 0 : groups.size() * group_size + ShiftedSums::kRoom);
    std::ranges::fill(copies, 0.0F);
    for (int64_t phase = 0; !reads_input_ && phase < input_phases_; ++phase)
      copy_phase(input, phase, start, &copies[phase * plane_size_]);
    const float* const planes =
        reads_input_ ? reinterpret_cast<const float*>(input.data()) + start * pitches_[0] : copies.data();

    const int64_t pixels = pixels_of_slab(start);
    const bool is_direct = writes_output_ && pixels >= ShiftedSums::kRoom;
    const int64_t phase_size = round_up(pixels, 16) + ShiftedSums::kRoom;
    const int64_t sum_stride = is_direct ? output.stride(0) : row_phases() * phase_size;
    const Scratch<float> buffer(is_direct ? 0 : output.dim(0) * sum_stride);
    const Scratch<float> woven(row_phases() > 1 ? buffer.size() : 0);
    float* const sums =
        is_direct ? reinterpret_cast<float*>(output.mutable_data()) + start * pitches_[0] : buffer.data();
    const auto sum_phase = [&](int64_t phase, float* to) {
      for (int64_t i = 0, group = groups.begin; group < groups.end; ++i, ++group) {
        add_shifted({.terms = terms.subspan(phase_starts_[phase], phase_starts_[phase + 1] - phase_starts_[phase]),
                     .pixels = planes + i * group_size,
                     .pixel_count = pixels,
                     .channels = filter_.outputs,
                     .weights = job_.weights + group * filter_.outputs * filter_.inputs * filter_.taps,
                     .weight_stride = filter_.transposed ? filter_.taps : filter_.inputs * filter_.taps,
                     .bias = job_.bias != nullptr ? job_.bias + group * filter_.outputs : nullptr,
                     .sums = to + i * filter_.outputs * sum_stride,
                     .sum_stride = sum_stride,
                     .in_pairs = output.type() == ElementType::Int32});
      }
    };
    const int64_t outer_phases = output_phases_ / row_phases();
    for (int64_t outer = 0; outer < outer_phases; ++outer) {
      for (int64_t i = 0; i < row_phases(); ++i) sum_phase(i * outer_phases + outer, sums + i * phase_size);
      if (woven.size() > 0) {
        const Shape shape{output.dim(0), pixels, row_phases()};
        copy({ElementType::Float32, shape, {sum_stride, 1, phase_size}, sums},
             {ElementType::Float32, shape, {sum_stride, row_phases(), 1}, woven.data()}, single_thread());
      }
      if (!is_direct) write_rows(woven.size() > 0 ? woven.data() : sums, sum_stride, outer, start, output);
    }
  }

  /// Copies what of one phase is not padding into each channel's plane.
  void copy_phase(Tensor input, int64_t phase, int64_t start, float* planes) const {
    for (int i = 0; i < axes_.size(); phase /= axes_[i++].phases) {
      const Axis& axis = axes_[i];
      const int64_t first = axis.first + phase % axis.phases * axis.phase_step + (i == 0 ? start * axis.input_step : 0);
      const int64_t length = (i == 0 ? slab_length_ : axis.positions) + axis.halo;
      const Interval inside = steps_within(first, axis.input_step, length, input.dim(i + 1));
      if (inside.size() == 0) return;
      input = input.sliced(i + 1, first + inside.begin * axis.input_step, inside.size(), axis.input_step);
      planes += inside.begin * pitches_[i];
    }
    copy(input, {input.type(), input.shape(), Strides{input_phases_ * plane_size_} + pitches_, planes},
         single_thread());
  }

  /// Writes the output's rows that belong to one phase of the axes before the last.
  void write_rows(const float* sums, int64_t sum_stride, int64_t phase, int64_t start, Tensor output) const {
    const int last = axes_.size() - 1;
    for (int i = 0; i <= last; phase /= axes_[i++].output_step) {
      const Axis& axis = axes_[i];
      const int64_t first = phase % axis.output_step + (i == 0 ? start * axis.output_step : 0);
      const int64_t step = i < last ? axis.output_step : 1;
      const int64_t most = (i == 0 ? slab_length_ : axis.positions) * axis.output_step / step;
      const int64_t count = steps_within(first, step, most, output.dim(i + 1)).size();
      if (count == 0) return;
      output = output.sliced(i + 1, first, count, step);
    }
    Strides strides{sum_stride};
    for (int i = 0; i <= last; ++i) strides.push_back(i < last ? pitches_[i] * row_phases() : 1);
    copy({output.type(), output.shape(), strides, sums}, output, single_thread());
  }

  const PlanarConvolution& job_;
  const Filter& filter_;
  AxisVector<Axis> axes_;
  /// Phases are numbered with the first axis fastest.
  int64_t input_phases_ = 1, output_phases_ = 1;
  std::array<int64_t, kMostPhases + 1> phase_starts_{};
  /// The strides of a plane, and of the sums.
  Strides pitches_;
  /// Along the first axis.
  int64_t slab_length_ = 1;
  int64_t plane_size_ = 1;
  int64_t block_groups_ = 1;
  /// Whether the sums lie as the output does.
  bool writes_output_ = false;
  /// Whether the input's own channels serve as the planes.
  bool reads_input_ = false;
};

}  // namespace

bool PlanarConvolution::suits(const Filter& filter, std::span<const int64_t> strides) {
  // For each position of the window, the larger image has so many pixels.
  const double spread = std::accumulate(strides.begin(), strides.end(), 1.0, std::multiplies());
  const auto taps = static_cast<double>(filter.taps);
  if ((filter.transposed ? spread : std::min(spread, taps)) > kMostPhases) return false;
  // Across its channels, a depthwise convolution uses each vector that it loads several times.
  if (filter.is_depthwise() && !filter.transposed && filter.groups >= kFewestPixels) return taps <= spread + kFewTaps;
  const auto inputs = static_cast<double>(filter.inputs);
  const auto outputs = static_cast<double>(filter.outputs);
  // A transposition moves even the pixels that a stride passes over.
  const double moved = inputs * (filter.transposed ? 1 : std::max(spread / taps, 1.0)) + outputs;
  if (inputs * outputs * taps <= kMultiplyAddsPerMove * moved) return true;
  // A transposed filter's matrix product has a column for each output and tap of a row, so few outputs fill vectors
  // too. That repays the change of layout if its sums are long: over many inputs, and over several rows of taps.
  constexpr int64_t kManyInputs = 32;
  constexpr int64_t kEnoughColumns = 8;
  if (filter.transposed && filter.inputs >= kManyInputs && filter.taps > filter.row_taps &&
      filter.columns() >= kEnoughColumns)
    return false;
  return std::min(filter.inputs, filter.outputs) <= kFewChannels;
}

bool PlanarConvolution::fits(const Filter& filter, const Window& window) {
  double phases = 1;
  double pixels = 1;
  double padded = 1;
  for (const WindowAxis& along : window) {
    const Axis axis(along, filter.transposed);
    phases *= static_cast<double>(axis.phases);
    pixels *= static_cast<double>(axis.positions);
    padded *= static_cast<double>(axis.positions + axis.halo);
  }
  return filter.inputs > 0 && phases <= kMostPhases && pixels >= kFewestPixels && padded <= kMostWaste * pixels;
}

void convolve(const PlanarConvolution& convolution, const Threads& threads) { Planar(convolution).run(threads); }

}  // namespace ortolan::impl::compute
