#include "cpu/support/composite.h"

#include "provider/scratch_values.h"

namespace ortolan::impl::cpu {
namespace {

class Composite final : public Kernel {
 public:
  explicit Composite(const NodeInfo& node) : input_count_(node.input_count()) {}

  void infer(Inference& /*op*/) const override {}

  /// The body has the constants itself.
  void prepare(Preparation& op) override {
    for (size_t i = 0; i < input_count_; ++i) {
      if (op.constant(i) != nullptr) op.release(i);
    }
  }

  void execute(Execution& op) const override {
    const ScratchValues inputs(op.input_count());
    const ScratchValues outputs(op.output_count());
    for (size_t i = 0; i < op.input_count(); ++i) {
      if (op.has_input(i)) inputs[i] = op.value(i);
    }
    op.run_body(0, inputs.span(), outputs.span());
    for (size_t i = 0; i < op.output_count(); ++i) op.set_output(i, std::move(outputs[i]));
  }

 private:
  size_t input_count_;
};

}  // namespace

std::unique_ptr<Kernel> composite(NodeInfo& node, std::initializer_list<std::string_view> attributes) {
  for (const std::string_view name : attributes) node.ignore(name);
  return std::make_unique<Composite>(node);
}

bool is_composite(const Kernel& kernel) { return dynamic_cast<const Composite*>(&kernel) != nullptr; }

}  // namespace ortolan::impl::cpu
