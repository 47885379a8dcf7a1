#include "api/origin.h"

#include "api/bridge.h"
#include "base/error.h"
#include "weights/encoding.h"

namespace ortolan::api {
namespace {

impl::ConstantPtr constant_of(const std::string& name, const Value& value) {
  if (value.kind() != Value::Kind::Tensor) {
    impl::invalid_argument("the options give {} for the initializer '{}'. Give a tensor.", inner(value).kind(), name);
  }
  const impl::Tensor& tensor = tensor_of(value);
  if (!tensor.is_contiguous() || tensor.type() == ElementType::String || impl::is_sub_byte(tensor.type())) {
    return std::make_shared<const impl::Constant>(tensor_of(value.clone()));
  }
  // It is as a file would store it, so packing can read it where it lies.
  const std::string_view stored(static_cast<const char*>(value.data()), tensor.byte_size());
  return std::make_shared<const impl::Constant>(tensor.type(), tensor.shape(), stored, nullptr);
}

}  // namespace

impl::onnx::Origin origin_of(const SessionOptions& options) {
  impl::onnx::Origin origin{.data_folder = options.external_data_dir, .files = options.external_files};
  for (const auto& [name, value] : options.initializers) origin.initializers.emplace(name, constant_of(name, value));
  return origin;
}

}  // namespace ortolan::api
