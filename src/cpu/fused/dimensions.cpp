#include <algorithm>

#include "ops/operators.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

class Dimensions final : public Kernel {
 public:
  explicit Dimensions(NodeInfo& node) : Dimensions(ops::read<ops::Dimensions>(node)) {}
  explicit Dimensions(const ops::Dimensions& given)
      : type_(given.type), dims_(given.shape), elements_(given.elements) {}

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

void add_dimensions_operators(Registry& registry) { registry.add(ops::Dimensions::kName, {}, make<Dimensions>); }

}  // namespace ortolan::impl::cpu
