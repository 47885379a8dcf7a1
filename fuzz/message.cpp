#include "message.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace ortolan::fuzz {
namespace {

struct Nesting {
  Kind outer;
  std::uint32_t number;
  Kind inner;
};

// clang-format off
using enum Kind;
constexpr auto kNestings = std::to_array<Nesting>({
    {Model, 7, Graph}, {Model, 8, Opset}, {Model, 14, Entry}, {Model, 25, Function}, {Model, kFeedField, Tensor},
    {Function, 7, Node}, {Function, 9, Opset}, {Function, 11, Attribute},
    {Graph, 1, Node}, {Graph, 5, Tensor}, {Graph, 11, ValueInfo}, {Graph, 12, ValueInfo}, {Graph, 15, SparseTensor},
    {Node, 5, Attribute},
    {Attribute, 5, Tensor}, {Attribute, 6, Graph}, {Attribute, 14, Type}, {Attribute, 22, SparseTensor},
    {Tensor, 13, Entry}, {SparseTensor, 1, Tensor}, {SparseTensor, 2, Tensor},
    {ValueInfo, 2, Type}, {Type, 1, TensorType}, {Type, 4, Container}, {Type, 5, Map}, {Type, 9, Container},
    {Container, 1, Type}, {Map, 2, Type}, {TensorType, 2, Shape}, {Shape, 1, Dimension},
});
// clang-format on

Kind delimited_kind(Kind outer, std::uint32_t number) {
  const auto* found =
      std::ranges::find_if(kNestings, [&](const Nesting& row) { return row.outer == outer && row.number == number; });
  return found != kNestings.end() ? found->inner : Bytes;
}

void parse_fields(protozero::pbf_reader reader, Field& message) {
  while (reader.next()) {
    Field& field = message.fields.emplace_back(Field{.number = reader.tag()});
    if (reader.wire_type() == protozero::pbf_wire_type::varint) {
      field.kind = Integer;
      field.integer = reader.get_int64();
    } else if (reader.wire_type() == protozero::pbf_wire_type::fixed32) {
      const std::uint32_t bits = reader.get_fixed32();
      field.kind = Real;
      field.bytes.assign(reinterpret_cast<const char*>(&bits), sizeof bits);
    } else if (reader.wire_type() != protozero::pbf_wire_type::length_delimited) {
      reader.skip();
      message.fields.pop_back();
    } else if (field.kind = delimited_kind(message.kind, field.number); field.is_message()) {
      parse_fields(reader.get_message(), field);
    } else {
      field.bytes = reader.get_bytes();
    }
  }
}

}  // namespace

Field* Field::find(std::uint32_t wanted) {
  const auto found = std::ranges::find(fields, wanted, &Field::number);
  return found != fields.end() ? &*found : nullptr;
}

std::optional<Field> parse_case(std::string_view bytes) {
  try {
    Field model;
    parse_fields({bytes.data(), bytes.size()}, model);
    return model;
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
}

std::string serialize(const Field& message) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const Field& field : message.fields) {
    if (field.kind == Integer) {
      writer.add_int64(field.number, field.integer);
    } else if (field.kind == Real) {
      std::uint32_t bits = 0;
      std::memcpy(&bits, field.bytes.data(), sizeof bits);
      writer.add_fixed32(field.number, bits);
    } else {
      writer.add_bytes(field.number, field.is_message() ? serialize(field) : field.bytes);
    }
  }
  return bytes;
}

}  // namespace ortolan::fuzz
