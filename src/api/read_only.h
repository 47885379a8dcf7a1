#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "ortolan/value.h"

// Memory that its producer forbids writing to. The mark is on the owner, so every view and copy of a value has it.
namespace ortolan::api {
namespace detail {

struct ReadOnlyDeleter {
  void operator()(const void* /*memory*/) { owner.reset(); }

  Value::Owner owner;
};

}  // namespace detail

inline Value::Owner marked_read_only(Value::Owner owner) {
  const void* memory = owner.get();
  return {memory, detail::ReadOnlyDeleter{std::move(owner)}};
}

inline bool is_read_only(const Value& tensor) {
  return std::get_deleter<detail::ReadOnlyDeleter>(tensor.owner()) != nullptr;
}

/// `output` is its name or number, for the message.
inline void check_writable(const Value& destination, std::string_view output) {
  if (!is_read_only(destination)) return;
  impl::invalid_argument("output '{}' is bound to a DLPack tensor that is marked read-only. Bind a writable one.",
                         output);
}

}  // namespace ortolan::api
