#include "tensor/element_writer.h"

#include "tensor/string_storage.h"

namespace ortolan::impl {
namespace {

/// With the closing null, and the header and the rounding of `malloc`. A short string lies within its object.
size_t heap_bytes(size_t capacity) { return capacity <= std::string().capacity() ? 0 : (capacity + 24) / 16 * 16; }

}  // namespace

void ElementWriter<std::string>::set(std::string& to, std::string_view head, std::string_view tail) {
  reserve(to, head.size() + tail.size());
  // Appending is quicker, since it need not allow for an overlap.
  to.empty() ? to.append(head) : to.assign(head);
  if (!tail.empty()) to.append(tail);
}

void ElementWriter<std::string>::add(std::string& to, std::string_view item) {
  reserve(to, to.size() + item.size());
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

void ElementWriter<std::string>::grow(std::string& text, size_t length) {
  // A string that grows at all at least doubles.
  used_ += heap_bytes(std::max(length, 2 * text.capacity())) - heap_bytes(text.capacity());
  if (used_ > paid_) {
    // Paying a little ahead spares most strings the budget, which all threads share.
    constexpr size_t kMostAhead = size_t{64} << 10;
    const size_t due = used_ - paid_ + std::min(paid_ / 16, kMostAhead);
    charge_characters(*owner_, due);
    paid_ += due;
  }
  text.reserve(length);
}

}  // namespace ortolan::impl
