#include "ir/graph.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <vector>

namespace ortolan::impl::ir {
namespace {

using Nodes = std::vector<Node*>;
using Values = std::vector<Value*>;

Node* add(Graph& graph, const Values& inputs) { return &graph.add_node({"Sum"}, inputs, {graph.add_value("")}); }

Nodes users_of(const Value* value) {
  EXPECT_EQ(std::ranges::distance(value->users().begin(), Users::end()), value->users().size());
  return {value->users().begin(), Users::end()};
}

TEST(Graph, KeepsUsersInStepWithEdits) {
  Graph graph;
  Value* x = graph.add_input("x");
  Value* y = graph.add_input("y");
  Node* twice = add(graph, {x, nullptr, x, nullptr});
  Node* both = add(graph, {x, y});
  Node* captor = add(graph, {});
  graph.set_captures(*captor, {x});
  EXPECT_TRUE(twice->inputs() == (Values{x, nullptr, x}));
  EXPECT_EQ(users_of(x), (Nodes{twice, twice, both, captor}));

  graph.replace_uses(*x, *y);
  EXPECT_FALSE(x->is_used());
  EXPECT_EQ(captor->captures()[0], y);
  EXPECT_EQ(users_of(y), (Nodes{both, twice, twice, both, captor}));

  graph.remove(*captor);
  graph.remove(*both);
  EXPECT_EQ(users_of(y), (Nodes{twice, twice}));
  EXPECT_TRUE(std::ranges::all_of(y->users(), [&](const Node* user) { return user == twice; }));
}

TEST(Graph, SortsAndCopiesALongChain) {
  Graph graph;
  Value* end = graph.add_input("x");
  for (int i = 0; i < 3000; ++i) end = add(graph, {end})->output();
  graph.set_outputs({end});
  const Nodes order = graph.nodes();
  graph.move(*order[0], nullptr);
  EXPECT_EQ(graph.first_node(), order[1]);
  graph.sort();
  EXPECT_EQ(graph.nodes(), order);

  const std::unique_ptr<Graph> copy = graph.clone();
  const Value* value = copy->inputs()[0];
  for (const Node* node : copy->nodes()) {
    ASSERT_EQ(value->users().front(), node);
    value = node->output();
  }
  EXPECT_EQ(value, copy->outputs()[0]);
  EXPECT_EQ(copy->node_count(), order.size());
}

TEST(Graph, ReleasesOnlyTheConstantsThatNothingReads) {
  Graph graph;
  const auto constant = std::make_shared<const Constant>(Tensor::scalar(1.F));
  add(graph, {graph.add_constant("read", constant)});
  graph.remove(*add(graph, {graph.add_constant("read no more", constant)}));
  graph.release_unused();
  EXPECT_EQ(constant.use_count(), 2);
}

}  // namespace
}  // namespace ortolan::impl::ir
