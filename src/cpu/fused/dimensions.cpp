#include <algorithm>

#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

/// A small integer tensor whose elements are expressions over the sizes of the model's inputs: all that is left of a
/// chain of Shape, Gather, Concat and their kin.
class Dimensions final : public Kernel {
 public:
  explicit Dimensions(NodeInfo& node)
      : type_(node.element_type("type")), dims_(node.integers("shape")), elements_(node.dims("elements")) {}

  void infer(Inference& op) const override {
    op.set_output(0, type_, dims_);
    if (op.is_compiling()) op.set_elements(0, elements_);
  }

  void execute(Execution& op) const override {
    dispatch<kIndices | kBool>(type_, [&]<class T>() {
      std::ranges::transform(elements_, op.output().mutable_data<T>(),
                             [&](Dim element) { return static_cast<T>(element.evaluate(op.symbols())); });
    });
  }

 private:
  ElementType type_;
  Dims dims_;
  Dims elements_;
};

}  // namespace

void add_dimensions_operators(Registry& registry) {
  registry.add(kFusedDomain, "Dimensions", since(1), {}, make<Dimensions>);
}

}  // namespace ortolan::impl::cpu
