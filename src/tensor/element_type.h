#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/checked.h"
#include "ortolan/element_type.h"

namespace ortolan {

/// ONNX's name for the type, such as "float" or "int64".
std::string to_string(ElementType type);

}  // namespace ortolan

namespace ortolan::impl {

inline constexpr int kElementTypeCount = 29;

/// The type with this number in ONNX's `TensorProto.DataType`, if there is one.
std::optional<ElementType> element_type_from_code(int64_t code);

/// The bytes of one element in memory. A string element is a `std::string`.
int64_t element_size(ElementType type);

/// The bits of one element in a file, where 2-, 4- and 6-bit types are packed.
int element_bits(ElementType type);

/// Usable as a template argument: see `dispatch`.
struct TypeSet {
  uint32_t bits = 0;

  constexpr TypeSet() = default;
  constexpr TypeSet(ElementType type) : bits(1U << static_cast<int>(type)) {}

  constexpr bool contains(ElementType type) const { return (bits & TypeSet(type).bits) != 0; }
  constexpr bool operator==(const TypeSet&) const = default;
  std::vector<ElementType> members() const;
};

constexpr TypeSet operator|(TypeSet a, TypeSet b) {
  a.bits |= b.bits;
  return a;
}

constexpr TypeSet operator-(TypeSet a, TypeSet b) {
  a.bits &= ~b.bits;
  return a;
}

std::string to_string(TypeSet types);

inline constexpr TypeSet kBool = ElementType::Bool;
inline constexpr TypeSet kString = ElementType::String;
inline constexpr TypeSet kFloat32 = ElementType::Float32;
inline constexpr TypeSet kInt64 = ElementType::Int64;
inline constexpr TypeSet kIndices = kInt64 | ElementType::Int32;
inline constexpr TypeSet kSignedIntegers = kIndices | ElementType::Int8 | ElementType::Int16;
inline constexpr TypeSet kUnsignedIntegers =
    TypeSet(ElementType::UInt8) | ElementType::UInt16 | ElementType::UInt32 | ElementType::UInt64;
inline constexpr TypeSet kIntegers = kSignedIntegers | kUnsignedIntegers;
inline constexpr TypeSet kHalfFloats = TypeSet(ElementType::Float16) | ElementType::BFloat16;
/// The floats that C++ can compute in.
inline constexpr TypeSet kNativeFloats = kFloat32 | ElementType::Float64;
inline constexpr TypeSet kFloats = kNativeFloats | kHalfFloats;
inline constexpr TypeSet kNativeNumbers = kIntegers | kNativeFloats;
inline constexpr TypeSet kNumbers = kIntegers | kFloats;
inline constexpr TypeSet kComplex = TypeSet(ElementType::Complex64) | ElementType::Complex128;
inline constexpr TypeSet kFloat8s = TypeSet(ElementType::Float8E4M3FN) | ElementType::Float8E4M3FNUZ |
                                    ElementType::Float8E5M2 | ElementType::Float8E5M2FNUZ;
inline constexpr TypeSet kSubByteFloats =
    TypeSet(ElementType::Float4E2M1) | ElementType::Float6E2M3 | ElementType::Float6E3M2;
inline constexpr TypeSet kSubByteIntegers =
    TypeSet(ElementType::Int4) | ElementType::UInt4 | ElementType::Int2 | ElementType::UInt2;
inline constexpr TypeSet kAllTypes =
    kNumbers | kBool | kString | kComplex | kFloat8s | ElementType::Float8E8M0 | kSubByteFloats | kSubByteIntegers;

/// The element type of a C++ type; `Undefined` for one that has none.
template <class T>
inline constexpr ElementType kElementType = ElementType::Undefined;
// clang-format off
template <> inline constexpr ElementType kElementType<bool> = ElementType::Bool;
template <> inline constexpr ElementType kElementType<int8_t> = ElementType::Int8;
template <> inline constexpr ElementType kElementType<int16_t> = ElementType::Int16;
template <> inline constexpr ElementType kElementType<int32_t> = ElementType::Int32;
template <> inline constexpr ElementType kElementType<int64_t> = ElementType::Int64;
template <> inline constexpr ElementType kElementType<uint8_t> = ElementType::UInt8;
template <> inline constexpr ElementType kElementType<uint16_t> = ElementType::UInt16;
template <> inline constexpr ElementType kElementType<uint32_t> = ElementType::UInt32;
template <> inline constexpr ElementType kElementType<uint64_t> = ElementType::UInt64;
template <> inline constexpr ElementType kElementType<float> = ElementType::Float32;
template <> inline constexpr ElementType kElementType<double> = ElementType::Float64;
template <> inline constexpr ElementType kElementType<std::string> = ElementType::String;
// clang-format on

}  // namespace ortolan::impl
