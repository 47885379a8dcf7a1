#pragma once

#include <initializer_list>
#include <span>
#include <type_traits>

#include "base/checked.h"

namespace ortolan::impl {

inline constexpr int kMaxRank = 16;

[[noreturn]] void fail_rank_limit();

/// One `T` for each axis of a tensor, held inline. Growing past `kMaxRank` is an error.
template <class T>
class AxisVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  AxisVector() {}  // NOLINT(modernize-use-equals-default): leaves the unused items unwritten.
  AxisVector(std::initializer_list<T> items) { append(items); }
  /// From any range whose items convert to `T`.
  template <class Range>
    requires requires(const Range& range) { T(*range.begin()); }
  explicit AxisVector(const Range& items) {
    append(items);
  }
  static AxisVector filled(int64_t count, const T& item) {
    AxisVector result;
    for (int64_t i = 0; i < count; ++i) result.push_back(item);
    return result;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return items_; }
  const T* data() const { return items_; }
  T* begin() { return items_; }
  T* end() { return items_ + size_; }
  const T* begin() const { return items_; }
  const T* end() const { return items_ + size_; }
  T& operator[](int64_t axis) { return items_[axis]; }
  const T& operator[](int64_t axis) const { return items_[axis]; }
  T& back() { return items_[size_ - 1]; }
  const T& back() const { return items_[size_ - 1]; }

  /// Items `first` to `last`-1, or to the end.
  AxisVector slice(int64_t first, int64_t last) const { return AxisVector(std::span(begin() + first, begin() + last)); }
  AxisVector slice(int64_t first) const { return slice(first, size_); }

  void push_back(const T& item) {
    if (size_ == kMaxRank) fail_rank_limit();
    items_[size_++] = item;
  }
  void pop_back() { --size_; }
  void clear() { size_ = 0; }
  template <class Range>
  void append(const Range& items) {
    for (const auto& item : items) push_back(T(item));
  }
  void insert(int64_t axis, T item) {
    push_back(item);
    for (int64_t i = size_ - 1; i > axis; --i) items_[i] = items_[i - 1];
    items_[axis] = item;
  }
  void erase(int64_t axis) {
    for (int64_t i = axis + 1; i < size_; ++i) items_[i - 1] = items_[i];
    --size_;
  }

  friend AxisVector operator+(AxisVector a, const AxisVector& b) {
    a.append(b);
    return a;
  }
  friend bool operator==(const AxisVector& a, const AxisVector& b)
    requires std::is_integral_v<T>
  {
    bool equal = a.size_ == b.size_;
    for (int i = 0; equal && i < a.size_; ++i) equal = a[i] == b[i];
    return equal;
  }

 private:
  int size_ = 0;
  union {
    T items_[kMaxRank];
  };
};

}  // namespace ortolan::impl
