// Recommenders and static text embeddings add up the rows that they gather, which then need not be copied.

#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

bool fuse_embedding_bag(Patch& patch, ir::Node& node) {
  ir::Node* gather = made_by(node.input(0), "Gather");
  if (gather == nullptr || sole_user(gather->output()) != &node || !is_float32(node.output()) ||
      !is_float32(gather->input(0)) || !gather->input(1)->fact.is_tensor()) {
    return false;
  }
  const int last = gather->input(1)->fact.rank() - 1;
  if (gather->input(0)->fact.rank() != 2 || normalize_axis(gather->attribute<int64_t>("axis", 0), 2) != 0 ||
      reduced_axes(node) != Axes{last}) {
    return false;
  }
  const ops::EmbeddingBag bag{.averages = node.is("ReduceMean")};
  ir::Value* sums = patch.add_in_place_of(*gather, ops::write(bag), gather->inputs()).output();
  const bool keeps_axis = node.attribute<int64_t>("keepdims", 1) != 0;
  return patch.replace(keeps_axis ? patch.add({"Unsqueeze"}, {sums, patch.integers({last})}) : sums);
}

}  // namespace

void add_embedding_bag_rules(Rules& rules) {
  for (const char* type : {"ReduceSum", "ReduceMean"}) rules.push_back({type, fuse_embedding_bag});
}

}  // namespace ortolan::impl::passes
