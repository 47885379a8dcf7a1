#pragma once

#include <memory>
#include <optional>
#include <type_traits>

#include "compute/elementwise/elementwise_loop.h"
#include "compute/elementwise/program.h"
#include "ops/program.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {

/// The one element of an input that is a constant; nothing for any other input.
std::optional<double> constant_number(const ir::Node& node, size_t input);

/// An operator's attributes.
struct Coefficients {
  double alpha = 0;
  double beta = 0;
};

using ElementLoop = void (*)(const void* const* inputs, compute::Repeated repeated, void* output, int64_t count,
                             Coefficients coefficients);
/// The loop for inputs of a type, or null.
using ElementLoops = ElementLoop (*)(ElementType type);

/// All that differs between most elementwise operators.
struct Formula {
  /// Serves float32 and the 16-bit floats, if it is there.
  std::optional<compute::Program> program;
  /// Serves the rest. An operator of one input computes a type that has no loop in float64.
  ElementLoops loops = nullptr;
  Coefficients coefficients;
  /// For `parallel_for`.
  int64_t loop_cost = 1;
  /// For shape arithmetic. An operator of one input gets its element twice.
  Dim (*symbolic)(Dim a, Dim b) = nullptr;
  bool gives_bool = false;
  /// False for an operator whose inputs must have one shape.
  bool broadcasts = true;
  /// Whether the operator works on after the formula, whose result must then not be rounded to 16 bits.
  bool is_first_step = false;
};

/// An operator whose inputs broadcast to its output. With more than two, it is applied from left to right.
class Elementwise : public ops::ProgramSource {
 public:
  Elementwise(const NodeInfo& node, Formula formula);

  void infer(Inference& op) const override;
  void execute(Execution& op) const override;
  std::optional<compute::Program> program(const ir::Node& node) const override;

 protected:
  void apply(std::span<const Tensor* const> inputs, const Tensor& output, const Threads& threads) const;

 private:
  Formula formula_;
};

std::unique_ptr<Kernel> elementwise(const NodeInfo& node, Formula formula);

/// The program of one instruction, with one operand or two as the opcode needs.
compute::Program program_of(compute::Opcode opcode, Coefficients coefficients = {});

/// The unsigned type of the same size for a signed integer or bool, and otherwise `type`.
ElementType without_sign(ElementType type);

/// For a function whose bits are the same for signed and unsigned integers, which then share their loops.
inline constexpr TypeSet kSignless = kUnsignedIntegers;

namespace detail {

template <class T, class Function, class... Inputs>
void element_loop(const void* const* inputs, compute::Repeated repeated, void* output, int64_t count,
                  Coefficients coefficients) {
  const auto function = [=](Inputs... elements) {
    if constexpr (std::is_invocable_v<Function, Inputs...>) {
      return Function()(elements...);
    } else {
      return Function()(elements..., coefficients);
    }
  };
  using Output = std::conditional_t<std::is_same_v<decltype(function(Inputs()...)), bool>, uint8_t, T>;
  if constexpr (sizeof...(Inputs) == 2) {
    compute::apply_to_pairs<Output, T>(inputs, repeated, output, count, function);
  } else {
    compute::apply_to_each<Output, T>(inputs, output, count, function);
  }
}

template <TypeSet Types, class Function, int kArity>
ElementLoop element_loop_for(ElementType type) {
  if (!Types.contains(type)) type = without_sign(type);
  if (!Types.contains(type)) return nullptr;
  ElementLoop loop = nullptr;
  dispatch<Types>(type, [&]<class T>() {
    if constexpr (kArity == 1) {
      loop = element_loop<T, Function, T>;
    } else {
      loop = element_loop<T, Function, T, T>;
    }
  });
  return loop;
}

}  // namespace detail

/// The loops of a lambda that captures nothing, and takes an element and perhaps `Coefficients`. A result that is not
/// a bool is converted to the element's type.
template <TypeSet Types, class Function>
ElementLoops unary_loops(Function /*function*/) {
  return detail::element_loop_for<Types, Function, 1>;
}

/// As `unary_loops`, for two elements.
template <TypeSet Types, class Function>
ElementLoops binary_loops(Function /*function*/) {
  return detail::element_loop_for<Types, Function, 2>;
}

/// An integer as an unsigned one that is not promoted to `int`, so that its arithmetic wraps around; a float as it is.
template <class T>
auto wrapping(T x) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::common_type_t<std::make_unsigned_t<T>, unsigned>>(x);
  } else {
    return x;
  }
}

template <class T>
bool is_negative(T x) {
  if constexpr (std::is_signed_v<T>) {
    return x < 0;
  } else {
    return false;
  }
}

}  // namespace ortolan::impl::cpu
