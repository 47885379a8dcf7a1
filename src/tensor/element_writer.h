#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "base/check_cancelled.h"
#include "tensor/tensor.h"

namespace ortolan::impl {

/// Stores elements in a tensor, for code whose elements may be strings. Each thread needs its own.
template <class T>
class ElementWriter {
 public:
  explicit ElementWriter(const Tensor& /*tensor*/) {}

  void set(T& to, const T& item) { to = item; }
  void add(T& to, const T& item) { to += item; }
  // These return the end of what they wrote.
  T* copy(const T* from, int64_t count, T* to) { return std::copy_n(from, count, to); }
  T* fill(T* to, int64_t count, const T& item) { return std::fill_n(to, count, item); }
};

/// Charges the call for the characters before they take memory, and lets it be cancelled.
template <>
class ElementWriter<std::string> {
 public:
  explicit ElementWriter(const Tensor& tensor) : owner_(&tensor.owner()) {}

  /// Makes room in `to` for `length` characters, which the caller then writes.
  void reserve(std::string& to, size_t length) {
    progress_.add(kStringCost + static_cast<int64_t>(length));
    if (length > to.capacity()) grow(to, length);
  }
  /// Sets `to` to `head` followed by `tail`.
  void set(std::string& to, std::string_view head, std::string_view tail = {});
  void add(std::string& to, std::string_view item);
  std::string* copy(const std::string* from, int64_t count, std::string* to);
  std::string* fill(std::string* to, int64_t count, std::string_view item);

 private:
  static constexpr int64_t kStringCost = 32;

  void grow(std::string& text, size_t length);

  const Tensor::Owner* owner_;
  Progress progress_;
  size_t paid_ = 0;
  size_t used_ = 0;
};

}  // namespace ortolan::impl
