#include "attributes.h"

#include <string>

#include "base/error.h"
#include "values.h"

namespace ortolan::impl::plugin {
namespace {

template <class Items>
Items read(Ort ort, const OrtOpAttr* attribute, OrtOpAttrType type) {
  size_t bytes = 0;
  // Without room, the host tells the size and fails.
  const Owned<OrtStatus> no_room(ort->ReadOpAttr(attribute, type, nullptr, 0, &bytes), ort->ReleaseStatus);
  Items items(bytes / sizeof(typename Items::value_type), 0);
  if (no_room) ort.check(ort->ReadOpAttr(attribute, type, items.data(), bytes, &bytes));
  return items;
}

template <class Number>
Number read_one(Ort ort, const OrtOpAttr* attribute, OrtOpAttrType type) {
  Number number{};
  ort.get(&OrtApi::ReadOpAttr, attribute, type, &number, sizeof(number));
  return number;
}

std::vector<std::string> split_at_zeros(const std::string& all) {
  std::vector<std::string> texts;
  for (size_t start = 0; start < all.size(); start += texts.back().size() + 1) texts.emplace_back(&all[start]);
  return texts;
}

ConstantPtr read_tensor(Ort ort, const OrtOpAttr* attribute) {
  const Owned<OrtValue> tensor(ort.get(&OrtApi::OpAttr_GetTensorAttributeAsOrtValue, attribute), ort->ReleaseValue);
  ConstantPtr constant = borrow_constant(ort, tensor.get());
  constant->detach();
  return constant;
}

}  // namespace

std::optional<ir::AttributeValue> value_of(Ort ort, const OrtOpAttr* attribute) {
  switch (const OrtOpAttrType type = ort.get(&OrtApi::OpAttr_GetType, attribute)) {
    case ORT_OP_ATTR_GRAPH: return std::nullopt;
    case ORT_OP_ATTR_INT: return read_one<int64_t>(ort, attribute, type);
    case ORT_OP_ATTR_FLOAT: return read_one<float>(ort, attribute, type);
    case ORT_OP_ATTR_STRING: return read<std::string>(ort, attribute, type);
    case ORT_OP_ATTR_INTS: return read<std::vector<int64_t>>(ort, attribute, type);
    case ORT_OP_ATTR_FLOATS: return read<std::vector<float>>(ort, attribute, type);
    case ORT_OP_ATTR_STRINGS: return split_at_zeros(read<std::string>(ort, attribute, type));
    case ORT_OP_ATTR_TENSOR: return read_tensor(ort, attribute);
    default:
      fail(ErrorCode::NotImplemented, "ONNX Runtime does not show the value of attribute '{}'.",
           ort.get(&OrtApi::OpAttr_GetName, attribute));
  }
}

}  // namespace ortolan::impl::plugin
