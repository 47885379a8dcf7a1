#include "compute/conv/conv.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "compute/conv/algorithms.h"
#include "compute/float_mode.h"

namespace ortolan::impl::compute {

Epilogue::Epilogue(const Convolution& convolution)
    : convolution_(&convolution),
      output_(convolution.output.mutable_data<float>()),
      channels_(convolution.output.dim(-1)),
      sample_pixels_(convolution.output.size() / convolution.output.dim(0) / channels_),
      program_(convolution.program != nullptr && !convolution.program->instructions.empty() ? convolution.program
                                                                                            : nullptr) {
  const Tensor& output = convolution.output;
  for (size_t i = 1; i <= convolution.operands.size(); ++i) {
    const Tensor operand = convolution.operands[i - 1]->broadcast_to(output.shape());
    const std::optional<Tensor> flat = operand.try_reshaped({output.dim(0), sample_pixels_, channels_});
    const int64_t channel_stride = channels_ > 1 ? operand.stride(-1) : 0;
    if (!flat || (channel_stride != 0 && channel_stride != 1)) {
      deferred_ = true;
      program_ = nullptr;
      return;
    }
    operands_[i] = {flat->data<float>(), flat->stride(1), channel_stride};
    sample_strides_[i] = flat->stride(0);
  }
}

void Epilogue::finish(const float* sums, int64_t sums_stride, Interval pixels, Interval channels) const {
  if (program_ == nullptr) {
    if (sums == at(pixels.begin, channels.begin)) return;
    const bool dense = sums_stride == channels_ && channels.size() == channels_;
    const int64_t step = dense ? pixels.size() : 1;
    for (int64_t i = 0; i < pixels.size(); i += step) {
      std::copy_n(sums + i * sums_stride, step * channels.size(), at(pixels.begin + i, channels.begin));
    }
    return;
  }
  const KeepDenormals keep;
  const size_t count = convolution_->operands.size() + 1;
  for_each_row_part(pixels, sample_pixels_, [&](int64_t sample, Interval part) {
    const int64_t first = sample * sample_pixels_ + part.begin;
    std::array<Operand, Program::kMaxOperands> operands;
    operands[0] = {sums + (first - pixels.begin) * sums_stride, sums_stride, 1};
    for (size_t i = 1; i < count; ++i) {
      Operand& operand = operands[i] = operands_[i];
      operand.data +=
          sample * sample_strides_[i] + part.begin * operand.row_stride + channels.begin * operand.column_stride;
    }
    run(*program_, std::span(operands.data(), count), part.size(), channels.size(), at(first, channels.begin),
        channels_);
  });
}

std::optional<QuickEpilogue> Epilogue::quick() const {
  QuickEpilogue quick;
  if (program_ == nullptr) return quick;
  std::span<const Instruction> rest = program_->instructions;
  int latest = 0;
  if (rest[0].opcode == Opcode::Add && rest[0].a + rest[0].b == 1 && program_->operand_count == 2) {
    const Tensor& addend = *convolution_->operands[0];
    const bool fits = addend.is_contiguous() && addend.size() == convolution_->output.size();
    if (!fits) return std::nullopt;
    quick.addend = addend.data<float>();
    rest = rest.subspan(1);
    latest = program_->operand_count;
  }
  if (rest.empty()) return quick;
  if (rest.size() > 1 || rest[0].a != latest) return std::nullopt;
  const auto is_denormal = [](float bound) { return std::fpclassify(bound) == FP_SUBNORMAL; };
  if (is_denormal(rest[0].alpha) || is_denormal(rest[0].beta)) return std::nullopt;
  if (rest[0].opcode == Opcode::Clip) return QuickEpilogue{quick.addend, true, rest[0].alpha, rest[0].beta};
  if (rest[0].opcode != Opcode::Relu) return std::nullopt;
  return QuickEpilogue{quick.addend, true, 0, std::numeric_limits<float>::infinity()};
}

void Epilogue::finish_deferred(const Threads& threads) const {
  if (!deferred_) return;
  std::array<const Tensor*, Program::kMaxOperands> operands{&convolution_->output};
  std::ranges::copy(convolution_->operands, operands.begin() + 1);
  run(*convolution_->program, std::span(operands.data(), convolution_->operands.size() + 1), convolution_->output,
      threads);
}

void run_tasks(const Threads& threads, int64_t count, int64_t multiply_adds, FunctionRef<void(int64_t)> task) {
  (count > 1 && multiply_adds >= kWorthSharing ? threads : single_thread()).run(count, [&](int64_t index) {
    const FlushDenormals flush;
    task(index);
  });
}

namespace {

/// TensorFlow spells a 1-D convolution as a 2-D one whose kernel is a row, or a column on an image one pixel wide.
/// Returns the axis that it runs along, or null.
const WindowAxis* only_axis_of(const Window& window) {
  if (window.size() != 2) return nullptr;
  if (window[0].is_pointwise()) return &window[1];
  return window[1].is_pointwise() && window[1].input == 1 ? window.begin() : nullptr;
}

bool try_winograd(const Convolution& convolution, const Epilogue& epilogue, const Threads& threads) {
  if (convolution.profile.channel_gains.empty()) return false;
  if (const WindowAxis* axis = only_axis_of(convolution.window); axis != nullptr && convolution.input.size() > 0) {
    const int64_t channels = convolution.input.dim(-1);
    const int64_t samples = convolution.input.size() / channels / axis->input;
    const Tensor sequences = convolution.input.reshaped({samples, axis->input, channels});
    Filter filter = convolution.filter;
    filter.row_taps = filter.taps;
    return try_winograd(
        {filter, {*axis}, sequences, convolution.output, convolution.weights, convolution.profile, convolution.bias},
        epilogue, threads);
  }
  const WinogradTransform* transform = choose_winograd(convolution.filter, convolution.window);
  if (transform != nullptr) convolve_winograd(convolution, *transform, epilogue, threads);
  return transform != nullptr;
}

}  // namespace

void convolve(const Convolution& convolution, const Threads& threads) {
  const Epilogue epilogue(convolution);
  if (convolution.filter.transposed) {
    convolve_transposed(convolution, epilogue, threads);
  } else if (convolution.filter.is_depthwise()) {
    convolve_depthwise(convolution, epilogue, threads);
  } else if (!try_winograd(convolution, epilogue, threads)) {
    convolve_direct(convolution, epilogue, threads);
  }
  epilogue.finish_deferred(threads);
}

}  // namespace ortolan::impl::compute
