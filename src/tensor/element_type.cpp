#include "tensor/element_type.h"

#include <array>

#include "base/format.h"

namespace ortolan::impl {
namespace {

struct Description {
  const char* name;
  int bits;
};

// In the order of the enumeration.
constexpr std::array<Description, kElementTypeCount> kDescriptions{{
    {"undefined", 0},      {"float", 32},     {"uint8", 8},
    {"int8", 8},           {"uint16", 16},    {"int16", 16},
    {"int32", 32},         {"int64", 64},     {"string", 8 * sizeof(std::string)},
    {"bool", 8},           {"float16", 16},   {"double", 64},
    {"uint32", 32},        {"uint64", 64},    {"complex64", 64},
    {"complex128", 128},   {"bfloat16", 16},  {"float8e4m3fn", 8},
    {"float8e4m3fnuz", 8}, {"float8e5m2", 8}, {"float8e5m2fnuz", 8},
    {"uint4", 4},          {"int4", 4},       {"float4e2m1", 4},
    {"float8e8m0", 8},     {"uint2", 2},      {"int2", 2},
    {"float6e2m3", 6},     {"float6e3m2", 6},
}};

}  // namespace

std::optional<ElementType> element_type_from_code(int64_t code) {
  if (code <= 0 || code >= kElementTypeCount) return std::nullopt;
  return static_cast<ElementType>(code);
}

int element_bits(ElementType type) { return kDescriptions[static_cast<size_t>(type)].bits; }

int64_t element_size(ElementType type) { return (element_bits(type) + 7) / 8; }

std::vector<ElementType> TypeSet::members() const {
  std::vector<ElementType> types;
  for (int code = 1; code < kElementTypeCount; ++code) {
    if (contains(static_cast<ElementType>(code))) types.push_back(static_cast<ElementType>(code));
  }
  return types;
}

std::string to_string(TypeSet types) { return join(types.members()); }

}  // namespace ortolan::impl

std::string ortolan::to_string(ElementType type) { return impl::kDescriptions[static_cast<std::size_t>(type)].name; }
