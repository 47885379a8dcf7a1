#include "passes/twins.h"

#include <algorithm>
#include <bit>
#include <string_view>
#include <utility>

#include "passes/patch.h"
#include "passes/query.h"

namespace ortolan::impl::passes {
namespace {

/// What is equal has equal hashes. A long list counts by its start.
class Hash {
 public:
  uint64_t value = 0;

  void add(int64_t number) {
    value = (value ^ static_cast<uint64_t>(number)) * 0x9e3779b97f4a7c15U + 1;
    value ^= value >> 32;
  }
  void add(float number) { add(int64_t{std::bit_cast<int32_t>(number)}); }
  void add(std::string_view text) { add(static_cast<int64_t>(std::hash<std::string_view>()(text))); }
  void add(const void* address) { add(reinterpret_cast<int64_t>(address)); }
  void add(const ConstantPtr& tensor) { add(tensor.get()); }
  void add(const ir::DeclaredType& type) { add(to_string(type)); }
  void add(Dim dim) { dim.is_constant() ? add(dim.value()) : add(dim.expression()); }
  template <class T>
  void add(const std::vector<T>& items) {
    constexpr size_t kMostItems = 32;
    add(int64_t{std::ssize(items)});
    for (size_t i = 0; i < std::min(items.size(), kMostItems); ++i) add(items[i]);
  }
};

uint64_t hash_of(const ir::Node& node) {
  Hash hash;
  hash.add(node.op.type);
  for (const ir::Value* input : node.inputs()) hash.add(input);
  for (const ir::Attribute& attribute : node.op.attributes) {
    std::visit([&](const auto& value) { hash.add(value); }, attribute.value());
  }
  return hash.value;
}

std::string_view bytes_of(const Tensor& tensor) {
  return {tensor.data<char>(), static_cast<size_t>(tensor.byte_size())};
}

uint64_t hash_of(const Tensor& tensor) {
  Hash hash;
  hash.add(static_cast<int64_t>(tensor.type()));
  for (const int64_t size : tensor.shape()) hash.add(size);
  hash.add(bytes_of(tensor));
  return hash.value;
}

bool are_twins(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && a.shape() == b.shape() && bytes_of(a) == bytes_of(b);
}

bool are_twins(const ir::Node& a, const ir::Node& b) {
  const auto both_or_neither = [](const ir::Value* x, const ir::Value* y) { return (x == nullptr) == (y == nullptr); };
  return a.op.type == b.op.type && a.op.domain == b.op.domain && a.op.opset == b.op.opset && a.inputs() == b.inputs() &&
         std::ranges::equal(a.op.attributes, b.op.attributes, are_equal) &&
         std::ranges::equal(a.outputs(), b.outputs(), both_or_neither);
}

}  // namespace

template <class T>
typename Twins::ByHash<T>::Entry& Twins::ByHash<T>::find(uint64_t hash) {
  for (size_t i = hash;; ++i) {
    Entry& entry = entries_[i & (entries_.size() - 1)];
    if (entry.item == nullptr || entry.hash == hash) return entry;
  }
}

template <class T>
T*& Twins::ByHash<T>::operator[](uint64_t hash) {
  if (2 * count_ >= entries_.size()) {
    const std::vector<Entry> old =
        std::exchange(entries_, std::vector<Entry>(std::max<size_t>(64, 4 * entries_.size())));
    for (const Entry& entry : old) {
      if (entry.item != nullptr) find(entry.hash) = entry;
    }
  }
  Entry& entry = find(hash);
  count_ += entry.item == nullptr ? 1 : 0;
  entry.hash = hash;
  return entry.item;
}

ir::Value* Twins::first_equal(ir::Value* constant) {
  const Tensor& tensor = constant->fact.value->tensor();
  ir::Value*& first = constants_[hash_of(tensor)];
  if (first != constant && (first == nullptr || !are_twins(first->fact.value->tensor(), tensor))) first = constant;
  return first;
}

bool Twins::merge(ir::Node& node) {
  for (ir::Value* input : node.inputs()) {
    if (input == nullptr || !input->constant() || input->fact.value == nullptr) continue;
    if (input->fact.type != ElementType::String) graph_->replace_uses(*input, *first_equal(input));
  }
  if (!node.bodies.empty() || compilation_->operation(node).traits().random) return false;

  ir::Node*& earlier = nodes_[hash_of(node)];
  if (earlier == nullptr || earlier == &node || earlier->is_removed() || !are_twins(*earlier, node)) {
    earlier = &node;
    return false;
  }
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (node.output(i) != nullptr) graph_->replace_uses(*node.output(i), *earlier->output(i));
  }
  remove_if_unused(*graph_, node);
  compilation_->forget(node);
  return true;
}

}  // namespace ortolan::impl::passes
