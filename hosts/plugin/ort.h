#pragma once

#include <onnxruntime_c_api.h>

#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "base/function_ref.h"

namespace ortolan::impl::plugin {

/// The version of ONNX Runtime's interface that the plugin uses, however new the headers that it is built with.
inline constexpr uint32_t kApiVersion = 24;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// The host's functions, with exceptions for statuses. It is passed around because a process may hold several hosts.
class Ort {
 public:
  explicit Ort(const OrtApi& api) : api_(&api) {}

  const OrtApi* operator->() const { return api_; }

  /// Throws the status, unless it is null.
  void check(OrtStatus* status) const;

  /// Calls a function that gives its result through its last parameter.
  template <class... Parameters>
  auto get(OrtStatus* (*OrtApi::*function)(Parameters...) noexcept, auto... arguments) const {
    std::remove_pointer_t<std::tuple_element_t<sizeof...(arguments), std::tuple<Parameters...>>> result{};
    check((api_->*function)(arguments..., &result));
    return result;
  }

  /// Calls a pair of functions that count an object's items and list them.
  template <class Object, class Item>
  std::vector<Item> list(OrtStatus* (*OrtApi::*count)(const Object*, size_t*) noexcept,
                         OrtStatus* (*OrtApi::*fill)(const Object*, Item*, size_t) noexcept,
                         const Object* object) const {
    std::vector<Item> items(get(count, object));
    if (!items.empty()) check((api_->*fill)(object, items.data(), items.size()));
    return items;
  }

  /// For the body of a callback: the status for what it throws, or null.
  OrtStatus* status_of(FunctionRef<void()> body) const noexcept;

 private:
  const OrtApi* api_;
};

/// A session's log.
class Log {
 public:
  Log(Ort ort, const OrtLogger* logger) : ort_(ort), logger_(logger) {}

  /// Asks for the message only if somebody listens at this level.
  void write(OrtLoggingLevel level, FunctionRef<std::string()> message) const;

 private:
  Ort ort_;
  const OrtLogger* logger_;
};

}  // namespace ortolan::impl::plugin
