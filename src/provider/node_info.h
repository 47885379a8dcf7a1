#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/declared_type.h"
#include "symbolic/dim.h"
#include "weights/constant.h"

namespace ortolan::impl {
namespace ir {
class Node;
}

struct CompileOptions;

struct BodyInfo {
  /// For `infer_body` and `run_body`.
  size_t index;
  size_t input_count;
  /// One for each output; perhaps unspecified.
  std::vector<ir::DeclaredType> declared_outputs;
};

/// What a kernel's constructor reads. An attribute that it neither reads nor ignores is an error, so that none can
/// silently go without effect. A reader without a fallback throws if the attribute is absent.
class NodeInfo {
 public:
  /// A pass that only reads attributes needs no options.
  explicit NodeInfo(const ir::Node& node, const CompileOptions* options = nullptr);

  /// Those that the kernel is made under (`provider/compile_options.h`). Valid while the constructor runs.
  const CompileOptions& options() const;

  int opset() const;
  size_t input_count() const;
  size_t output_count() const;
  bool has_input(size_t index) const;
  bool has_output(size_t index) const;
  bool has(std::string_view name) const;

  int64_t integer(std::string_view name);
  int64_t integer(std::string_view name, int64_t fallback) { return has(name) ? integer(name) : fallback; }
  bool flag(std::string_view name, bool fallback = false) { return has(name) ? integer(name) != 0 : fallback; }
  float number(std::string_view name);
  float number(std::string_view name, float fallback) { return has(name) ? number(name) : fallback; }
  std::string text(std::string_view name);
  std::string text(std::string_view name, const char* fallback) { return has(name) ? text(name) : fallback; }
  ElementType element_type(std::string_view name);
  ElementType element_type(std::string_view name, ElementType fallback) {
    return has(name) ? element_type(name) : fallback;
  }

  /// The position of the attribute's text among `choices`, as an enumeration in the same order.
  template <class Enum>
  Enum choice(std::string_view name, std::initializer_list<std::string_view> choices, Enum fallback) {
    return has(name) ? static_cast<Enum>(choice_index(name, choices)) : fallback;
  }

  // An absent list is empty. The spans are valid while the constructor runs.
  std::span<const int64_t> integers(std::string_view name);
  std::span<const float> numbers(std::string_view name);
  std::span<const std::string> texts(std::string_view name);

  std::optional<Tensor> tensor(std::string_view name);
  std::optional<ir::DeclaredType> declared_type(std::string_view name);
  BodyInfo body(std::string_view name);

  /// For a kernel that takes any attributes: all count as read. Valid while the constructor runs.
  const ir::Node& read_whole();

  /// For an attribute that cannot change the result.
  void ignore(std::string_view name);
  void check_all_attributes_read() const;

 private:
  template <class T>
  const T& read(std::string_view name, const char* expected);
  template <class T>
  std::span<const T> read_list(std::string_view name, const char* expected);
  /// Null unless the attribute is a `T`, and may serve where floats are read.
  template <class T>
  const T* read_for_floats(std::string_view name);
  int choice_index(std::string_view name, std::initializer_list<std::string_view> choices);

  const ir::Node* node_;
  const CompileOptions* options_;
  std::vector<bool> read_;
  std::vector<std::vector<float>> converted_lists_;
};

}  // namespace ortolan::impl
