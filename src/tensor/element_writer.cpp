#include "tensor/element_writer.h"

#include "tensor/string_storage.h"

namespace ortolan::impl {
namespace {

constexpr int64_t kStringCost = 32;

/// With the closing null, and the header and the rounding of `malloc`. A short string lies within its object.
size_t heap_bytes(size_t capacity) { return capacity <= std::string().capacity() ? 0 : (capacity + 24) / 16 * 16; }

}  // namespace

void ElementWriter<std::string>::set(std::string& to, std::string_view head, std::string_view tail) {
  const size_t length = head.size() + tail.size();
  progress_.add(kStringCost + static_cast<int64_t>(length));
  if (length > to.capacity()) {
    // A string that grows at all at least doubles.
    pay_to_grow(to, std::max(length, 2 * to.capacity()));
    to.reserve(length);
  }
  to.assign(head);
  if (!tail.empty()) to.append(tail);
}

void ElementWriter<std::string>::add(std::string& to, std::string_view item) {
  const size_t length = to.size() + item.size();
  progress_.add(kStringCost + std::ssize(item));
  if (length > to.capacity()) pay_to_grow(to, std::max(length, 2 * to.capacity()));
  to.append(item);
}

std::string* ElementWriter<std::string>::copy(const std::string* from, int64_t count, std::string* to) {
  for (int64_t i = 0; i < count; ++i) set(*to++, from[i]);
  return to;
}

std::string* ElementWriter<std::string>::fill(std::string* to, int64_t count, std::string_view item) {
  for (int64_t i = 0; i < count; ++i) set(*to++, item);
  return to;
}

/// Paying a little ahead spares most strings the budget, which all threads share.
void ElementWriter<std::string>::pay_to_grow(const std::string& text, size_t capacity) {
  constexpr size_t kMostAhead = size_t{64} << 10;
  used_ += heap_bytes(capacity) - heap_bytes(text.capacity());
  if (used_ <= paid_) return;
  const size_t due = used_ - paid_ + std::min(paid_ / 16, kMostAhead);
  charge_characters(*owner_, due);
  paid_ += due;
}

}  // namespace ortolan::impl
