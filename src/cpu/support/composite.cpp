#include "cpu/support/composite.h"

namespace ortolan::impl::cpu {
namespace {

class Composite final : public Kernel {
 public:
  void infer(Inference& /*op*/) const override {}

  void execute(Execution& /*op*/) const override {
    fail(ErrorCode::NotImplemented,
         "it runs as standard operators, for which the types and ranks of its inputs must be known when the model is "
         "loaded. Run it in a model that declares the shapes of its inputs; their sizes may be left open.");
  }
};

}  // namespace

std::unique_ptr<Kernel> composite(NodeInfo& node, std::initializer_list<std::string_view> attributes) {
  for (const std::string_view name : attributes) node.ignore(name);
  return std::make_unique<Composite>();
}

}  // namespace ortolan::impl::cpu
