#include "cpu/math/elementwise.h"
#include "cpu/math/symbolic_elements.h"
#include "ops/operators.h"
#include "ops/program.h"

namespace ortolan::impl::cpu {
namespace {

class FusedElementwise final : public ops::ProgramSource {
 public:
  explicit FusedElementwise(NodeInfo& node)
      : ProgramSource({.strided = InputSet::all(), .overwrites = InputSet::all()}), program_(ops::read_program(node)) {
    if (static_cast<size_t>(program_.operand_count) != node.input_count() ||
        program_.operand_count > compute::Program::kMaxOperands ||
        program_.instructions.size() > compute::Program::kMaxInstructions) {
      internal_error("the program of a fused elementwise node is too large, or does not suit its inputs");
    }
  }

  void infer(Inference& op) const override { op.set_output(0, ElementType::Float32, broadcast_inputs(op)); }

  void execute(Execution& op) const override {
    run(program_, ops::ProgramOperands(op, 0).list(), op.output(), op.threads());
  }

  std::optional<compute::Program> program(const ir::Node& /*node*/) const override { return program_; }

 private:
  compute::Program program_;
};

}  // namespace

void add_fused_elementwise_operators(Registry& registry) {
  registry.add(ops::kElementwise, {kFloat32, repeated(kFloat32)}, make<FusedElementwise>);
}

}  // namespace ortolan::impl::cpu
