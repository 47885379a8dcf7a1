#include "passes/twins.h"

#include <algorithm>

#include "passes/patch.h"

namespace ortolan::impl::passes {
namespace {

template <class T>
void append_bytes(std::string& key, const T* items, size_t count) {
  key.append(reinterpret_cast<const char*>(items), count * sizeof(T));
}

bool are_twins(const ir::Node& a, const ir::Node& b) {
  const auto same_attribute = [](const ir::Attribute& x, const ir::Attribute& y) {
    return x.name() == y.name() && ir::same_value(x.value(), y.value());
  };
  const auto both_or_neither = [](const ir::Value* x, const ir::Value* y) { return (x == nullptr) == (y == nullptr); };
  return a.is(b.op.type, b.op.domain) && a.op.opset == b.op.opset && a.inputs() == b.inputs() &&
         std::ranges::equal(a.op.attributes, b.op.attributes, same_attribute) &&
         std::ranges::equal(a.outputs(), b.outputs(), both_or_neither);
}

}  // namespace

ir::Value* Twins::first_equal(ir::Value* constant) {
  const Tensor& tensor = constant->fact.value->tensor();
  std::string key{static_cast<char>(tensor.type()), static_cast<char>(tensor.rank())};
  append_bytes(key, tensor.shape().data(), tensor.rank());
  append_bytes(key, tensor.data(), tensor.byte_size());
  return constants_.try_emplace(std::move(key), constant).first->second;
}

bool Twins::merge(ir::Node& node) {
  for (ir::Value* input : node.inputs()) {
    if (input == nullptr || !input->constant() || input->fact.value == nullptr) continue;
    if (input->fact.type != ElementType::String) graph_->replace_uses(*input, *first_equal(input));
  }
  if (!node.bodies.empty() || compilation_->operation(node).traits().random) return false;

  std::string key = node.op.type;
  append_bytes(key, node.inputs().data(), node.inputs().size());
  for (const ir::Attribute& attribute : node.op.attributes) key += to_string(attribute);
  ir::Node*& earlier = nodes_[key];
  if (earlier == nullptr || earlier == &node || earlier->is_removed() || !are_twins(*earlier, node)) {
    earlier = &node;
    return false;
  }
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (node.output(i) != nullptr) graph_->replace_uses(*node.output(i), *earlier->output(i));
  }
  remove_if_unused(*graph_, node);
  return true;
}

}  // namespace ortolan::impl::passes
