#include <utility>

#include "cpu/control/body.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

class If final : public Kernel {
 public:
  explicit If(NodeInfo& node)
      : then_(read_body(node, "then_branch", 0, node.output_count())),
        else_(read_body(node, "else_branch", 0, node.output_count())) {}

  void infer(Inference& op) const override {
    const Dim condition = op.integer(0);
    if (!op.is_compiling()) return;
    const std::vector<Fact> if_true = op.infer_body(then_.index, {});
    const std::vector<Fact> if_false = op.infer_body(else_.index, {});
    for (size_t i = 0; i < op.output_count(); ++i) {
      const Fact& taken = condition.is(0) ? if_false[i] : if_true[i];
      describe_output(op, i, condition.is_constant() ? taken : common_fact(if_true[i], if_false[i]));
    }
  }

  void execute(Execution& op) const override {
    const BodyInfo& branch = *op.input(0).data<bool>() ? then_ : else_;
    const ScratchValues results(branch.declared_outputs.size());
    op.run_body(branch.index, {}, results.span());
    for (size_t i = 0; i < op.output_count(); ++i) op.set_output(i, std::move(results[i]));
  }

 private:
  BodyInfo then_;
  BodyInfo else_;
};

}  // namespace

void add_if_operators(Registry& registry) { registry.add("If", since(1), {kBool}, make<If>, kAnyNumber); }

}  // namespace ortolan::impl::cpu
