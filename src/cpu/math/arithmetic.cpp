#include <cmath>

#include "compute/copy/copy.h"
#include "cpu/math/elementwise.h"

namespace ortolan::impl::cpu {
namespace {

using compute::Opcode;

// Programs serve float32.
constexpr TypeSet kWrapping = kSignless | ElementType::Float64;
constexpr TypeSet kOrdered = kIntegers | ElementType::Float64;

Formula add() {
  return {.program = program_of(Opcode::Add),
          .loops = binary_loops<kWrapping>([](auto a, auto b) { return wrapping(a) + wrapping(b); }),
          .symbolic = [](Dim a, Dim b) { return a + b; }};
}

Formula subtract() {
  return {.program = program_of(Opcode::Sub),
          .loops = binary_loops<kWrapping>([](auto a, auto b) { return wrapping(a) - wrapping(b); }),
          .symbolic = [](Dim a, Dim b) { return a - b; }};
}

Formula multiply() {
  return {.program = program_of(Opcode::Mul),
          .loops = binary_loops<kWrapping>([](auto a, auto b) { return wrapping(a) * wrapping(b); }),
          .symbolic = [](Dim a, Dim b) { return a * b; }};
}

Formula minimum() {
  return {.program = program_of(Opcode::Min),
          .loops = binary_loops<kOrdered>([](auto a, auto b) { return b < a || std::isnan(b) ? b : a; }),
          .symbolic = [](Dim a, Dim b) { return min(a, b); }};
}

Formula maximum() {
  return {.program = program_of(Opcode::Max),
          .loops = binary_loops<kOrdered>([](auto a, auto b) { return b > a || std::isnan(b) ? b : a; }),
          .symbolic = [](Dim a, Dim b) { return max(a, b); }};
}

template <Formula (*kFormula)()>
std::unique_ptr<Kernel> binary(NodeInfo& node) {
  return elementwise(node, kFormula());
}

/// Sum, Min and Max, which may have just one input.
class Variadic : public Elementwise {
 public:
  Variadic(const NodeInfo& node, Formula (*formula)()) : Elementwise(node, formula()) {}

  void execute(Execution& op) const override {
    if (op.input_count() > 1) return Elementwise::execute(op);
    if (op.input(0).data() != op.output().data()) compute::copy(op.input(0), op.output(), op.threads());
  }
};

class Mean final : public Variadic {
 public:
  explicit Mean(const NodeInfo& node) : Variadic(node, sum) {}

  void execute(Execution& op) const override {
    Variadic::execute(op);
    dispatch<kNativeFloats>(op.output().type(), [&]<class T>() {
      const auto count = static_cast<T>(op.input_count());
      compute::map_each<T, T>({&op.output()}, op.output(), op.threads(), 2, [count](T sum) { return sum / count; });
    });
  }

  std::optional<compute::Program> program(const ir::Node& /*node*/) const override { return std::nullopt; }

 private:
  static Formula sum() {
    Formula formula = add();
    formula.is_first_step = true;
    return formula;
  }
};

/// ONNX broadcasts only the slope. ONNX Runtime lets it enlarge the input too.
std::unique_ptr<Kernel> make_prelu(NodeInfo& node) {
  constexpr TypeSet kTypes = kIndices | ElementType::UInt32 | ElementType::UInt64 | ElementType::Float64;
  const auto prelu = [](auto x, auto slope) { return wrapping(x) * (is_negative(x) ? wrapping(slope) : 1); };
  return elementwise(node, {.program = program_of(Opcode::PRelu), .loops = binary_loops<kTypes>(prelu)});
}

}  // namespace

void add_arithmetic_operators(Registry& registry) {
  registry.add("Add", since(1), {kNumbers, like(0)}, binary<add>).is(KeepsFinite);
  registry.add("Sub", since(1), {kNumbers, like(0)}, binary<subtract>).is(KeepsFinite);
  registry.add("Mul", since(1), {kNumbers, like(0)}, binary<multiply>).is(KeepsFinite);
  registry.add("Sum", since(1), {kFloats, repeated(like(0))}, make<Variadic, add>);
  registry.add("Mean", since(1), {kFloats, repeated(like(0))}, make<Mean>);
  registry.add("Min", since(1), {kNumbers, repeated(like(0))}, make<Variadic, minimum>).is(Selects | KeepsFinite);
  registry.add("Max", since(1), {kNumbers, repeated(like(0))}, make<Variadic, maximum>).is(Selects | KeepsFinite);
  registry.add("PRelu", since(7), {kFloats | kIndices | ElementType::UInt32 | ElementType::UInt64, like(0)},
               make_prelu);
}

}  // namespace ortolan::impl::cpu
