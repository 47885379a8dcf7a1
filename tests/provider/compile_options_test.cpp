#include "provider/compile_options.h"

#include <gtest/gtest.h>

#include <set>
#include <string>
#include <vector>

#include "cpu/cpu_provider.h"
#include "runtime/session.h"

namespace ortolan::impl {
namespace {

/// Offers some rows, and checks the options that their kernels are made under.
class Spy final : public ExecutionProvider {
 public:
  Spy(const Registry& rows, const CompileOptions& expected) : rows_(&rows), expected_(expected) {}

  std::string_view name() const override { return "Spy"; }
  const Registry& registry() const override { return *rows_; }
  bool runs_at_load() const override { return true; }

  bool has_made(const std::string& type) const { return made_.contains(type); }

 private:
  std::unique_ptr<Kernel> make_kernel(const OperatorSpec& row, NodeInfo& node) const override {
    EXPECT_EQ(node.options().optimize, expected_.optimize) << row.name;
    EXPECT_EQ(node.options().skip_padding, expected_.skip_padding) << row.name;
    made_.emplace(row.name);
    return row.create(node);
  }

  const Registry* rows_;
  CompileOptions expected_;
  mutable std::set<std::string> made_;
};

ir::Value* add(ir::Graph& graph, ir::Operator op, const std::vector<ir::Value*>& inputs) {
  return graph.add_node(std::move(op), inputs, {graph.add_value({})}).output();
}

ir::Body branch(const char* name, const char* type) {
  auto graph = std::make_unique<ir::Graph>();
  graph->set_outputs({add(*graph, {type}, {graph->add_capture("x")})});
  graph->declared_outputs.resize(1);
  return {name, std::move(graph)};
}

/// FusedMatMul(If(c, Sin(x), Cos(x)), Round(Floor(constant))). The rank of x is unknown, so the product is spelled
/// late.
ir::Model make_model() {
  ir::Model model{.graph = std::make_unique<ir::Graph>()};
  ir::Graph& graph = *model.graph;
  model.inputs.push_back({"x", {ir::DeclaredType::Kind::Tensor, ElementType::Float32}});
  model.inputs.push_back({"c", {ir::DeclaredType::Kind::Tensor, ElementType::Bool}});
  ir::Value* x = graph.add_input("x");
  ir::Node& choice = *add(graph, {"If"}, {graph.add_input("c")})->producer();
  graph.set_captures(choice, {x});
  choice.bodies.push_back(branch("then_branch", "Sin"));
  choice.bodies.push_back(branch("else_branch", "Cos"));
  ir::Value* weight = graph.add_constant({}, std::make_shared<Constant>(Tensor::of({1, 1}, std::vector{2.5F})));
  weight = add(graph, {"Round"}, {add(graph, {"Floor"}, {weight})});
  const ir::Operator product{.type = "FusedMatMul", .domain = std::string(kMicrosoftDomain), .opset = 1};
  graph.set_outputs({add(graph, product, {choice.output(), weight})});
  model.outputs.push_back({"y"});
  return model;
}

TEST(CompileOptions, ReachEveryKernelOfASession) {
  const Registry& all_rows = cpu::provider().registry();
  Registry one_row;
  one_row.add("Round", since(1), {kFloat32}, all_rows.find(kOnnxDomain, "Round", kNewestOpset)->create);

  for (const CompileOptions options : {CompileOptions{.skip_padding = true}, CompileOptions{.optimize = false}}) {
    const Spy custom(one_row, options);
    const Spy cpu(all_rows, options);
    const runtime::Session session(make_model(), {.compile = options}, Providers({&custom, &cpu}));
    EXPECT_TRUE(custom.has_made("Round"));
    EXPECT_TRUE(cpu.has_made("Floor")) << "in constant folding, if the session optimizes";
    EXPECT_TRUE(cpu.has_made("Sin")) << "in a body";
    EXPECT_FALSE(cpu.has_made("MatMul"));

    const Value x = Tensor::of({1, 1}, std::vector{0.0F});
    const Value c = Tensor::scalar(false);
    const int wanted = 0;
    Value y;
    session.run(std::vector{&x, &c}, {&wanted, 1}, {&y, 1});
    EXPECT_EQ(*y.tensor().data<float>(), 2);
    EXPECT_TRUE(cpu.has_made("MatMul")) << "in a late spelling";
  }
}

}  // namespace
}  // namespace ortolan::impl
