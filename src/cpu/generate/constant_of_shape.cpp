#include "compute/copy/copy.h"
#include "cpu/movement/integer_list.h"

namespace ortolan::impl::cpu {
namespace {

class ConstantOfShape final : public Kernel {
 public:
  explicit ConstantOfShape(NodeInfo& node) : value_(node.tensor("value").value_or(Tensor::scalar(0.0F))) {
    if (value_.size() != 1) {
      invalid_graph("attribute 'value' has shape {}, but must have one element. Give it shape [1].", value_.shape());
    }
    value_ = value_.reshaped({});
  }

  void infer(Inference& op) const override {
    const std::optional<Dims> dims = read_sizes(op, 0);
    if (!dims) return;
    op.set_output(0, value_.type(), *dims);
    if (!op.is_compiling() || !(kIndices | kBool).contains(value_.type())) return;
    if (const Dim count = product(*dims); count.is_constant() && count.value() <= kMaxRank) {
      op.set_elements(0, Dims::filled(count.value(), value_.integer_at(0)));
    }
  }

  void execute(Execution& op) const override { compute::copy(value_, op.output(), op.threads()); }

 private:
  Tensor value_;
};

}  // namespace

void add_constant_of_shape_operators(Registry& registry) {
  registry.add("ConstantOfShape", since(9), {kInt64}, make<ConstantOfShape>);
}

}  // namespace ortolan::impl::cpu
