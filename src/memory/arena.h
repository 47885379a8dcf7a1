#pragma once

#include <cstddef>
#include <memory_resource>
#include <vector>

namespace ortolan::impl {

/// Memory for many small objects that die together. They lie in the order of their making, and on huge pages once they
/// are many, so a walk over a million costs as little for each as one over a thousand.
class Arena final : public std::pmr::memory_resource {
 public:
  Arena() = default;
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena() override;

  /// Zeroed items, of a type that needs no destructor.
  template <class T>
  T* make_array(size_t count) {
    return new (allocate(count * sizeof(T), alignof(T))) T[count]{};  // NOLINT(bugprone-sizeof-expression)
  }

  /// For an arena that is complete and will be kept: gives back the unused part of its last huge page.
  void shrink_to_fit();

 private:
  struct Block {
    void* memory;
    size_t capacity;
  };

  void* do_allocate(size_t bytes, size_t alignment) override;
  void do_deallocate(void* /*data*/, size_t /*bytes*/, size_t /*alignment*/) override {}
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::vector<Block> blocks_;
  void* next_ = nullptr;
  size_t rest_ = 0;
};

}  // namespace ortolan::impl
