#include "provider/providers.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "cpu/cpu_provider.h"
#include "runtime/session.h"

namespace ortolan::impl {
namespace {

/// Stands in for Relu, with a result that shows who has run it.
template <int Offset>
class Marked final : public Kernel {
 public:
  [[maybe_unused]] static inline int runs = 0;

  void infer(Inference& op) const override { op.set_output(0, op.input(0).type, op.input(0).dims); }
  void execute(Execution& op) const override {
    ++runs;
    for (int64_t i = 0; i < op.output().size(); ++i) {
      op.output().mutable_data<float>()[i] = op.input(0).data<float>()[i] + Offset;
    }
  }
};

class Accelerator final : public ExecutionProvider {
 public:
  Accelerator(std::initializer_list<std::string_view> types, KernelFactory factory) {
    for (const std::string_view type : types) registry_.add(type, since(1), {kFloat32}, factory);
  }

  std::string_view name() const override { return "Accelerator"; }
  const Registry& registry() const override { return registry_; }

 private:
  Registry registry_;
};

/// Neg(Identity(Relu(x @ 2))) + Relu(3), where the CPU alone would fuse one Relu, fold the other, and drop Identity.
ir::Model make_model() {
  ir::Model model{.graph = std::make_unique<ir::Graph>()};
  ir::Graph& graph = *model.graph;
  const auto constant = [&](float number) {
    return graph.add_constant({}, std::make_shared<Constant>(Tensor::of({1, 1}, std::vector{number})));
  };
  const auto add = [&](const char* type, const std::vector<ir::Value*>& inputs) {
    return graph.add_node({type}, inputs, {graph.add_value({})}).output();
  };
  model.inputs.push_back({"x", {ir::DeclaredType::Kind::Tensor, ElementType::Float32, {{{}, {1}}}}});
  ir::Value* layer = add("Relu", {add("MatMul", {graph.add_input("x"), constant(2)})});
  graph.set_outputs({add("Add", {add("Neg", {add("Identity", {layer})}), add("Relu", {constant(3)})})});
  model.outputs.push_back({"y"});
  return model;
}

float result_for_five(const runtime::Session& session) {
  const Value x = Tensor::of({1, 1}, std::vector{5.0F});
  const Value* feed = &x;
  const int wanted = 0;
  Value result;
  session.run({&feed, 1}, {&wanted, 1}, {&result, 1});
  return *result.tensor().data<float>();
}

TEST(Providers, ASecondProviderTakesItsNodesAndLeavesTheRestToTheCpu) {
  const Accelerator accelerator({"Relu", "Identity"}, make<Marked<100>>);
  Marked<100>::runs = 0;
  const runtime::Session session(make_model(), {}, Providers({&accelerator, &cpu::provider()}));
  EXPECT_EQ(Marked<100>::runs, 0);
  EXPECT_EQ(result_for_five(session), -(10 + 100 + 100) + (3 + 100));
  EXPECT_EQ(Marked<100>::runs, 3);
  EXPECT_NE(session.explain().find("Linear"), std::string::npos) << "the CPU's own nodes are still optimised";
  EXPECT_EQ(result_for_five(runtime::Session(make_model(), {}, cpu::provider())), -10 + 3);
}

TEST(Providers, TheEarlierProviderWins) {
  const Accelerator first({"Identity"}, make<Marked<1000>>);
  const Accelerator second({"Relu", "Identity"}, make<Marked<100>>);
  const runtime::Session session(make_model(), {}, Providers({&first, &second, &cpu::provider()}));
  EXPECT_EQ(result_for_five(session), -(10 + 100 + 1000) + (3 + 100));
}

}  // namespace
}  // namespace ortolan::impl
