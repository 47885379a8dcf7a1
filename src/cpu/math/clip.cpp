#include <algorithm>
#include <array>
#include <limits>

#include "compute/convert/convert.h"
#include "cpu/math/elementwise.h"
#include "ir/graph.h"
#include "memory/scratch.h"

namespace ortolan::impl::cpu {
namespace {

constexpr int kFirstOpsetWithInputs = 11;
constexpr float kLargest = std::numeric_limits<float>::max();

class Clip final : public ops::ProgramSource {
 public:
  explicit Clip(NodeInfo& node) : ProgramSource({.strided = {0}, .overwrites = {0}, .elementwise = true}) {
    if (node.opset() >= kFirstOpsetWithInputs) return;
    low_ = node.number("min", -kLargest);
    high_ = node.number("max", kLargest);
  }

  void infer(Inference& op) const override {
    if (op.has_input(1)) op.expect_one_element(1);
    if (op.has_input(2)) op.expect_one_element(2);
    op.set_output(0, op.input(0).type, op.input(0).dims);
  }

  void execute(Execution& op) const override {
    const Tensor& x = op.input(0);
    if (kHalfFloats.contains(x.type())) return clip_halves(op);
    dispatch<kNativeNumbers>(x.type(), [&]<class T>() {
      const T low = bound(op, 1, low_ ? static_cast<T>(*low_) : std::numeric_limits<T>::lowest());
      const T high = bound(op, 2, high_ ? static_cast<T>(*high_) : std::numeric_limits<T>::max());
      if constexpr (std::is_same_v<T, float>) {
        run(instruction(low, high), std::array{&x}, op.output(), op.threads());
      } else {
        compute::map_each<T, T>({&x}, op.output(), op.threads(), 1, [low, high](T value) {
          const T raised = value < low ? low : value;
          return raised > high ? high : raised;
        });
      }
    });
  }

  std::optional<compute::Program> program(const ir::Node& node) const override {
    const std::optional<double> low = node.input(1) != nullptr ? constant_number(node, 1) : low_.value_or(-kLargest);
    const std::optional<double> high = node.input(2) != nullptr ? constant_number(node, 2) : high_.value_or(kLargest);
    if (!low || !high) return std::nullopt;
    return compute::Program{1, {instruction(static_cast<float>(*low), static_cast<float>(*high))}};
  }

 private:
  template <class T>
  static T bound(const Execution& op, size_t input, T fallback) {
    return op.has_input(input) ? *op.input(input).data<T>() : fallback;
  }

  /// An absent bound is the end of the half type's own range.
  void clip_halves(const Execution& op) const {
    const float most = op.input(0).type() == ElementType::Float16 ? 65504 : 0x1.FEp127F;
    const auto limit = [&](size_t input, float fallback) {
      return op.has_input(input) ? static_cast<float>(op.input(input).number_at(0)) : std::clamp(fallback, -most, most);
    };
    const Scratch<float> scratch(op.output().size());
    const Tensor wide(ElementType::Float32, op.output().shape(), scratch.data());
    compute::convert(op.input(0), wide, op.threads());
    run(instruction(limit(1, low_.value_or(-most)), limit(2, high_.value_or(most))), std::array{&wide}, wide,
        op.threads());
    compute::convert(wide, op.output(), op.threads());
  }

  static compute::Instruction instruction(float low, float high) {
    return {.opcode = compute::Opcode::Clip, .alpha = low, .beta = high};
  }

  // Before the bounds became inputs.
  std::optional<float> low_;
  std::optional<float> high_;
};

}  // namespace

void add_clip_operators(Registry& registry) {
  registry.add("Clip", opsets(1, kFirstOpsetWithInputs - 1), {kFloats}, make<Clip>).is(Selects | KeepsFinite);
  registry.add("Clip", since(kFirstOpsetWithInputs), {kNumbers, optional(like(0)), optional(like(0))}, make<Clip>)
      .is(Selects | KeepsFinite);
}

}  // namespace ortolan::impl::cpu
