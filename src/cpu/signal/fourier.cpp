#include <algorithm>

#include "cpu/signal/spectrum.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

void expect_real_or_complex(const Inference& op) {
  const Fact& signal = op.input(0);
  if (signal.rank() >= 2 && !known_less(signal.dim(-1), 1) && !known_less(2, signal.dim(-1))) return;
  invalid_argument(
      "input '{}' has shape {}, but needs a last axis of size 1 for real numbers or 2 for complex ones, after the "
      "signal's own axes. Add it with Unsqueeze.",
      op.input_name(0), signal.dims);
}

void expect_real(const Inference& op) {
  if (!op.input(0).dim(-1).is(2)) return;
  invalid_argument("input '{}' has shape {}, so it is complex and its spectrum is not symmetric. Set onesided to 0.",
                   op.input_name(0), op.input(0).dims);
}

Dim positive(Dim value, const char* name) {
  if (known_less(value, 1)) invalid_argument("{} is {}. It must be at least 1.", name, value);
  return value;
}

/// A contiguous tensor as [before the axis, after it, the axis, parts].
Tensor signals_along(const Tensor& tensor, int axis) {
  const Shape& shape = tensor.shape();
  const int64_t before = element_count(shape.slice(0, axis));
  const int64_t after = element_count(shape.slice(axis + 1, tensor.rank() - 1));
  const int64_t parts = shape.back();
  return tensor.strided({before, after, shape[axis], parts}, {shape[axis] * after * parts, parts, after * parts, 1});
}

class DFT final : public Kernel {
 public:
  explicit DFT(NodeInfo& node)
      : Kernel({.computes_in_float32 = true}),
        inverse_(node.flag("inverse")),
        onesided_(node.flag("onesided")),
        default_axis_(node.opset() < 20 ? node.integer("axis", 1) : -2) {}

  void infer(Inference& op) const override {
    expect_real_or_complex(op);
    if (onesided_ && !inverse_) expect_real(op);
    Dims dims = op.input(0).dims;
    const Dim requested_axis = op.has_input(2) ? op.integer(2) : default_axis_;
    if (requested_axis.is_constant()) {
      Dim& size = dims[signal_axis(requested_axis.value(), dims.size())];
      const Dim length = positive(op.has_input(1) ? op.integer(1) : default_length(size), "the transform's length");
      size = onesided_ && !inverse_ ? floor_div(length, 2) + 1 : length;
    } else if (onesided_ || op.has_input(1)) {
      dims = Dims::filled(dims.size(), Dim::unknown());
    }
    dims.back() = onesided_ && inverse_ ? 1 : 2;
    op.set_output(0, op.input(0).type, dims);
  }

  void execute(Execution& op) const override {
    const Tensor& input = op.input(0);
    const int axis = signal_axis(op.has_input(2) ? op.input(2).integer_at(0) : default_axis_, input.rank());
    const int64_t length = op.has_input(1) ? op.input(1).integer_at(0) : default_length(input.dim(axis)).value();
    maker_.run({signals_along(input, axis), signals_along(op.output(), axis), length, inverse_}, op.threads());
  }

 private:
  static int signal_axis(int64_t requested, int rank) {
    const int axis = normalize_axis(requested, rank);
    if (axis < rank - 1) return axis;
    invalid_argument("axis {} holds the real and imaginary parts, not a signal. Choose one of 0..{}.", requested,
                     rank - 2);
  }

  Dim default_length(Dim size) const { return onesided_ && inverse_ ? (size - 1) * 2 : size; }

  bool inverse_;
  bool onesided_;
  int64_t default_axis_;
  SpectrumMaker maker_;
};

class STFT final : public Kernel {
 public:
  explicit STFT(NodeInfo& node) : Kernel({.computes_in_float32 = true}), onesided_(node.flag("onesided", true)) {}

  void infer(Inference& op) const override {
    const Fact& signal = op.input(0);
    // PyTorch's exporters leave out the last axis of a real signal.
    if (signal.rank() != 2) {
      op.expect_rank(0, 3, "[batch, samples, 1 or 2]");
      expect_real_or_complex(op);
      if (onesided_) expect_real(op);
    }
    const Dim step = positive(op.integer(1), "frame_step");
    const Dim length = positive(frame_length(op), "the frame length");
    if (known_less(signal.dim(1), length)) {
      invalid_argument("input '{}' has {} samples, fewer than one frame of {}. Pad it, or feed a longer signal.",
                       op.input_name(0), signal.dim(1), length);
    }
    const Dim frames = floor_div(signal.dim(1) - length, step) + 1;
    op.set_output(0, signal.type, {signal.dim(0), frames, onesided_ ? floor_div(length, 2) + 1 : length, 2});
  }

  void execute(Execution& op) const override {
    const Tensor& signal = op.input(0);
    const Tensor* window = op.optional_input(2);
    int64_t length = window != nullptr ? window->size() : signal.dim(1);
    if (op.has_input(3)) length = op.input(3).integer_at(0);
    const int64_t parts = signal.rank() == 3 ? signal.dim(2) : 1;
    const int64_t step = std::min(op.input(1).integer_at(0), signal.dim(1));
    const Tensor frames = signal.strided({signal.dim(0), op.output().dim(1), length, parts},
                                         {signal.dim(1) * parts, step * parts, parts, 1});
    maker_.run({frames, op.output(), length, false, window}, op.threads());
  }

 private:
  static Dim frame_length(const Inference& op) {
    if (!op.has_input(2)) return op.has_input(3) ? op.integer(3) : op.input(0).dim(1);
    op.expect_rank(2, 1, "[frame length]");
    const Dim window = op.input(2).dim(0);
    if (!op.has_input(3)) return window;
    if (const std::optional<Dim> length = unify(window, op.integer(3))) return *length;
    invalid_argument("window '{}' has {} elements, but frame_length is {}. Pad the window to the frame's length.",
                     op.input_name(2), window, op.integer(3));
  }

  bool onesided_;
  SpectrumMaker maker_;
};

}  // namespace

void add_fourier_operators(Registry& registry) {
  registry.add("DFT", opsets(17, 19), {kFloats, optional(kIndices)}, make<DFT>);
  registry.add("DFT", since(20), {kFloats, optional(kIndices), optional(kInt64)}, make<DFT>);
  registry.add("STFT", since(17), {kFloats, kIndices, optional(like(0)), optional(like(1))}, make<STFT>);
}

}  // namespace ortolan::impl::cpu
