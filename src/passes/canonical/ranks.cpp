// No rule applies to a value of unknown rank, nor to all that follows from it. These rules find the rank where
// exporters hide it: behind a sequence, or behind a branch on a size.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

/// PyTorch spells `squeeze(axis)` as an If on whether the size is 1, which it nearly always is. A guard decides it.
bool decide_branch_by_guard(Patch& patch, ir::Node& node) {
  const auto is_unknown = [](const ir::Value* output) { return is_used(output) && !output->fact.known; };
  const ir::Value* condition = node.input(0);
  while (const ir::Node* cast = made_by(condition, "Cast")) condition = cast->input(0);
  const ir::Node* equal = made_by(condition, "Equal");
  if (equal == nullptr || !has_one_element(condition) || std::ranges::none_of(node.outputs(), is_unknown)) return false;
  const std::optional<Integers> left = Integers::of(equal->input(0)->fact);
  const std::optional<Integers> right = Integers::of(equal->input(1)->fact);
  if (!left || !right || !(kIndices | kBool).contains(equal->input(0)->fact.type)) return false;
  const Dim a = (*left)[0];
  const Dim b = (*right)[0];
  if (!a.follows_from_inputs() || !b.follows_from_inputs() || (a.is_constant() && b.is_constant())) return false;
  const bool holds = assume_equal(a, b);
  if (!holds && !assume_at_most(1, a - b) && !assume_at_most(1, b - a)) return false;
  return patch.replace(equal->output(),
                       patch.integers(ElementType::Bool, *constant_shape(condition->fact.dims), {holds ? 1 : 0}));
}

/// The items of a sequence that is put together from tensors, by appending a few at most.
std::optional<std::vector<ir::Value*>> listed_items(const ir::Value* sequence) {
  constexpr size_t kMostAppended = 256;
  std::vector<ir::Value*> items;
  for (const ir::Node* insert; (insert = made_by(sequence, "SequenceInsert")) != nullptr; sequence = insert->input(0)) {
    if (insert->input(2) != nullptr || items.size() == kMostAppended) return std::nullopt;
    items.insert(items.begin(), insert->input(1));
  }
  if (const ir::Node* list = made_by(sequence, "SequenceConstruct")) {
    items.insert(items.begin(), list->inputs().begin(), list->inputs().end());
  } else if (made_by(sequence, "SequenceEmpty") == nullptr) {
    return std::nullopt;
  }
  const bool are_known = std::ranges::all_of(items, [](const ir::Value* item) { return item->fact.is_tensor(); });
  return are_known && !items.empty() ? std::optional(items) : std::nullopt;
}

/// Item `position` of a SplitToSequence, if it is sure to have one.
ir::Value* part_of_split(Patch& patch, const ir::Node& split, int64_t position) {
  ir::Value* whole = split.input(0);
  if (!split.output()->fact.known) return nullptr;
  const int64_t axis = normalize_axis(split.attribute<int64_t>("axis", 0), whole->fact.rank());
  const Dim size = whole->fact.dim(axis);
  const std::optional<Shape> sizes = split.input(1) != nullptr ? integers_of(split.input(1)) : Shape{1};
  if (!sizes || !size.follows_from_inputs()) return nullptr;
  Dim start = 0;
  Dim end = 0;
  if (split.input(1) != nullptr && split.input(1)->fact.rank() == 1) {
    if (position < -sizes->size() || position >= sizes->size()) return nullptr;
    for (int64_t i = 0; i <= (position + sizes->size()) % sizes->size(); ++i) end = (start = end) + (*sizes)[i];
    if (!assume_equal(std::accumulate(sizes->begin(), sizes->end(), Dim()), size)) return nullptr;
  } else {
    if ((*sizes)[0] > INT32_MAX) return nullptr;
    start = (position < 0 ? ceil_div(size, (*sizes)[0]) + position : Dim(position)) * (*sizes)[0];
    end = start + (*sizes)[0];
    if (!assume_at_most(0, start) || !assume_at_most(start + 1, size)) return nullptr;
  }
  ir::Value* part =
      patch.add({"Slice"}, {whole, patch.integers({start}), patch.integers({end}), patch.integers({axis})});
  const bool keeps_axis = split.input(1) != nullptr || split.attribute<int64_t>("keepdims", 1) != 0;
  return keeps_axis ? part : patch.add({"Squeeze"}, {part, patch.integers({axis})});
}

bool take_item_directly(Patch& patch, ir::Node& node) {
  const std::optional<double> number = scalar_of(node.input(1));
  if (!number || std::abs(*number) > INT32_MAX) return false;
  const auto position = static_cast<int64_t>(*number);
  if (const ir::Node* split = made_by(node.input(0), "SplitToSequence")) {
    ir::Value* part = part_of_split(patch, *split, position);
    return part != nullptr && patch.replace(part);
  }
  const auto items = listed_items(node.input(0));
  const int64_t count = items ? std::ssize(*items) : 0;
  return items && position >= -count && position < count && patch.replace((*items)[(position + count) % count]);
}

bool join_items_directly(Patch& patch, ir::Node& node) {
  auto items = listed_items(node.input(0));
  if (!items) return false;
  const auto axis = node.attribute<int64_t>("axis", 0);
  for (ir::Value*& item : *items) {
    if (node.attribute<int64_t>("new_axis", 0) != 0) item = patch.add({"Unsqueeze"}, {item, patch.integers({axis})});
  }
  ir::Value* joined = patch.add({"Concat", {{"axis", axis}}}, *items);
  return joined->fact.known && patch.replace(joined);
}

}  // namespace

void add_rank_rules(Rules& rules) {
  rules.push_back({"If", decide_branch_by_guard});
  rules.push_back({"SequenceAt", take_item_directly});
  rules.push_back({"ConcatFromSequence", join_items_directly});
}

}  // namespace ortolan::impl::passes
