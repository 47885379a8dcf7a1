#include <cmath>
#include <limits>

#include "base/check_cancelled.h"
#include "cpu/math/elementwise.h"

namespace ortolan::impl::cpu {
namespace {

// The lowest integer divided by -1 would trap, so that divisor is never given to the CPU.
template <class T>
constexpr bool kMayTrap = std::is_integral_v<T> && std::is_signed_v<T>;

template <class T>
T quotient(T a, T b) {
  if constexpr (std::is_integral_v<T> && (sizeof(T) < 4 || std::is_same_v<T, int32_t>)) {
    // Vectors divide only floats. These have so many more digits that truncating their quotient is exact.
    using Real = std::conditional_t<sizeof(T) < 4, float, double>;
    const bool negates = kMayTrap<T> && b == static_cast<T>(-1);
    const auto result = static_cast<int32_t>(static_cast<Real>(a) / static_cast<Real>(b + (negates ? 2 : 0)));
    return static_cast<T>(negates ? 0 - wrapping(result) : wrapping(result));
  } else if constexpr (std::is_integral_v<T>) {
    // Most integers are small, and a narrow division takes less time.
    if (static_cast<uint64_t>(a | b) <= UINT32_MAX) return static_cast<uint32_t>(a) / static_cast<uint32_t>(b);
    if (kMayTrap<T> && b == static_cast<T>(-1)) return static_cast<T>(0 - wrapping(a));
    return a / b;
  } else {
    return a / b;
  }
}

/// Has the sign of `a`.
template <class T>
T truncated_remainder(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    // The rounded quotient is right or one too large, and what it leaves is exact.
    const T whole = std::trunc(std::abs(a) / std::abs(b));
    if (whole < 1 / std::numeric_limits<T>::epsilon() && std::isfinite(b)) {
      const T rest = std::fma(-whole, std::abs(b), std::abs(a));
      return std::copysign(rest < 0 ? rest + std::abs(b) : rest, a);
    }
    // Its time grows with the digits of the quotient, up to microseconds.
    check_cancelled();
    return std::fmod(a, b);
  } else {
    return static_cast<T>(wrapping(a) - wrapping(quotient(a, b)) * wrapping(b));
  }
}

/// Has the sign of `b`.
template <class T>
T floored_remainder(T a, T b) {
  const T remainder = truncated_remainder(a, b);
  if (remainder == 0) return is_negative(b) ? static_cast<T>(-T{0}) : T{0};
  return is_negative(remainder) == is_negative(b) ? remainder : static_cast<T>(remainder + b);
}

Dim symbolic_quotient(Dim a, Dim b) {
  if (b.is(1)) return a;
  if (!a.is_known() || !b.is_known()) return Dim::unknown();
  if (known_less(b, 0)) return 0 - symbolic_quotient(a, 0 - b);
  if (!assume_at_most(1, b)) return Dim::unknown();
  if (known_at_most(a, 0) && !known_at_most(0, a)) return 0 - floor_div(0 - a, b);
  return assume_at_most(0, a) ? floor_div(a, b) : Dim::unknown();
}

Dim symbolic_floored_remainder(Dim a, Dim b) {
  return a.is_known() && assume_at_most(1, b) ? a - floor_div(a, b) * b : Dim::unknown();
}

/// Div and Mod.
class Division final : public Elementwise {
 public:
  using Elementwise::Elementwise;

  void infer(Inference& op) const override {
    Elementwise::infer(op);
    if (op.is_compiling() || !kIntegers.contains(op.input(1).type) || op.contents(0)->size() == 0) return;
    check_no_zero(*op.contents(1), op.input_name(1));
  }

 private:
  template <class T>
  static bool has_zero(const T* numbers, int64_t count) {
    return compute::vectorized([=] {
      T found = 0;
      for (int64_t i = 0; i < count; ++i) found |= numbers[i] == 0 ? 1 : 0;
      return found != 0;
    });
  }

  static void check_no_zero(const Tensor& divisor, const std::string& name) {
    const StridedLoop loop(divisor.shape(), {&divisor});
    int64_t position = 0;
    dispatch<kSignless>(without_sign(divisor.type()), [&]<class T>() {
      loop.for_each_run(0, loop.size(), [&](const StridedLoop::Offsets& at, int64_t count) {
        const T* run = divisor.data<T>() + at[0];
        const bool may_have_zero = loop.stride(0) != 1 || has_zero(run, count);
        for (int64_t i = 0; may_have_zero && i < count; ++i) {
          if (run[i * loop.stride(0)] != 0) continue;
          invalid_argument(
              "the divisor {}{} is 0, and integer division by zero has no result. Feed a divisor without zeros, or "
              "divide floats.",
              name, unravel(position + i, divisor.shape()));
        }
        position += count;
      });
    });
  }
};

std::unique_ptr<Kernel> make_div(NodeInfo& node) {
  const ElementLoops loops = binary_loops<kNativeNumbers - kFloat32>([](auto a, auto b) { return quotient(a, b); });
  return std::make_unique<Division>(
      node,
      Formula{
          .program = program_of(compute::Opcode::Div), .loops = loops, .loop_cost = 8, .symbolic = symbolic_quotient});
}

std::unique_ptr<Kernel> make_mod(NodeInfo& node) {
  const int64_t truncates = node.integer("fmod", 0);
  if (truncates != 0 && truncates != 1) invalid_graph("attribute 'fmod' is {}. It must be 0 or 1.", truncates);
  Formula formula{.loop_cost = 16};
  if (truncates == 1) {
    formula.loops = binary_loops<kNativeNumbers>([](auto a, auto b) { return truncated_remainder(a, b); });
    formula.symbolic = [](Dim a, Dim b) { return a - symbolic_quotient(a, b) * b; };
  } else {
    formula.loops = binary_loops<kNativeNumbers>([](auto a, auto b) { return floored_remainder(a, b); });
    formula.symbolic = symbolic_floored_remainder;
  }
  return std::make_unique<Division>(node, formula);
}

}  // namespace

void add_division_operators(Registry& registry) {
  registry.add("Div", since(1), {kNumbers, like(0)}, make_div);
  registry.add("Mod", since(10), {kNumbers, like(0)}, make_mod).is(Discontinuous);
}

}  // namespace ortolan::impl::cpu
