#include <array>

#include "base/check_cancelled.h"
#include "cpu/math/elementwise.h"

namespace ortolan::impl::cpu {
namespace {

Dim truth(bool known_true, bool known_false) {
  return known_true || known_false ? Dim(known_true ? 1 : 0) : Dim::unknown();
}

Dim symbolic_equal(Dim a, Dim b) {
  // Exporters look for -1 in the shapes that they compute, where it hardly ever is.
  return truth(known_equal(a, b), known_different(a, b) || (b.is(-1) && assume_at_most(0, a)));
}
Dim symbolic_less(Dim a, Dim b) { return truth(known_less(a, b), known_at_most(b, a)); }
Dim symbolic_at_most(Dim a, Dim b) { return truth(known_at_most(a, b), known_less(b, a)); }

class Equal final : public Elementwise {
 public:
  explicit Equal(const NodeInfo& node)
      : Elementwise(node, {.loops = binary_loops<kSignless | kNativeFloats>([](auto a, auto b) { return a == b; }),
                           .symbolic = symbolic_equal,
                           .gives_bool = true}) {}

  void execute(Execution& op) const override {
    if (op.input(0).type() != ElementType::String) return Elementwise::execute(op);
    const StridedLoop loop(op.output().shape(), {&op.input(0), &op.input(1)});
    bool* next = op.output().mutable_data<bool>();
    Progress progress;
    loop.for_each_run(0, loop.size(), [&](const StridedLoop::Offsets& at, int64_t count) {
      const std::string* a = op.input(0).data<std::string>() + at[0];
      const std::string* b = op.input(1).data<std::string>() + at[1];
      for (int64_t i = 0; i < count; ++i, a += loop.stride(0), b += loop.stride(1)) {
        progress.add(std::ssize(*a));
        *next++ = *a == *b;
      }
    });
  }
};

enum class Direction : uint8_t { Less, Greater };

/// "Greater" is "less" with the inputs exchanged, which halves the number of loops.
class Ordering final : public Elementwise {
 public:
  Ordering(const NodeInfo& node, Direction direction, bool or_equal)
      : Elementwise(node, formula(direction, or_equal)), first_(direction == Direction::Less ? 0 : 1) {}

  void execute(Execution& op) const override {
    apply(std::array{&op.input(first_), &op.input(1 - first_)}, op.output(), op.threads());
  }

 private:
  static Formula formula(Direction direction, bool or_equal) {
    Formula result{.gives_bool = true};
    const bool exchanges = direction == Direction::Greater;
    if (or_equal) {
      result.loops = binary_loops<kNativeNumbers>([](auto a, auto b) { return a <= b; });
      result.symbolic = exchanges ? +[](Dim x, Dim y) { return symbolic_at_most(y, x); } : symbolic_at_most;
    } else {
      result.loops = binary_loops<kNativeNumbers>([](auto a, auto b) { return a < b; });
      result.symbolic = exchanges ? +[](Dim x, Dim y) { return symbolic_less(y, x); } : symbolic_less;
    }
    return result;
  }

  size_t first_;
};

}  // namespace

void add_comparison_operators(Registry& registry) {
  registry.add("Equal", since(1), {kNumbers | kBool | kString, like(0)}, make<Equal>).is(Discontinuous | DependsOnType);
  registry.add("Less", since(1), {kNumbers, like(0)}, make<Ordering, Direction::Less, false>).is(Discontinuous);
  registry.add("Greater", since(1), {kNumbers, like(0)}, make<Ordering, Direction::Greater, false>).is(Discontinuous);
  registry.add("LessOrEqual", since(12), {kNumbers, like(0)}, make<Ordering, Direction::Less, true>).is(Discontinuous);
  registry.add("GreaterOrEqual", since(12), {kNumbers, like(0)}, make<Ordering, Direction::Greater, true>)
      .is(Discontinuous);
}

}  // namespace ortolan::impl::cpu
