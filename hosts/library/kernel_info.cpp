// What a custom kernel may ask about its node, attributes apart, and what its shape rule may.

#include "kernel.h"
#include "table.h"

namespace ortolan::library {
namespace {

using Info = OrtKernelInfo;

template <auto Member>
void get_text(const Info& info, char* buffer, size_t& length) {
  copy_out(*info.node.*Member, buffer, length);
}

template <std::vector<Type> Info::* Types>
OrtTypeInfo* new_type(const Info& info, size_t index) {
  return new OrtTypeInfo(describe(item_at(info.*Types, index)));
}

const OrtValue* get_constant(const Info& info, size_t index, int& is_constant) {
  is_constant = index < info.constants.size() && !info.constants[index].held.is_none() ? 1 : 0;
  return is_constant != 0 ? &info.constants[index] : nullptr;
}

void define_shape_rules(Table& table) {
  using Context = OrtShapeInferContext;
  table.define<&OrtApi::ShapeInferContext_GetInputCount>([](const Context& context) { return context.inputs.size(); });
  table.define<&OrtApi::ShapeInferContext_GetInputTypeShape>(
      [](const Context& context, size_t index) { return &item_at(context.inputs, index); });
  table.define<&OrtApi::ShapeInferContext_SetOutputTypeShape>(
      [](const Context& context, size_t index, const OrtTensorTypeAndShapeInfo& type) {
        item_at(context.outputs, index) = type;
      });
}

}  // namespace

void define_kernel_infos(Table& table) {
  define_shape_rules(table);
  table.define<&OrtApi::CopyKernelInfo>([](const Info& info) { return new Info(info); });
  table.define<&OrtApi::ReleaseKernelInfo>(destroy<Info>);

  table.define<&OrtApi::KernelInfo_GetNodeName>(get_text<&ModelNode::name>);
  table.define<&OrtApi::KernelInfo_GetOperatorDomain>(get_text<&ModelNode::domain>);
  table.define<&OrtApi::KernelInfo_GetOperatorType>(get_text<&ModelNode::type>);
  table.define<&OrtApi::KernelInfo_GetOperatorSinceVersion>([](const Info& info) { return info.first_opset; });

  table.define<&OrtApi::KernelInfo_GetInputCount>([](const Info& info) { return info.inputs.size(); });
  table.define<&OrtApi::KernelInfo_GetInputName>([](const Info& info, size_t index, char* buffer, size_t& length) {
    copy_out(item_at(info.node->inputs, index), buffer, length);
  });
  table.define<&OrtApi::KernelInfo_GetInputTypeInfo>(new_type<&Info::inputs>);
  table.define<&OrtApi::KernelInfoGetConstantInput_tensor>(get_constant);
  table.define<&OrtApi::KernelInfo_GetOutputCount>([](const Info& info) { return info.outputs.size(); });
  table.define<&OrtApi::KernelInfo_GetOutputName>([](const Info& info, size_t index, char* buffer, size_t& length) {
    copy_out(item_at(info.node->outputs, index).name, buffer, length);
  });
  table.define<&OrtApi::KernelInfo_GetOutputTypeInfo>(new_type<&Info::outputs>);

  table.define<&OrtApi::KernelInfo_GetLogger>([](const Info& info) { return &info.surroundings->logger; });
  table.define<&OrtApi::KernelInfo_GetConfigEntries>(
      [](const Info& info) { return new OrtKeyValuePairs(info.surroundings->entries); });
  table.define<&OrtApi::KernelInfoGetAllocator>([](const Info&, OrtMemType) { return &default_allocator(); });
}

}  // namespace ortolan::library
