#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <type_traits>

#include "ortolan/element_type.h"
#include "ortolan/error.h"

namespace ortolan {

/// ONNX's name for the type, such as "float" or "int64".
ORTOLAN_API std::string name_of(ElementType type);

/// The bytes of one element in memory. A string element is a `std::string`.
ORTOLAN_API std::size_t size_of(ElementType type);

/// The element type of a C++ type. Those that C++ lacks, such as float16, are reached as bytes.
template <class T>
consteval ElementType element_type_of() {
  using enum ElementType;
  if constexpr (std::is_same_v<T, bool>) {
    return Bool;
  } else if constexpr (std::is_same_v<T, std::string>) {
    return String;
  } else if constexpr (std::is_same_v<T, float>) {
    return Float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return Float64;
  } else {
    static_assert(std::is_integral_v<T>, "ONNX has no element type for T");
    constexpr bool kSigned = std::is_signed_v<T>;
    if (sizeof(T) == 1) return kSigned ? Int8 : UInt8;
    if (sizeof(T) == 2) return kSigned ? Int16 : UInt16;
    if (sizeof(T) == 4) return kSigned ? Int32 : UInt32;
    return kSigned ? Int64 : UInt64;
  }
}

/// A parameter that takes a braced list as well as any contiguous range, for the length of the call.
template <class T>
class List : public std::span<const T> {
 public:
  using std::span<const T>::span;
  List(std::span<const T> items) : std::span<const T>(items) {}
  List(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
};

/// A tensor, a sequence, a map, or none: what a model takes and gives. An ONNX optional is none or what it holds.
/// A tensor either borrows its elements or shares in owning them. As with `std::span`, a copy sees the same elements.
class ORTOLAN_API Value {
 public:
  enum class Kind : std::uint8_t { None, Tensor, Sequence, Map };
  using Owner = std::shared_ptr<const void>;

  Value() noexcept;
  Value(const Value& other) noexcept;
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other) noexcept;
  Value& operator=(Value&& other) noexcept;
  ~Value();

  /// A tensor on the caller's memory, which must outlive it unless `owner` keeps it alive. `data` is the element at
  /// position 0 on every axis. Strides count elements, and may be 0 or negative; without any, the order is row-major.
  static Value view(ElementType type, const void* data, List<std::int64_t> shape, List<std::int64_t> strides = {},
                    Owner owner = nullptr);
  template <class T>
  static Value view(const T* data, List<std::int64_t> shape, List<std::int64_t> strides = {}) {
    return view(element_type_of<T>(), data, shape, strides);
  }
  /// A new contiguous tensor. Numbers are uninitialised, strings empty.
  static Value allocate(ElementType type, List<std::int64_t> shape);
  /// Of tensors or of maps. `type` is that of every item, and an empty sequence has one too.
  static Value sequence(ElementType type, List<Value> items);
  /// From two vectors of one length.
  static Value map(const Value& keys, const Value& values);

  /// A deep copy, whose tensors are contiguous and own their elements.
  Value clone() const;

  Kind kind() const noexcept;
  bool is_none() const noexcept { return kind() == Kind::None; }
  /// Of a tensor's elements, of those of a sequence's items, or of a map's values.
  ElementType type() const noexcept;

  // Of a tensor. These throw for any other kind, as do those for sequences and maps.
  std::span<const std::int64_t> shape() const;
  std::span<const std::int64_t> strides() const;
  /// The number of elements.
  std::int64_t size() const;
  bool is_contiguous() const;
  void* data() const;
  /// All elements of a contiguous tensor of type `T`.
  template <class T>
  std::span<T> elements() const {
    return {static_cast<T*>(contiguous_data(element_type_of<std::remove_const_t<T>>())),
            static_cast<std::size_t>(size())};
  }
  /// What keeps the elements alive; null if they are borrowed.
  const Owner& owner() const;

  /// Of a sequence.
  std::span<const Value> items() const;
  /// Of a map. Maps may share these tensors, so they must not be written.
  const Value& keys() const;
  const Value& values() const;

 private:
  void* contiguous_data(ElementType expected) const;

  // Holds the engine's own value, so that a view costs no allocation.
  alignas(8) std::byte storage_[320];
};

}  // namespace ortolan
