#include "ir/attribute.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "base/format.h"
#include "weights/digest.h"
#include "weights/intern.h"

namespace ortolan::impl::ir {
namespace {

template <class T>
bool same(const T& a, const T& b) {
  return a == b;
}
bool same(float a, float b) { return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b); }
bool same(Dim a, Dim b) { return known_equal(a, b); }
bool same(const DeclaredType& a, const DeclaredType& b) { return to_string(a) == to_string(b); }
template <class T>
bool same(const std::vector<T>& a, const std::vector<T>& b) {
  return std::ranges::equal(a, b, [](const T& x, const T& y) { return same(x, y); });
}

template <class T>
std::string describe(const T& value) {
  return impl::format("{}", value);
}
std::string describe(const ConstantPtr& tensor) { return format("{}{}", tensor->type(), tensor->shape()); }
template <class T>
std::string describe(const std::vector<T>& items) {
  constexpr size_t kShown = 12;
  return "[" + join(std::span(items).first(std::min(items.size(), kShown))) + (items.size() > kShown ? ", ...]" : "]");
}

/// None for a value that is not worth sharing.
template <class T>
std::optional<uint64_t> hint_for(const T& value) {
  constexpr size_t kLongList = 1024;
  if constexpr (std::is_same_v<T, std::vector<int64_t>> || std::is_same_v<T, std::vector<float>>) {
    if (value.size() >= kLongList) return sampled_hash(bytes_of(std::span(value)));
  } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
    if (value.size() >= kLongList)
      return sampled_hash(value[value.size() / 2], sampled_hash(value.back(), value.size()));
  }
  return std::nullopt;
}

std::shared_ptr<const AttributeValue> shared(AttributeValue value) {
  const auto make = [&] { return std::make_shared<const AttributeValue>(std::move(value)); };
  const std::optional<uint64_t> hint = std::visit([](const auto& each) { return hint_for(each); }, value);
  if (!hint) return make();
  return intern<AttributeValue>(*hint, [&](const AttributeValue& other) { return same_value(value, other); }, make);
}

}  // namespace

Attribute::Attribute(std::string name, AttributeValue value)
    : name_(std::move(name)), value_(shared(std::move(value))) {}

const AttributeValue* find_attribute(const Attributes& attributes, std::string_view name) {
  for (const Attribute& attribute : attributes) {
    if (attribute.name() == name) return &attribute.value();
  }
  return nullptr;
}

bool same_value(const AttributeValue& a, const AttributeValue& b) {
  return a.index() == b.index() && std::visit([&]<class T>(const T& value) { return same(value, std::get<T>(b)); }, a);
}

std::string to_string(const Attribute& attribute) {
  return attribute.name() + "=" + std::visit([](const auto& value) { return describe(value); }, attribute.value());
}

}  // namespace ortolan::impl::ir
