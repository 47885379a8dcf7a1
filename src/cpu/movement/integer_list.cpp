#include "cpu/movement/integer_list.h"

namespace ortolan::impl::cpu {

IntegerList::IntegerList(NodeInfo& node, std::string_view attribute, size_t input, int first_opset_with_input)
    : input_(input), given_(node.has_input(input)) {
  if (node.opset() >= first_opset_with_input || !node.has(attribute)) return;
  const std::span<const int64_t> items = node.integers(attribute);
  given_ = true;
  attribute_ = Tensor::of({std::ssize(items)}, items);
  fact_ = Fact(attribute_);
}

void IntegerList::require(std::string_view attribute) const {
  if (!given_) invalid_graph("the required attribute '{}' is missing. Add it, or export the model again.", attribute);
}

std::optional<Integers> IntegerList::read(const Inference& op) const {
  return Integers::of(fact_.known ? fact_ : op.input(input_));
}

std::optional<Axes> IntegerList::axes(const Inference& op, int rank, int64_t default_count) const {
  Axes axes;
  if (given_) {
    const std::optional<Integers> list = read(op);
    const std::optional<Axes> constants = list ? list->constants() : std::nullopt;
    if (!constants) return std::nullopt;
    axes = *constants;
  } else {
    for (int64_t axis = 0; axis < default_count; ++axis) axes.push_back(axis);
  }
  return normalize_axes(axes, rank);
}

std::optional<Dims> read_sizes(const Inference& op, size_t input) {
  const std::optional<Integers> list = op.integers(input);
  if (!list) return std::nullopt;
  const Dims sizes = list->dims();
  for (const Dim size : sizes) {
    if (!known_less(size, 0)) continue;
    invalid_argument("input '{}' is {}, which has a negative size. Check the values that it is made from.",
                     op.input_name(input), sizes);
  }
  return sizes;
}

}  // namespace ortolan::impl::cpu
