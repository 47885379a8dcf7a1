#include "api/custom_kernel.h"

#include <algorithm>
#include <exception>
#include <new>
#include <type_traits>
#include <utility>

#include "api/bridge.h"
#include "base/call_context.h"
#include "base/fork.h"
#include "compute/copy/copy.h"

namespace ortolan::api {
namespace {

using impl::Dim;
using impl::Fact;

Attribute publish(const impl::ir::Attribute& attribute) {
  const auto publish_value = [&]<class T>(const T& value) -> Attribute {
    if constexpr (std::is_same_v<T, impl::ConstantPtr>) {
      return {attribute.name(), outer(value->keep())};
    } else if constexpr (std::is_same_v<T, impl::ir::DeclaredType> || std::is_same_v<T, std::vector<Dim>>) {
      impl::fail(ErrorCode::NotImplemented, "attribute '{}' is a type, which no custom operator takes. Remove it.",
                 attribute.name());
    } else {
      return {attribute.name(), value};
    }
  };
  return std::visit(publish_value, attribute.value());
}

Node publish(const CustomOperator& op, const impl::ir::Node& node) {
  if (!node.bodies.empty()) {
    impl::fail(ErrorCode::NotImplemented,
               "attribute '{}' is a graph, which no custom operator takes. Use If or Loop around the operator.",
               node.bodies[0].name);
  }
  Node result{.type = op.name,
              .output_count = static_cast<int>(node.outputs().size()),
              .domain = op.domain,
              .opset = node.op.opset};
  for (const impl::ir::Value* input : node.inputs()) {
    result.inputs.push_back(input == nullptr ? "" : input->name.empty() ? "unnamed" : input->name);
  }
  for (const impl::ir::Attribute& attribute : node.op.attributes) {
    if (attribute.name() != kInstanceAttribute) result.attributes.push_back(publish(attribute));
  }
  return result;
}

/// Without their sizes, which often stem from the one example that the exporter saw.
std::vector<Type> declared_outputs(const impl::ir::Node& node) {
  std::vector<Type> types(node.outputs().size());
  for (size_t i = 0; i < std::min(types.size(), node.op.declared_outputs.size()); ++i) {
    const impl::ir::DeclaredType& declared = node.op.declared_outputs[i];
    if (declared.kind != impl::ir::DeclaredType::Kind::Tensor) continue;
    types[i] = {.kind = Type::Kind::Tensor, .element = declared.element};
    if (declared.dims) types[i].shape.emplace(declared.dims->size());
  }
  return types;
}

/// Turns the sizes of a node's inputs into dimensions for a rule, and the rule's dimensions back into sizes.
class Sizes {
 public:
  Type describe(const Fact& fact) {
    if (!fact.is_tensor()) return {};
    Type type{Type::Kind::Tensor, impl::format("tensor({})", fact.type), fact.type, std::vector<Dimension>()};
    for (const Dim dim : fact.dims) type.shape->push_back(describe(dim));
    return type;
  }

  Dim resolve(const Dimension& dimension) const {
    if (dimension.size) return *dimension.size;
    const auto found = std::ranges::find(named_, dimension.name, &Named::name);
    return found != named_.end() ? found->dim : Dim::unknown();
  }

 private:
  struct Named {
    std::string name;
    Dim dim;
  };

  // The model's own names would not do: two axes of one name may differ.
  Dimension describe(Dim dim) {
    if (dim.is_constant()) return {dim.value()};
    const auto found = std::ranges::find_if(named_, [&](const Named& named) { return known_equal(named.dim, dim); });
    if (found != named_.end()) return {.name = found->name};
    named_.push_back({impl::format("<size {}>", named_.size()), dim});
    return {.name = named_.back().name};
  }

  std::vector<Named> named_;
};

bool agrees(const impl::Value& result, const Type& type) {
  if (type.kind != Type::Kind::Tensor) return true;
  if (!result.is_tensor() || (type.element != ElementType::Undefined && type.element != result.type())) return false;
  const auto fits = [](const Dimension& dimension, int64_t size) { return dimension.size.value_or(size) == size; };
  return !type.shape || std::ranges::equal(*type.shape, result.tensor().shape(), fits);
}

std::string describe_tensor(const Type& type) {
  std::string element = type.element == ElementType::Undefined ? "a tensor" : to_string(type.element);
  if (!type.shape) return element;
  std::vector<std::string> sizes;
  for (const Dimension& dimension : *type.shape)
    sizes.push_back(dimension.size ? std::to_string(*dimension.size) : "?");
  return impl::format("{}[{}]", element, impl::join(sizes));
}

/// Runs a function of the user's, and makes an `Error` of what it throws.
template <class Function>
auto guarded(const char* role, const Function& function) {
  constexpr ErrorCode kFailed = ErrorCode::OperatorFailed;
  // What the function asks of Ortolan must not reach `should_stop`, which may want a lock that the function holds.
  const impl::CallScope uninterrupted(&impl::CallContext::cancellation, nullptr);
  try {
    const impl::ForkWindow may_fork;
    return function();
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(kFailed, impl::format("its {} threw: {}", role, error.what()), std::current_exception());
  } catch (...) {
    throw Error(kFailed, impl::format("its {} threw something other than a std::exception. See cause().", role),
                std::current_exception());
  }
}

class CustomKernel final : public impl::Kernel {
 public:
  CustomKernel(const CustomOperator& op, const impl::ir::Node& node)
      : Kernel({.random = !op.pure}), op_(&op), node_(publish(op, node)), declared_(declared_outputs(node)) {}

  /// In a call it says nothing, so that `execute` runs even for empty outputs, and makes them itself.
  void infer(impl::Inference& op) const override {
    if (!op.is_compiling()) return;
    Sizes sizes;
    std::vector<Type> inputs(op.input_count());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (op.has_input(i)) inputs[i] = sizes.describe(op.input(i));
    }
    std::vector<Type> outputs;
    try {
      outputs = op_->infer ? apply_rule(inputs) : declared_;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::Cancelled || error.code() == ErrorCode::InvalidGraph) throw;
      return;  // The rule may need every size. If it fails with those too, the call reports that.
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Type& type = outputs[i];
      if (type.kind != Type::Kind::Tensor || !type.shape) continue;
      if (!impl::element_type_from_code(static_cast<int>(type.element))) continue;
      impl::Dims dims;
      for (const Dimension& dimension : *type.shape) dims.push_back(sizes.resolve(dimension));
      op.set_output(i, type.element, dims);
    }
  }

  void execute(impl::Execution& op) const override {
    std::vector<Value> inputs(op.input_count());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (op.has_input(i)) inputs[i] = outer(op.value(i));
    }
    const std::vector<Type> ruled = op_->infer ? apply_rule(types_of(inputs)) : std::vector<Type>();
    std::vector<Value> results = call("function", op_->compute, inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      if (!op.has_output(i)) continue;
      check_result(i, inner(results[i]), op_->infer ? ruled[i] : declared_[i]);
      op.set_output(i, impl::compute::unshared(std::move(inner(results[i])), op.threads()));
    }
  }

 private:
  static std::vector<Type> types_of(const std::vector<Value>& values) {
    std::vector<Type> types(values.size());
    std::ranges::transform(values, types.begin(),
                           [](const Value& value) { return Sizes().describe(Fact(inner(value))); });
    return types;
  }

  std::vector<Type> apply_rule(const std::vector<Type>& inputs) const { return call("shape rule", op_->infer, inputs); }

  template <class T>
  std::vector<T> call(const char* role, const std::function<std::vector<T>(const Node&, List<T>)>& function,
                      const std::vector<T>& inputs) const {
    std::vector<T> outputs = guarded(role, [&] { return function(node_, inputs); });
    if (std::ssize(outputs) != node_.output_count) {
      impl::fail(ErrorCode::OperatorFailed, "its {} gave {} outputs, but the node has {}. Give one for each.", role,
                 outputs.size(), node_.output_count);
    }
    return outputs;
  }

  void check_result(size_t index, const impl::Value& result, const Type& expected) const {
    if (agrees(result, expected)) return;
    impl::fail(ErrorCode::OperatorFailed, "its function gave {} for output {}, but {} {}. Make the two agree.",
               Fact(result), index, op_->infer ? "its shape rule says" : "the model declares",
               describe_tensor(expected));
  }

  const CustomOperator* op_;
  Node node_;
  std::vector<Type> declared_;
};

}  // namespace

CustomOperator instantiate(const CustomOperator& op, const impl::ir::Node& node) {
  ModelNode described{publish(op, node), node.name};
  const std::vector<Type> declared = declared_outputs(node);
  for (size_t i = 0; i < declared.size(); ++i) {
    const impl::ir::Value* output = node.output(i);
    described.outputs.push_back(
        {output != nullptr ? output->name : "", declared[i], output != nullptr && !output->users().empty()});
  }
  for (const impl::ir::Value* input : node.inputs()) {
    described.constants.push_back(input != nullptr && input->constant() ? outer(input->constant()->keep()) : Value());
  }
  CustomOperator instance = guarded("`instantiate`", [&] { return op.instantiate(described); });
  if (!instance.compute) impl::invalid_argument("its `instantiate` gave an operator with no function. Set `compute`.");
  instance.domain = op.domain;
  instance.name = op.name;
  return instance;
}

std::unique_ptr<impl::Kernel> make_custom_kernel(const CustomOperator& op, const impl::ir::Node& node) {
  return std::make_unique<CustomKernel>(op, node);
}

}  // namespace ortolan::api
