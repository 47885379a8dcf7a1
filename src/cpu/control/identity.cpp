// Identity and the operators on optionals, which are near relatives: an optional is None or else its content.

#include "cpu/control/body.h"
#include "cpu/support/view_kernel.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

class Identity : public ReshapingKernel {
 public:
  void infer(Inference& op) const override { describe_output(op, 0, op.input(0)); }

  /// A tensor goes through `view`.
  void execute(Execution& op) const override { op.set_output(0, op.value(0)); }
};

class OptionalGetElement final : public Identity {
 public:
  void infer(Inference& op) const override {
    if (op.input(0).kind == ValueKind::None) {
      invalid_argument("the optional '{}' is empty. Give it a value, or test it with OptionalHasElement first.",
                       op.input_name(0));
    }
    Identity::infer(op);
  }
};

class EmptyOptional final : public Kernel {
 public:
  void infer(Inference& /*op*/) const override {}
  void execute(Execution& op) const override { op.set_output(0, {}); }
};

std::unique_ptr<Kernel> make_optional(NodeInfo& node) {
  node.ignore("type");
  return node.has_input(0) ? make<Identity>(node) : make<EmptyOptional>(node);
}

class OptionalHasElement final : public Kernel {
 public:
  OptionalHasElement() : Kernel({.strided = {0}}) {}

  void infer(Inference& op) const override { op.set_output(0, ElementType::Bool, {}); }

  void execute(Execution& op) const override {
    *op.output().mutable_data<bool>() = op.has_input(0) && !op.value(0).is_none();
  }
};

}  // namespace

void add_identity_operators(Registry& registry) {
  registry.add("Identity", since(1), {kAnyValue}, make<Identity>).is(Reshapes);
  registry.add("Optional", since(15), {optional(kAnyValue)}, make_optional);
  registry.add("OptionalGetElement", since(15), {kAnyValue}, make<OptionalGetElement>);
  registry.add("OptionalHasElement", since(15), {optional(kAnyValue)}, make<OptionalHasElement>);
}

}  // namespace ortolan::impl::cpu
