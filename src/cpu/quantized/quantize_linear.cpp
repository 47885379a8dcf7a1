#include <algorithm>
#include <cmath>

#include "compute/convert/convert.h"
#include "compute/convert/quantize.h"
#include "compute/vectorized.h"
#include "cpu/quantized/granularity.h"
#include "memory/scratch.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

using compute::kBytes;
using Run = Granularity::Run;

constexpr TypeSet kQuantizedIntegers = kBytes | compute::kShorts | kSubByteIntegers;
constexpr TypeSet kQuantized = kQuantizedIntegers | kFloat8s | kSubByteFloats;
constexpr TypeSet kReals = kFloat32 | kHalfFloats;

/// `Undefined` if the attribute is absent or 0.
ElementType optional_type(NodeInfo& node, const char* name, TypeSet allowed) {
  if (node.integer(name, 0) == 0) return ElementType::Undefined;
  const ElementType type = node.element_type(name);
  if (!allowed.contains(type)) invalid_graph("{} is {}. It must be one of: {}.", name, type, allowed);
  return type;
}

/// Elements `first` to `first + count`-1 of a contiguous tensor.
Tensor part_of(const Tensor& tensor, int64_t first, int64_t count) {
  return {tensor.type(), {count}, tensor.data() + first * element_size(tensor.type())};
}

template <class T>
Tensor as_tensor(std::span<T> numbers) {
  return {kElementType<T>, {std::ssize(numbers)}, numbers.data()};
}

/// Rounds each number to what `type` can hold.
template <class T>
void round_to(ElementType type, std::span<T> numbers) {
  if (type == kElementType<T>) return;
  const Scratch<T> scratch(std::ssize(numbers));
  const Tensor narrow(type, {scratch.size()}, scratch.data());
  compute::convert(as_tensor(numbers), narrow, single_thread());
  compute::convert(narrow, as_tensor(numbers), single_thread());
}

/// The scales and the zero points of a node, as numbers of type `T`.
template <class T>
struct Parameters {
  explicit Parameters(const Execution& op) : scales(op.input(1).size()), zero_points(scales.size()) {
    compute::convert(part_of(op.input(1), 0, scales.size()), as_tensor(scales.span()), op.threads());
    if (op.has_input(2)) {
      compute::convert(part_of(op.input(2), 0, scales.size()), as_tensor(zero_points.span()), op.threads());
    } else {
      std::ranges::fill(zero_points, 0);
    }
  }

  Scratch<T> scales, zero_points;
};

class Rescaling : public Kernel {
 protected:
  explicit Rescaling(NodeInfo& node) : granularity_(node) {}

  /// Between float32 and integers of 8 or 16 bits, where long runs share a scale, `body(reals, integers, count,
  /// quantization)` does all the work.
  template <class Body>
  bool try_runs(const Execution& op, const Tensor& reals, const Tensor& integers, Body body) const {
    constexpr int64_t kShortestRun = 32;
    const Tensor& scale = op.input(1);
    if (reals.type() != ElementType::Float32 || scale.type() != ElementType::Float32) return false;
    if (!(kBytes | compute::kShorts).contains(integers.type())) return false;
    if (scale.size() > 1 && granularity_.shared_length(reals, scale) < kShortestRun) return false;
    dispatch<kBytes | compute::kShorts>(integers.type(), [&]<class T>() {
      parallel_for(op.threads(), reals.size(), 1, [&](int64_t begin, int64_t end) {
        granularity_.for_each_run(reals, scale, begin, end, [&](const Run& run) {
          const int32_t zero_point = op.has_input(2) ? op.input(2).data<T>()[run.parameter] : 0;
          body(reals.mutable_data<float>() + run.first, integers.mutable_data<std::make_unsigned_t<T>>() + run.first,
               run.count, compute::Quantization{integers.type(), scale.data<float>()[run.parameter], zero_point});
        });
      });
    });
    return true;
  }

  /// For any types: converts pieces of the input to `T`, lets `body(numbers, scales, zero points)` change them, and
  /// converts them to the output.
  template <class T, class Body>
  void transform(const Execution& op, const Parameters<T>& parameters, bool saturate, Body body) const {
    constexpr int64_t kPiece = 2048;
    // Pieces of whole periods all have the same parameters.
    const int64_t period = granularity_.period(op.input(0), op.input(1));
    const int64_t piece = period <= kPiece ? kPiece / period * period : kPiece;
    parallel_for(op.threads(), op.output().size(), 4, [&](int64_t begin, int64_t end) {
      const Scratch<T> scratch(piece);
      const Scratch<T> scales(piece + kShortFill);
      const Scratch<T> zero_points(piece + kShortFill);
      for (int64_t first = begin; first < end; first += piece) {
        const int64_t count = std::min(piece, end - first);
        if (first == begin || period > kPiece) {
          granularity_.for_each_run(op.input(0), op.input(1), first, first + count, [&](const Run& run) {
            spread(parameters.scales, run, &scales[run.first - first]);
            spread(parameters.zero_points, run, &zero_points[run.first - first]);
          });
        }
        const std::span<T> numbers = scratch.span().first(count);
        compute::convert(part_of(op.input(0), first, count), as_tensor(numbers), single_thread());
        body(numbers, scales.data(), zero_points.data());
        compute::convert(as_tensor(numbers), part_of(op.output(), first, count), {saturate}, single_thread());
      }
    });
  }

  const Granularity& granularity() const { return granularity_; }

 private:
  /// A run is filled in steps of this many, of which the next run overwrites the excess.
  static constexpr int64_t kShortFill = 8;

  template <class T>
  static void spread(const Scratch<T>& parameters, const Run& run, T* to) {
    if (run.shares_parameter) {
      const T shared = parameters[run.parameter];
      for (int64_t i = 0; i < run.count; i += kShortFill) std::fill_n(to + i, kShortFill, shared);
    } else {
      std::copy_n(&parameters[run.parameter], run.count, to);
    }
  }

  Granularity granularity_;
};

class QuantizeLinear final : public Rescaling {
 public:
  explicit QuantizeLinear(NodeInfo& node)
      : Rescaling(node),
        output_type_(optional_type(node, "output_dtype", kQuantized)),
        precision_(optional_type(node, "precision", kFloats)),
        saturate_(node.flag("saturate", true)) {}

  void infer(Inference& op) const override {
    granularity().check(op);
    const bool is_declared = output_type_ != ElementType::Undefined;
    if (is_declared && op.has_input(2) && op.input(2).type != output_type_) {
      invalid_graph("output_dtype is {}, but the zero point '{}' has type {}. Make them the same.", output_type_,
                    op.input_name(2), op.input(2).type);
    }
    const ElementType by_default = op.has_input(2) ? op.input(2).type : ElementType::UInt8;
    op.set_output(0, is_declared ? output_type_ : by_default, op.input(0).dims);
  }

  void execute(Execution& op) const override {
    const ElementType precision = precision_for(op.input(1).type());
    if (precision == ElementType::Float64) return quantize<double>(op, precision);
    const auto quantize_run = [](const float* from, auto* to, int64_t count, const compute::Quantization& how) {
      compute::quantize(from, count, how, to);
    };
    if (precision == ElementType::Float32 && try_runs(op, op.input(0), op.output(), quantize_run)) return;
    quantize<float>(op, precision);
  }

 private:
  ElementType precision_for(ElementType scale) const {
    if (precision_ != ElementType::Undefined) return precision_;
    if (scale == ElementType::Int32) return ElementType::Float64;
    return kReals.contains(scale) ? scale : ElementType::Float32;
  }

  template <class T>
  void quantize(const Execution& op, ElementType precision) const {
    const Parameters<T> parameters(op);
    round_to(precision, parameters.scales.span());
    const ElementType type = op.output().type();
    const bool is_signed = (kSignedIntegers | ElementType::Int4 | ElementType::Int2).contains(type);
    const auto levels = static_cast<T>(1 << element_bits(type));
    const T lowest = is_signed ? -levels / 2 : 0;
    transform(op, parameters, saturate_, [=](std::span<T> x, const T* scales, const T* zero_points) {
      round_to(precision, x);
      for (size_t i = 0; i < x.size(); ++i) x[i] /= scales[i];
      round_to(precision, x);
      if (kQuantizedIntegers.contains(type)) {
        for (size_t i = 0; i < x.size(); ++i) {
          x[i] = std::min(lowest + levels - 1, std::max(lowest, std::nearbyint(x[i]) + zero_points[i]));
        }
      } else {
        // Subtracting the negated zero point leaves the sign of a zero as it is.
        for (size_t i = 0; i < x.size(); ++i) x[i] -= 0 - zero_points[i];
      }
    });
  }

  ElementType output_type_;
  ElementType precision_;
  bool saturate_;
};

class DequantizeLinear final : public Rescaling {
 public:
  explicit DequantizeLinear(NodeInfo& node)
      : Rescaling(node), output_type_(optional_type(node, "output_dtype", kReals)) {}

  void infer(Inference& op) const override {
    granularity().check(op);
    const ElementType by_default = kReals.contains(op.input(1).type) ? op.input(1).type : ElementType::Float32;
    op.set_output(0, output_type_ != ElementType::Undefined ? output_type_ : by_default, op.input(0).dims);
  }

  void execute(Execution& op) const override {
    const auto dequantize_run = [](float* to, const auto* from, int64_t count, const compute::Quantization& how) {
      compute::dequantize(from, count, how, to);
    };
    if (try_runs(op, op.output(), op.input(0), dequantize_run)) return;
    transform(op, Parameters<float>(op), true, [](std::span<float> x, const float* scales, const float* zero_points) {
      compute::vectorized([=] {
        ORTOLAN_INDEPENDENT
        for (size_t i = 0; i < x.size(); ++i) x[i] = (x[i] - zero_points[i]) * scales[i];
      });
    });
  }

 private:
  ElementType output_type_;
};

}  // namespace

void add_quantize_linear_operators(Registry& registry) {
  constexpr TypeSet kInputs = kReals | ElementType::Int32;
  const std::initializer_list<Parameter> quantize{kInputs, kInputs | ElementType::Float8E8M0, optional(kQuantized)};
  const std::initializer_list<Parameter> dequantize{kQuantized | ElementType::Int32, kReals | ElementType::Float8E8M0,
                                                    optional(like(0))};
  registry.add("QuantizeLinear", since(10), quantize, make<QuantizeLinear>).is(Discontinuous | DependsOnType);
  registry.add("DequantizeLinear", since(10), dequantize, make<DequantizeLinear>).is(DependsOnType);
  registry.add(kMicrosoftDomain, "QuantizeLinear", since(1), quantize, make<QuantizeLinear>);
  registry.add(kMicrosoftDomain, "DequantizeLinear", since(1), dequantize, make<DequantizeLinear>);
}

}  // namespace ortolan::impl::cpu
