#include "onnx/scope.h"

#include <utility>

#include "base/error.h"

namespace ortolan::impl::onnx {
namespace {

[[noreturn]] void fail_defined_twice(std::string_view name) {
  invalid_graph("the name '{}' is defined twice in one graph. Give each input, initializer and output its own name.",
                name);
}

}  // namespace

size_t Captures::position_of(ir::Value* value) {
  const auto [entry, is_new] = positions_.try_emplace(value, values_.size());
  if (is_new) values_.push_back(value);
  return entry->second;
}

void Captures::complete(ir::Graph& body) const {
  for (size_t i = body.captures().size(); i < values_.size(); ++i) body.add_capture(values_[i]->name);
}

ir::Value* Frame::reach(const Binding& binding) {
  if (binding.value == nullptr) return nullptr;
  if (binding.owner == this) {
    out_of_order_ |= binding.is_node_output && binding.value->producer() == nullptr;
    return binding.value;
  }
  if (const ConstantPtr& constant = binding.value->constant()) {
    ir::Value*& twin = outer_constants_[binding.value];
    if (twin == nullptr) twin = graph_->add_constant(binding.value->name, constant);
    return twin;
  }
  const size_t position = captures_->position_of(outer_->reach(binding));
  captures_->complete(*graph_);
  return graph_->captures()[position];
}

void Frame::finish() const {
  if (out_of_order_) graph_->sort();
}

void Scope::define(std::string_view name, const Binding& binding) {
  if (!names_.try_emplace(name, binding).second) fail_defined_twice(name);
}

std::optional<Binding> Scope::redefine_constant(std::string_view name, const Binding& binding) {
  const auto [entry, is_new] = names_.try_emplace(name, binding);
  if (is_new) return std::nullopt;
  if (!entry->second.is_constant()) fail_defined_twice(name);
  return std::exchange(entry->second, binding);
}

const Binding* Scope::find(std::string_view name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    const auto found = scope->names_.find(name);
    if (found == scope->names_.end()) continue;
    if (found->second.fault != nullptr) std::rethrow_exception(*found->second.fault);
    return &found->second;
  }
  return nullptr;
}

}  // namespace ortolan::impl::onnx
