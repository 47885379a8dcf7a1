#include "tensor/value.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/check_cancelled.h"
#include "base/error.h"
#include "memory/buffer.h"

namespace ortolan::impl {
namespace {

/// Items that never move or change once they are added. A sequence is some of the first ones.
class Items {
 public:
  explicit Items(size_t capacity) : memory_(capacity * sizeof(Value)) {
    if (capacity > UINT32_MAX) fail(ErrorCode::OutOfMemory, "a sequence of {} items is too long.", capacity);
  }
  Items(const Items&) = delete;
  Items& operator=(const Items&) = delete;
  ~Items() { std::destroy_n(memory_.as<Value>(), size_.load()); }

  std::span<const Value> first(size_t count) const { return {memory_.as<Value>(), count}; }

  /// For the maker, before any other thread knows of it.
  template <class Item>
  void push(Item&& item) {
    const size_t size = size_.load(std::memory_order_relaxed);
    new (memory_.as<Value>() + size) Value(std::forward<Item>(item));
    size_.store(size + 1, std::memory_order_relaxed);
  }

  /// Fails if there is no room, or another sequence has already gone on from these `size` items.
  bool try_push(size_t size, Value& item) const {
    if ((size + 1) * sizeof(Value) > memory_.size() || !size_.compare_exchange_strong(size, size + 1)) return false;
    new (memory_.as<Value>() + size) Value(std::move(item));
    return true;
  }

 private:
  Buffer memory_;
  mutable std::atomic<size_t> size_{0};
};

}  // namespace

std::string to_string(ValueKind kind) {
  switch (kind) {
    case ValueKind::Tensor: return "a tensor";
    case ValueKind::Sequence: return "a sequence";
    case ValueKind::Map: return "a map";
    default: return "an empty optional";
  }
}

Value::Value(ValueKind kind, ElementType type, std::span<const Value> items, Tensor::Owner owner, bool borrows)
    : kind_(kind),
      items_borrow_(borrows),
      item_count_(static_cast<uint32_t>(items.size())),
      tensor_(type, {0}, items.data(), std::move(owner)) {}

Value Value::sequence(ElementType type, std::vector<Value> items) {
  const bool borrows = std::ranges::any_of(items, &Value::borrows);
  const auto held = std::make_shared<Items>(items.size());
  for (Value& item : items) held->push(std::move(item));
  return {ValueKind::Sequence, type, held->first(items.size()), held, borrows};
}

Value Value::map(Tensor keys, Tensor values) {
  const ElementType type = values.type();
  const bool borrows = !keys.owner() || !values.owner();
  const auto held = std::make_shared<Items>(2);
  held->push(std::move(keys));
  held->push(std::move(values));
  return {ValueKind::Map, type, held->first(2), held, borrows};
}

Value Value::maps(const Tensor& keys, const Tensor& rows) {
  const auto count = static_cast<size_t>(rows.dim(0));
  const bool borrows = !keys.owner() || !rows.owner();
  const auto pairs = std::make_shared<Items>(2 * count);
  const auto maps = std::make_shared<Items>(count);
  for_each_cancellably(rows.dim(0), 256, [&](int64_t row) {
    pairs->push(keys);
    pairs->push(rows.selected(0, row));
    maps->push(Value(ValueKind::Map, rows.type(), pairs->first(2 * row + 2).last(2), pairs, borrows));
  });
  return {ValueKind::Sequence, rows.type(), maps->first(count), maps, borrows};
}

Value Value::appended(Value item) const {
  const bool borrows = items_borrow_ || item.borrows();
  auto held = std::static_pointer_cast<const Items>(tensor_.owner());
  if (!held->try_push(item_count_, item)) {
    const auto larger = std::make_shared<Items>(size_t{2} * item_count_ + 1);
    for (const Value& each : items()) larger->push(each);
    larger->push(std::move(item));
    held = larger;
  }
  return {kind_, type(), held->first(item_count_ + size_t{1}), held, borrows};
}

void Value::reset() {
  kind_ = ValueKind::None;
  if (tensor_.owner()) tensor_ = Tensor();
}

}  // namespace ortolan::impl
