// Products with low-bit weights become BlockLinear nodes, which take epilogues. Those of one input then merge.

#include <algorithm>
#include <array>

#include "ops/layers.h"
#include "ops/program.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

constexpr size_t kBlockOf = 4;
constexpr size_t kFirstOperand = 6;

bool matmul_nbits_to_block_linear(Patch& patch, ir::Node& node) {
  if (!is_float32(node.output())) return false;
  // Empty weights give an output that would skip the epilogue.
  if (!std::all_of(node.inputs().begin() + 1, node.inputs().end(), is_fixed) || node.input(1)->fact.size().is(0)) {
    return false;
  }
  return patch.replace(patch.add(ops::named(ops::kBlockLinear, node.op.attributes), node.inputs()));
}

bool has_epilogue(const ir::Node& node) { return !ops::read_program(node).instructions.empty(); }

/// Whether `other` is a BlockLinear that can share the rounded input of `node`.
bool are_siblings(const ir::Node& node, const ir::Node& other) {
  const auto agree = [&](const char* name) {
    return node.attribute<int64_t>(name, 0) == other.attribute<int64_t>(name, 0);
  };
  return other.is(ops::kBlockLinear) && other.input(0) == node.input(0) && is_float32(other.output()) &&
         other.input(kBlockOf) == nullptr && agree("K") && agree("bits") && agree("block_size") &&
         agree("accuracy_level");
}

/// The last sibling gives the program.
bool replace_with_merged(Patch& patch, std::span<ir::Node* const> siblings) {
  std::vector<ir::Value*> inputs{siblings[0]->input(0)};
  std::vector<int64_t> widths;
  for (const ir::Node* sibling : siblings) {
    for (size_t i = 1; i < kFirstOperand; ++i) inputs.push_back(sibling->input(i));
    widths.push_back(sibling->attribute<int64_t>("N", 0));
  }
  ir::Attributes attributes = siblings.back()->op.attributes;
  std::erase_if(attributes, [](const ir::Attribute& attribute) { return attribute.name() == "N"; });
  attributes.emplace_back("N", std::move(widths));
  const ir::Node& merged =
      patch.add_node(ops::named(ops::internal("MergedBlockLinear"), std::move(attributes)), inputs, siblings.size());
  for (size_t i = 0; i < siblings.size(); ++i) patch.replace(siblings[i]->output(), merged.output(i));
  return true;
}

/// Merges plain projections, such as queries, keys and values; or else a plain one with the gate that reads it.
bool merge_siblings(Patch& patch, ir::Node& node) {
  if (!are_siblings(node, node) || has_epilogue(node)) return false;
  ir::Node* gate = sole_user(node.output());
  if (gate != nullptr && are_siblings(node, *gate) && gate->inputs().size() == kFirstOperand + 1 &&
      gate->attribute<int64_t>("N", 0) == node.attribute<int64_t>("N", 0)) {
    return replace_with_merged(patch, std::array{&node, gate});
  }
  std::vector<ir::Node*> siblings{&node};
  for (ir::Node* user : node.input(0)->users()) {
    if (user == &node || siblings.size() == 3) continue;
    if (are_siblings(node, *user) && !has_epilogue(*user)) siblings.push_back(user);
  }
  return siblings.size() > 1 && replace_with_merged(patch, siblings);
}

}  // namespace

void add_block_linear_rules(Rules& rules) { rules.push_back({microsoft("MatMulNBits"), matmul_nbits_to_block_linear}); }

void add_merged_block_linear_rules(Rules& rules) { rules.push_back({ops::kBlockLinear, merge_siblings}); }

}  // namespace ortolan::impl::passes
