#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace ortolan::python {

/// A run-time number of default-made items, on the stack if they are few. Only those in use are ever touched.
template <class T>
class SmallArray : public std::span<T> {
 public:
  explicit SmallArray(size_t size)
      : std::span<T>(size <= kInline ? reinterpret_cast<T*>(room_) : std::allocator<T>().allocate(size), size) {
    std::uninitialized_default_construct(this->begin(), this->end());
  }
  SmallArray(const SmallArray&) = delete;
  SmallArray& operator=(const SmallArray&) = delete;
  ~SmallArray() {
    std::destroy(this->begin(), this->end());
    if (this->size() > kInline) std::allocator<T>().deallocate(this->data(), this->size());
  }

 private:
  static constexpr size_t kInline = 16;
  alignas(T) std::byte room_[kInline * sizeof(T)];
};

}  // namespace ortolan::python
