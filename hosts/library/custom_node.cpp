#include "custom_node.h"

#include <algorithm>
#include <functional>
#include <map>
#include <mutex>
#include <utility>

#include "api_base.h"
#include "element_code.h"
#include "kernel.h"
#include "signature.h"
#include "status.h"

namespace ortolan::library {
namespace {

// The versions of the API that added these members to `OrtCustomOp`.
constexpr uint32_t kHasStatuses = 16;
constexpr uint32_t kHasShapeRule = 17;

using ElementTypes = std::vector<ElementType>;

/// An operator's own kernel, for one node and inputs of given types.
class Kernel {
 public:
  Kernel(const OrtCustomOp& op, const Signature& signature, OrtKernelInfo info) : op_(&op), info_(std::move(info)) {
    const std::vector<OrtTensorTypeAndShapeInfo> ruled = apply_rule(info_.inputs);
    for (size_t i = 0; i < ruled.size(); ++i) {
      info_.outputs.push_back({.kind = Type::Kind::Tensor, .element = output_element(signature, i, ruled[i])});
    }
    const OrtApi* api = api_base().GetApi(ORT_API_VERSION);
    try {
      if (op.version >= kHasStatuses && op.CreateKernelV2 != nullptr) {
        throw_if_failed(op.CreateKernelV2(&op, api, &info_, &state_), ErrorCode::InvalidGraph,
                        "its operator refuses it");
      } else {
        state_ = op.CreateKernel(&op, api, &info_);
      }
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      throw Error(ErrorCode::InvalidGraph, concatenate("its operator refuses it: ", error.what()));
    }
  }
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel() { op_->KernelDestroy(state_); }

  /// ONNX Runtime only warns of an output that differs from its description, so this relies on as little as the nodes
  /// that follow need: ranks, and no sizes. Models often declare a scalar where they mean that the rank is unknown.
  std::vector<Type> infer(List<Type> inputs) const {
    const std::vector<OrtTensorTypeAndShapeInfo> ruled = apply_rule(inputs);
    std::vector<Type> outputs(ruled.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const ModelNode::Output& output = info_.node->outputs[i];
      const size_t rank = ruled[i].has_shape  ? ruled[i].sizes.size()
                          : output.type.shape ? output.type.shape->size()
                                              : 0;
      if (!output.is_read || rank == 0) continue;
      outputs[i] = info_.outputs[i];
      outputs[i].shape.emplace(rank);
    }
    return outputs;
  }

  std::vector<Value> compute(List<Value> inputs) const {
    OrtKernelContext context{&info_, {}, std::vector<OrtValue>(info_.outputs.size())};
    for (const Value& input : inputs) context.inputs.push_back({input});
    if (op_->version >= kHasStatuses && op_->KernelComputeV2 != nullptr) {
      throw_if_failed(op_->KernelComputeV2(state_, &context), ErrorCode::OperatorFailed, "its kernel failed");
    } else {
      op_->KernelCompute(state_, &context);
    }
    std::vector<Value> results(context.outputs.size());
    std::ranges::transform(context.outputs, results.begin(), [](OrtValue& output) { return std::move(output.held); });
    return results;
  }

 private:
  /// As in ONNX Runtime, a rule that fails only leaves its outputs undescribed.
  std::vector<OrtTensorTypeAndShapeInfo> apply_rule(List<Type> inputs) const {
    OrtShapeInferContext context{info_.node.get()};
    context.outputs.resize(info_.node->outputs.size());
    if (op_->version < kHasShapeRule || op_->InferOutputShapeFn == nullptr) return context.outputs;
    for (const Type& input : inputs) context.inputs.push_back(describe_tensor(input));
    release(op_->InferOutputShapeFn(op_, &context));
    return context.outputs;
  }

  /// What the operator says, or else its rule, or else the model; or else the type of the input that it leaves open.
  ElementType output_element(const Signature& signature, size_t index, const OrtTensorTypeAndShapeInfo& ruled) const {
    ElementTypes choices{signature.output_type(index), hosts::type_of_code(ruled.element).value_or(ElementType()),
                         info_.node->outputs[index].type.element};
    for (size_t i = 0; i < info_.inputs.size(); ++i) {
      if (signature.input_type(i) == ElementType::Undefined) choices.push_back(info_.inputs[i].element);
    }
    std::erase(choices, ElementType::Undefined);
    if (!choices.empty() || info_.node->outputs[index].name.empty())
      return choices.empty() ? ElementType() : choices[0];
    throw Error(ErrorCode::InvalidGraph,
                concatenate("its operator leaves the type of output ", index, " open. Declare it in the model."));
  }

  const OrtCustomOp* op_;
  /// Kernels keep a reference to it.
  OrtKernelInfo info_;
  void* state_ = nullptr;
};

class CustomNode {
 public:
  CustomNode(const ModelNode& node, Overloads overloads, std::shared_ptr<const Surroundings> surroundings)
      : node_(std::make_shared<const ModelNode>(node)),
        overloads_(std::move(overloads)),
        surroundings_(std::move(surroundings)) {
    std::ranges::stable_sort(overloads_, std::greater(),
                             [](const OrtCustomOp* op) { return Signature(*op).first_opset(); });
  }

  std::vector<Type> infer(List<Type> inputs) { return kernel_for(inputs).infer(inputs); }

  std::vector<Value> compute(List<Value> inputs) {
    std::vector<Type> types(inputs.size());
    for (size_t i = 0; i < types.size(); ++i) types[i].element = inputs[i].type();
    return kernel_for(types).compute(inputs);
  }

 private:
  /// The engine applies the shape rule before it computes, so a kernel is made from whole types.
  const Kernel& kernel_for(List<Type> inputs) {
    ElementTypes elements(inputs.size());
    std::ranges::transform(inputs, elements.begin(), &Type::element);
    const std::scoped_lock lock(mutex_);
    if (const auto found = kernels_.find(elements); found != kernels_.end()) return found->second;
    std::ranges::for_each(elements, check_whole_bytes);
    for (const OrtCustomOp* op : overloads_) {
      const Signature signature(*op);
      if (!signature.suits(*node_, elements)) continue;
      OrtKernelInfo info{node_, surroundings_, signature.first_opset(), {inputs.begin(), inputs.end()}};
      for (const Value& constant : node_->constants) info.constants.push_back({constant});
      return kernels_.try_emplace(elements, *op, signature, std::move(info)).first->second;
    }
    fail_to_match(elements);
  }

  [[noreturn]] void fail_to_match(const ElementTypes& elements) const {
    std::string given;
    for (const ElementType type : elements) {
      given += concatenate(given.empty() ? "" : ", ", type == ElementType::Undefined ? "no tensor" : name_of(type));
    }
    std::string offered;
    for (const OrtCustomOp* op : overloads_)
      offered += concatenate(offered.empty() ? "" : " or ", Signature(*op).text());
    throw Error(ErrorCode::InvalidGraph,
                concatenate("it has the inputs (", given, ") and ", node_->output_count, " outputs, in opset ",
                            node_->opset.value_or(1), ", but its custom operator is ", offered,
                            ". Use the library that the model was made for."));
  }

  std::shared_ptr<const ModelNode> node_;
  Overloads overloads_;
  std::shared_ptr<const Surroundings> surroundings_;
  std::mutex mutex_;
  std::map<ElementTypes, Kernel> kernels_;
};

}  // namespace

CustomOperator operator_for(const ModelNode& node, Overloads overloads,
                            std::shared_ptr<const Surroundings> surroundings) {
  const auto custom = std::make_shared<CustomNode>(node, std::move(overloads), std::move(surroundings));
  return {.compute = [custom](const Node&, List<Value> inputs) { return custom->compute(inputs); },
          .infer = [custom](const Node&, List<Type> inputs) { return custom->infer(inputs); }};
}

}  // namespace ortolan::library
