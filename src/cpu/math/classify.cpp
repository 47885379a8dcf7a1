#include <type_traits>

#include "compute/copy/copy.h"
#include "compute/elementwise/elementwise_loop.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

/// The elements whose bits under `mask` lie in first..last.
struct BitPatterns {
  uint64_t mask;
  uint64_t first;
  uint64_t last;
};

uint64_t sign_bit(ElementType type) { return uint64_t{1} << (element_bits(type) - 1); }

/// The bits of positive infinity, for a type that has it.
std::optional<uint64_t> infinity_of(ElementType type) {
  switch (type) {
    case ElementType::Float64: return 0x7ff0'0000'0000'0000;
    case ElementType::Float32: return 0x7f80'0000;
    case ElementType::BFloat16: return 0x7f80;
    case ElementType::Float16: return 0x7c00;
    case ElementType::Float8E5M2: return 0x7c;
    default: return std::nullopt;
  }
}

void find_patterns(const Execution& op, BitPatterns patterns) {
  dispatch_by_size(op.input(0).type(), [&]<class T>() {
    if constexpr (std::is_integral_v<T>) {
      const auto mask = static_cast<T>(patterns.mask);
      const auto first = static_cast<T>(patterns.first);
      const auto span = static_cast<T>(patterns.last - patterns.first);
      compute::map_each<uint8_t, T>({&op.input(0)}, op.output(), op.threads(), 1,
                                    [=](T bits) { return static_cast<T>((bits & mask) - first) <= span; });
    }
  });
}

class Classification : public Kernel {
 public:
  Classification() : Kernel({.strided = {0}, .elementwise = true}) {}
  void infer(Inference& op) const override { op.set_output(0, ElementType::Bool, op.input(0).dims); }
};

class IsNaN final : public Classification {
 public:
  void execute(Execution& op) const override { find_patterns(op, nans_of(op.input(0).type())); }

 private:
  static BitPatterns nans_of(ElementType type) {
    const uint64_t sign = sign_bit(type);
    if (const std::optional<uint64_t> infinity = infinity_of(type)) return {sign - 1, *infinity + 1, sign - 1};
    if (type == ElementType::Float8E4M3FN) return {sign - 1, sign - 1, sign - 1};
    // The others have their one NaN in place of negative zero.
    return {~uint64_t{0}, sign, sign};
  }
};

class IsInf final : public Classification {
 public:
  explicit IsInf(NodeInfo& node)
      : positive_(node.flag("detect_positive", true)), negative_(node.flag("detect_negative", true)) {}

  void execute(Execution& op) const override {
    const std::optional<uint64_t> infinity = infinity_of(op.input(0).type());
    if (!infinity || (!positive_ && !negative_)) return compute::fill_zero(op.output(), op.threads());
    const uint64_t sign = sign_bit(op.input(0).type());
    const uint64_t bits = positive_ ? *infinity : *infinity | sign;
    find_patterns(op, {positive_ && negative_ ? sign - 1 : ~uint64_t{0}, bits, bits});
  }

 private:
  bool positive_;
  bool negative_;
};

}  // namespace

void add_classify_operators(Registry& registry) {
  registry.add("IsNaN", since(9), {kFloats | kFloat8s}, make<IsNaN>);
  registry.add("IsInf", since(10), {kFloats | kFloat8s}, make<IsInf>).is(DependsOnType);
}

}  // namespace ortolan::impl::cpu
