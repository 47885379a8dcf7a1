#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ortolan::fuzz {

/// A case is a `ModelProto`. In this field, which the loader skips, it may hold `TensorProto`s to feed to the model.
inline constexpr std::uint32_t kFeedField = 100;

/// What a field holds. The kinds from `Model` on are the messages of onnx.proto.
// clang-format off
enum class Kind : std::uint8_t {
  Integer, Real, Bytes,
  Model, Opset, Function, Graph, Node, Attribute, Tensor, SparseTensor, Entry, ValueInfo, Type, TensorType, Container,
  Map, Shape, Dimension
};
// clang-format on

/// A protobuf field, and with it a message, as a tree that can be edited.
struct Field {
  std::uint32_t number = 0;
  Kind kind = Kind::Model;
  std::int64_t integer = 0;
  /// Also of a `Real`.
  std::string bytes;
  std::vector<Field> fields;

  bool is_message() const { return kind >= Kind::Model; }
  /// The first field of that number, or null.
  Field* find(std::uint32_t wanted);
};

/// Nothing, if the bytes are not protobuf.
std::optional<Field> parse_case(std::string_view bytes);
std::string serialize(const Field& message);

}  // namespace ortolan::fuzz
