#include "provider/node_info.h"

#include <algorithm>

#include "base/error.h"
#include "ir/graph.h"

namespace ortolan::impl {
namespace {

[[noreturn]] void fail_missing(std::string_view name) {
  invalid_graph("the required attribute '{}' is missing. Add it, or export the model again.", name);
}

}  // namespace

NodeInfo::NodeInfo(const ir::Node& node, const CompileOptions* options)
    : node_(&node), options_(options), read_(node.op.attributes.size()) {}

const CompileOptions& NodeInfo::options() const {
  if (options_ == nullptr) internal_error("a pass asks a NodeInfo for options, and not its Compilation");
  return *options_;
}

int NodeInfo::opset() const { return node_->op.opset; }
size_t NodeInfo::input_count() const { return node_->inputs().size(); }
size_t NodeInfo::output_count() const { return node_->outputs().size(); }
bool NodeInfo::has_input(size_t index) const { return node_->input(index) != nullptr; }
bool NodeInfo::has_output(size_t index) const { return node_->output(index) != nullptr; }
bool NodeInfo::has(std::string_view name) const {
  return find_attribute(node_->op.attributes, name) != nullptr ||
         std::ranges::find(node_->bodies, name, &ir::Body::name) != node_->bodies.end();
}

const ir::Node& NodeInfo::read_whole() {
  read_.assign(read_.size(), true);
  return *node_;
}

void NodeInfo::ignore(std::string_view name) {
  for (size_t i = 0; i < read_.size(); ++i) {
    if (node_->op.attributes[i].name() == name) read_[i] = true;
  }
}

template <class T>
const T& NodeInfo::read(std::string_view name, const char* expected) {
  if (!has(name)) fail_missing(name);
  const T* value = node_->attribute<T>(name);
  if (value == nullptr) invalid_graph("attribute '{}' has the wrong type. It must be {}.", name, expected);
  ignore(name);
  return *value;
}

template <class T>
std::span<const T> NodeInfo::read_list(std::string_view name, const char* expected) {
  if (!has(name)) return {};
  return read<std::vector<T>>(name, expected);
}

template <class T>
const T* NodeInfo::read_for_floats(std::string_view name) {
  const T* value = node_->op.integers_serve_as_floats ? node_->attribute<T>(name) : nullptr;
  if (value != nullptr) ignore(name);
  return value;
}

float NodeInfo::number(std::string_view name) {
  const auto* whole = read_for_floats<int64_t>(name);
  return whole != nullptr ? static_cast<float>(*whole) : read<float>(name, "a float");
}

std::span<const float> NodeInfo::numbers(std::string_view name) {
  const auto* wholes = read_for_floats<std::vector<int64_t>>(name);
  if (wholes == nullptr) return read_list<float>(name, "a list of floats");
  return converted_lists_.emplace_back(wholes->begin(), wholes->end());
}

int64_t NodeInfo::integer(std::string_view name) { return read<int64_t>(name, "an integer"); }
std::string NodeInfo::text(std::string_view name) { return read<std::string>(name, "a string"); }
std::span<const int64_t> NodeInfo::integers(std::string_view name) {
  return read_list<int64_t>(name, "a list of integers");
}
std::span<const std::string> NodeInfo::texts(std::string_view name) {
  return read_list<std::string>(name, "a list of strings");
}

ElementType NodeInfo::element_type(std::string_view name) {
  const std::optional<ElementType> type = element_type_from_code(integer(name));
  if (!type) {
    invalid_graph("attribute '{}' is {}, which names no element type. Use a value of TensorProto.DataType, 1 to {}.",
                  name, integer(name), kElementTypeCount - 1);
  }
  return *type;
}

int NodeInfo::choice_index(std::string_view name, std::initializer_list<std::string_view> choices) {
  const auto* const found = std::ranges::find(choices, text(name));
  if (found == choices.end())
    invalid_graph("attribute '{}' is '{}'. It must be one of: {}.", name, text(name), join(choices));
  return static_cast<int>(found - choices.begin());
}

std::optional<Tensor> NodeInfo::tensor(std::string_view name) {
  if (!has(name)) return std::nullopt;
  return read<ConstantPtr>(name, "a tensor")->keep();
}

std::optional<ir::DeclaredType> NodeInfo::declared_type(std::string_view name) {
  if (!has(name)) return std::nullopt;
  return read<ir::DeclaredType>(name, "a type");
}

BodyInfo NodeInfo::body(std::string_view name) {
  const auto found = std::ranges::find(node_->bodies, name, &ir::Body::name);
  if (found == node_->bodies.end()) fail_missing(name);
  BodyInfo info{static_cast<size_t>(found - node_->bodies.begin()), found->graph->inputs().size(),
                found->graph->declared_outputs};
  info.declared_outputs.resize(found->graph->outputs().size());
  return info;
}

void NodeInfo::check_all_attributes_read() const {
  for (size_t i = 0; i < read_.size(); ++i) {
    if (read_[i]) continue;
    invalid_graph(
        "it has no attribute '{}' in opset {}, as far as Ortolan knows. Check the model with onnx.checker; if that "
        "passes, upgrade Ortolan.",
        node_->op.attributes[i].name(), opset());
  }
}

}  // namespace ortolan::impl
