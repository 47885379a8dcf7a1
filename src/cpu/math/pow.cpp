#include <array>
#include <cmath>
#include <limits>

#include "compute/convert/convert.h"
#include "cpu/math/elementwise.h"
#include "cpu/math/symbolic_elements.h"
#include "ir/graph.h"

namespace ortolan::impl::cpu {
namespace {

using compute::Instruction;
using compute::Opcode;

constexpr int64_t kCost = 32;

/// Exact, and wraps around.
template <class T>
T integer_power(T base, uint64_t exponent) {
  decltype(wrapping(base)) result = 1;
  for (auto factor = wrapping(base); exponent != 0; exponent >>= 1U, factor *= factor) {
    if ((exponent & 1U) != 0) result *= factor;
  }
  return static_cast<T>(result);
}

/// What Cast makes of the real result.
template <class T>
T negative_integer_power(T base, uint64_t exponent) {
  if (base == 0) return std::numeric_limits<T>::max();
  return base == 1 || base == -1 ? integer_power(base, exponent & 1U) : 0;
}

void power_of_integers(const Tensor& x, const Tensor& y, const Tensor& output, const Threads& threads) {
  const bool is_signed = kSignedIntegers.contains(y.type());
  const Tensor wide = compute::converted(y, ElementType::Int64, threads);
  dispatch<kIndices>(x.type(), [&]<class T>() {
    compute::map_each<T, T, int64_t>({&x, &wide}, output, threads, kCost, [is_signed](T base, int64_t exponent) {
      return is_signed && exponent < 0 ? negative_integer_power(base, wrapping(exponent))
                                       : integer_power(base, wrapping(exponent));
    });
  });
}

void power_in_float64(const Tensor& x, const Tensor& y, const Tensor& output, const Threads& threads) {
  const Tensor bases = compute::converted(x, ElementType::Float64, threads);
  const Tensor exponents = compute::converted(y, ElementType::Float64, threads);
  const bool narrows = output.type() != ElementType::Float64;
  const Tensor result = narrows ? Tensor::allocate(ElementType::Float64, output.shape()) : output;
  compute::map_each<double, double, double>(
      {&bases, &exponents}, result, threads, kCost, [](double base, double exponent) {
        return exponent == 2 ? base * base : exponent == 3 ? base * base * base : std::pow(base, exponent);
      });
  if (narrows) compute::convert(result, output, threads);
}

/// Has the bits of the two above.
void square_or_cube(const Tensor& x, bool cubes, const Tensor& output, const Threads& threads) {
  dispatch<kIndices | ElementType::Float64>(x.type(), [&]<class T>() {
    if (!cubes) return compute::map_each<T, T>({&x}, output, threads, 1, [](T n) { return wrapping(n) * wrapping(n); });
    compute::map_each<T, T>({&x}, output, threads, 1, [](T n) { return wrapping(n) * wrapping(n) * wrapping(n); });
  });
}

/// Nothing unless float32 holds the exponent exactly.
std::optional<Instruction> power_instruction(std::optional<double> exponent) {
  if (!exponent || static_cast<float>(*exponent) != *exponent) return std::nullopt;
  return Instruction{.opcode = Opcode::PowAlpha, .alpha = static_cast<float>(*exponent)};
}

class Pow final : public ops::ProgramSource {
 public:
  Pow() : ProgramSource({.strided = {0, 1}, .overwrites = {0, 1}, .elementwise = true, .computes_in_float32 = true}) {}

  void infer(Inference& op) const override { op.set_output(0, op.input(0).type, broadcast_inputs(op)); }

  void execute(Execution& op) const override {
    const Tensor& x = op.input(0);
    const Tensor& y = op.input(1);
    if (x.type() == ElementType::Float32) {
      if (const auto instruction = power_instruction(y.size() == 1 ? std::optional(y.number_at(0)) : std::nullopt)) {
        return run(*instruction, std::array{&x}, op.output(), op.threads());
      }
      if (y.type() == ElementType::Float32) {
        return run(Instruction{Opcode::Pow, 0, 1}, std::array{&x, &y}, op.output(), op.threads());
      }
    }
    const bool is_integral = kIntegers.contains(x.type()) && kIntegers.contains(y.type());
    if ((is_integral || x.type() == ElementType::Float64) && y.size() == 1 &&
        (y.number_at(0) == 2 || y.number_at(0) == 3))
      return square_or_cube(x, y.number_at(0) == 3, op.output(), op.threads());
    (is_integral ? power_of_integers : power_in_float64)(x, y, op.output(), op.threads());
  }

  std::optional<compute::Program> program(const ir::Node& node) const override {
    const std::optional<Instruction> instruction = power_instruction(constant_number(node, 1));
    const bool keeps_rank = node.input(1)->fact.rank() <= node.input(0)->fact.rank();
    return instruction && keeps_rank ? compute::Program{1, {*instruction}} : program_of(Opcode::Pow);
  }
};

}  // namespace

void add_pow_operators(Registry& registry) { registry.add("Pow", since(1), {kFloats | kIndices, kNumbers}, make<Pow>); }

}  // namespace ortolan::impl::cpu
