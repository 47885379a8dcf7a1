#include "signature.h"

#include "element_code.h"
#include "status.h"

namespace ortolan::library {
namespace {

// The versions of the API that added these members to `OrtCustomOp`.
constexpr uint32_t kHasOptional = 8;
constexpr uint32_t kHasVariadic = 14;
constexpr uint32_t kHasOpsets = 17;

}  // namespace

Signature::Signature(const OrtCustomOp& op) {
  const auto read = [&](Side& side, auto count, auto type, auto kind, auto least_repeats) {
    for (size_t i = 0; i < count(&op); ++i) {
      side.formals.push_back({hosts::type_of_code(type(&op, i)).value_or(ElementType::Undefined),
                              op.version >= kHasOptional ? (op.*kind)(&op, i) : INPUT_OUTPUT_REQUIRED});
    }
    if (side.is_variadic() && op.version >= kHasVariadic) side.least_repeats = std::max(0, (op.*least_repeats)(&op));
  };
  read(inputs_, op.GetInputTypeCount, op.GetInputType, &OrtCustomOp::GetInputCharacteristic,
       &OrtCustomOp::GetVariadicInputMinArity);
  read(outputs_, op.GetOutputTypeCount, op.GetOutputType, &OrtCustomOp::GetOutputCharacteristic,
       &OrtCustomOp::GetVariadicOutputMinArity);
  repeats_one_type_ = inputs_.is_variadic() && op.version >= kHasVariadic && op.GetVariadicInputHomogeneity(&op) != 0;
  if (op.version >= kHasOpsets && op.GetStartVersion != nullptr) first_opset_ = op.GetStartVersion(&op);
}

bool Signature::suits(const ModelNode& node, std::span<const ElementType> inputs) const {
  const int opset = node.opset.value_or(first_opset_);
  std::vector<bool> fed;
  fed.reserve(node.inputs.size());
  for (const std::string& name : node.inputs) fed.push_back(!name.empty());
  std::vector<bool> wanted;
  wanted.reserve(node.outputs.size());
  for (const ModelNode::Output& output : node.outputs) wanted.push_back(!output.name.empty());
  if (opset < first_opset_ || !inputs_.has_room_for(fed) || !outputs_.has_room_for(wanted)) {
    return false;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!fed[i]) continue;
    const size_t last = inputs_.formals.size() - 1;
    const ElementType needed = repeats_one_type_ && i > last ? inputs[last] : input_type(i);
    if (inputs[i] == ElementType::Undefined || (needed != ElementType::Undefined && inputs[i] != needed)) return false;
  }
  return true;
}

bool Signature::Side::has_room_for(const std::vector<bool>& present) const {
  if (present.size() > formals.size() && !is_variadic()) return false;
  if (least_repeats > 0 && present.size() < formals.size() - 1 + least_repeats) return false;
  for (size_t i = 0; i < formals.size(); ++i) {
    if (formals[i].kind == INPUT_OUTPUT_REQUIRED && (i >= present.size() || !present[i])) return false;
  }
  return true;
}

std::string Signature::Side::text() const {
  std::string text;
  for (const auto& [type, kind] : formals) {
    const std::string name = type == ElementType::Undefined ? "any" : name_of(type);
    text += concatenate(text.empty() ? "" : ", ", kind == INPUT_OUTPUT_OPTIONAL ? "[" + name + "]" : name);
  }
  return concatenate("(", text, is_variadic() ? "...)" : ")");
}

std::string Signature::text() const {
  return concatenate(inputs_.text(), " -> ", outputs_.text(),
                     first_opset_ > 1 ? concatenate(" from opset ", first_opset_) : "");
}

}  // namespace ortolan::library
