#include "passes/rewrite.h"

#include <algorithm>

#include "passes/infer.h"
#include "passes/twins.h"

namespace ortolan::impl::passes {
namespace {

/// Lets the bodies of `node` see as constants the captures that folding has made constant.
void pass_constants_into_bodies(ir::Node& node) {
  for (size_t i = 0; i < node.captures().size(); ++i) {
    const ir::Value& outer = *node.captures()[i];
    if (!outer.constant()) continue;
    for (const ir::Body& body : node.bodies) {
      ir::Value& inner = *body.graph->captures()[i];
      if (inner.is_used()) body.graph->replace_uses(inner, *body.graph->add_constant(outer.name, outer.constant()));
    }
  }
}

bool is_tried_at(const Rule& rule, const ir::Node& node, const Compilation& compilation) {
  if (const auto* name = std::get_if<OperatorName>(&rule.at)) return node.is(*name);
  if (const auto* property = std::get_if<Property>(&rule.at)) return compilation.has(node, *property);
  return !node.op.is_delegated || rule.for_any_provider;
}

bool try_rules(ir::Graph& graph, ir::Node& node, const Rules& rules, Compilation& compilation) {
  Patch patch(graph, node, compilation);
  for (const Rule& rule : rules) {
    if (!is_tried_at(rule, node, compilation)) continue;
    if (rule.apply(patch, node) && patch.apply()) return true;
    patch.discard();
  }
  return false;
}

}  // namespace

bool rewrite(ir::Graph& graph, const Rules& rules, Compilation& compilation, Sweep sweep) {
  bool changed = false;
  Twins twins(graph, compilation);
  // The sweep goes on after the last node that it left in place, which takes it through each patch's new nodes.
  std::vector<ir::Node*> passed;
  while (true) {
    while (!passed.empty() && passed.back()->is_removed()) passed.pop_back();
    ir::Node* node = passed.empty() ? graph.first_node() : passed.back()->next();
    if (node == nullptr) return changed;
    if (!remove_if_unused(graph, *node).empty()) continue;
    pass_constants_into_bodies(*node);
    if (sweep == Sweep::Simplifying) infer(*node, compilation);
    if (try_rules(graph, *node, rules, compilation) || (sweep == Sweep::Simplifying && twins.merge(*node))) {
      changed = true;
      continue;
    }
    for (const ir::Body& body : node->bodies) changed |= rewrite(*body.graph, rules, compilation, sweep);
    passed.push_back(node);
  }
}

void remove_unused(ir::Graph& graph) {
  const std::vector<ir::Node*> nodes = graph.nodes();
  for (auto each = nodes.rbegin(); each != nodes.rend(); ++each) {
    ir::Node& node = **each;
    remove_if_unused(graph, node);
    if (node.is_removed() || node.bodies.empty()) continue;
    for (const ir::Body& body : node.bodies) remove_unused(*body.graph);
    // An unused capture keeps its position, and takes a constant that costs nothing in place of its value.
    std::vector<ir::Value*> captures = node.captures();
    for (size_t i = 0; i < captures.size(); ++i) {
      const auto reads = [&](const ir::Body& body) { return body.graph->captures()[i]->is_used(); };
      if (std::ranges::none_of(node.bodies, reads)) {
        captures[i] = graph.add_constant({}, std::make_shared<const Constant>(Tensor::scalar(false)));
      }
    }
    graph.set_captures(node, captures);
  }
}

}  // namespace ortolan::impl::passes
