// From a tensor to a sequence, and back.

#include <algorithm>
#include <utility>

#include "base/check_cancelled.h"
#include "compute/copy/copy.h"
#include "memory/buffer.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

class SplitToSequence final : public Kernel {
 public:
  explicit SplitToSequence(NodeInfo& node)
      : axis_(node.integer("axis", 0)), keeps_axis_(node.flag("keepdims", true) || node.has_input(1)) {}

  void infer(Inference& op) const override {
    const Fact& data = op.input(0);
    const Dim size = data.dims[normalize_axis(axis_, data.rank())];
    if (op.has_input(1) && op.input(1).rank() > 0) op.expect_rank(1, 1, "one size, or a vector of sizes");
    if (const Tensor* split = op.contents(1)) check_split(*split, size);
    op.set_output(0, ValueKind::Sequence, data.type);
  }

  /// The items are views of one copy.
  void execute(Execution& op) const override {
    const Tensor data = compute::owned(op.value(0), op.threads()).tensor();
    const int axis = normalize_axis(axis_, data.rank());
    const Tensor* split = op.optional_input(1);
    const bool is_listed = split != nullptr && split->rank() == 1;
    const int64_t chunk = split != nullptr && !is_listed ? split->integer_at(0) : 1;
    const int64_t count = is_listed ? split->size() : ceil_div(data.dim(axis), chunk);
    check_allocation(checked_multiply(count, sizeof(Value)));

    std::vector<Value> items;
    items.reserve(count);
    Progress progress;
    for (int64_t i = 0, start = 0; i < count; ++i) {
      progress.add(256);
      const int64_t size = is_listed ? split->integer_at(i) : std::min(chunk, data.dim(axis) - start);
      items.emplace_back(keeps_axis_ ? data.sliced(axis, start, size) : data.selected(axis, start));
      start += size;
    }
    op.set_output(0, Value::sequence(data.type(), std::move(items)));
  }

 private:
  static void check_split(const Tensor& split, Dim size) {
    const int64_t least = split.rank() == 0 ? 1 : 0;
    int64_t total = 0;
    for (int64_t i = 0; i < split.size(); ++i) {
      const int64_t part = split.integer_at(i);
      if (part < least) invalid_argument("a part cannot have the size {}. Give sizes of {} or more.", part, least);
      total = checked_add(total, part);
    }
    if (split.rank() == 1 && known_different(total, size)) {
      invalid_argument("the parts add up to {}, but the axis has size {}. Give sizes that cover it exactly.", total,
                       size);
    }
  }

  int64_t axis_;
  bool keeps_axis_;
};

class ConcatFromSequence final : public Kernel {
 public:
  explicit ConcatFromSequence(NodeInfo& node) : axis_(node.integer("axis")), stacks_(node.flag("new_axis")) {}

  /// The fact of a sequence does not tell the rank of its items.
  void infer(Inference& /*op*/) const override {}

  void execute(Execution& op) const override {
    const std::span<const Value> items = op.value(0).items();
    if (items.empty()) {
      invalid_argument("the sequence '{}' is empty, so the result has no shape. Give at least one tensor.",
                       op.input_name(0));
    }
    const int axis = normalize_axis(axis_, items[0].tensor().rank() + (stacks_ ? 1 : 0));
    const Tensor& output = op.allocate_output(0, items[0].type(), joined_shape(op, axis));
    int64_t start = 0;
    Progress progress;
    for (const Value& item : items) {
      progress.add(item.tensor().size() + compute::kCopyCallCost);
      const int64_t size = stacks_ ? 1 : item.tensor().dim(axis);
      if (size == 0) continue;
      compute::copy(item.tensor(), stacks_ ? output.selected(axis, start) : output.sliced(axis, start, size),
                    op.threads());
      start += size;
    }
  }

 private:
  Shape joined_shape(const Execution& op, int axis) const {
    const std::span<const Value> items = op.value(0).items();
    const auto has_rank = [&](const Value& item) {
      return item.is_tensor() && item.tensor().rank() == items[0].tensor().rank();
    };
    // As in Concat, an item of length 0 may have any size on the other axes.
    const auto adds_nothing = [&](const Value& item) {
      return !stacks_ && has_rank(item) && item.tensor().dim(axis) == 0;
    };
    const auto found = std::ranges::find_if_not(items, adds_nothing);
    const Value& first = found != items.end() && has_rank(*found) ? *found : items[0];
    Shape shape = first.tensor().shape();
    int64_t total = 0;
    for (const Value& item : items) {
      if (adds_nothing(item)) continue;
      if (!stacks_ && item.tensor().rank() == shape.size()) shape[axis] = item.tensor().dim(axis);
      if (!item.is_tensor() || item.type() != items[0].type() || item.tensor().shape() != shape) {
        invalid_argument("item {} of '{}' is {}, but item {} is {}. Give tensors of one type and shape{}.",
                         &item - items.data(), op.input_name(0), Fact(item), &first - items.data(), Fact(first),
                         stacks_ ? "" : format(", except on axis {}", axis));
      }
      total = checked_add(total, stacks_ ? 1 : shape[axis]);
    }
    if (!stacks_) shape.erase(axis);
    shape.insert(axis, total);
    return shape;
  }

  int64_t axis_;
  bool stacks_;
};

}  // namespace

void add_sequence_split_operators(Registry& registry) {
  registry.add("SplitToSequence", since(11), {kAllTypes, optional(kIndices)}, make<SplitToSequence>);
  registry.add("ConcatFromSequence", since(11), {sequence_of(kAllTypes)}, make<ConcatFromSequence>);
}

}  // namespace ortolan::impl::cpu
