#include "provider/attribute_checks.h"

#include <utility>

#include "base/error.h"

namespace ortolan::impl {
namespace {

template <class T>
Tensor vector_of(std::span<const T> items) {
  return Tensor::of({std::ssize(items)}, items);
}

Tensor read_list(NodeInfo& node, std::string_view name) {
  if (name.ends_with("tensor")) {
    const Tensor tensor = node.tensor(name).value_or(Tensor());
    return tensor.reshaped({tensor.size()});
  }
  if (name.ends_with("floats")) return vector_of(node.numbers(name));
  if (name.ends_with("strings") || name.starts_with("string")) return vector_of(node.texts(name));
  return vector_of(node.integers(name));
}

}  // namespace

Tensor read_one_list(NodeInfo& node, std::initializer_list<std::string_view> names) {
  std::optional<Tensor> found;
  for (const std::string_view name : names) {
    if (!node.has(name)) continue;
    Tensor list = read_list(node, name);
    if (found && found->size() > 0 && list.size() > 0) {
      invalid_graph("it has more than one of the attributes {}. Keep just one.", join(names));
    }
    if (!found || list.size() > 0) found = std::move(list);
  }
  if (!found) invalid_graph("it has none of the attributes {}. Add one.", join(names));
  return *found;
}

std::vector<double> read_tensor_numbers(NodeInfo& node, std::string_view name) {
  const std::optional<Tensor> tensor = node.tensor(name);
  if (!tensor) return {};
  if (!kNumbers.contains(tensor->type())) {
    invalid_graph("attribute '{}' has type {}, but must hold numbers. Export the model again.", name, tensor->type());
  }
  std::vector<double> numbers(tensor->size());
  for (int64_t i = 0; i < tensor->size(); ++i) numbers[i] = tensor->number_at(i);
  return numbers;
}

void expect_length(std::string_view name, size_t found, int64_t expected, std::string_view what) {
  if (std::cmp_equal(found, expected)) return;
  invalid_graph("attribute '{}' has {} entries, but needs {}, one for each {}. Export the model again.", name, found,
                expected, what);
}

void expect_index(std::string_view name, size_t position, int64_t value, int64_t count) {
  if (value >= 0 && value < count) return;
  invalid_graph("{}[{}] is {}, but must be in 0..{}. Export the model again.", name, position, value, count - 1);
}

void expect_rows(std::string_view name, size_t found, int64_t rows, std::string_view what) {
  if (found > 0 && found % static_cast<size_t>(rows) == 0) return;
  invalid_graph("attribute '{}' has {} entries, which do not make equal rows for {} {}. Export the model again.", name,
                found, rows, what);
}

int64_t read_at_least(NodeInfo& node, std::string_view name, int64_t least) {
  const int64_t value = node.integer(name);
  if (value < least) invalid_graph("attribute '{}' is {}. It must be at least {}.", name, value, least);
  return value;
}

int64_t read_at_least(NodeInfo& node, std::string_view name, int64_t least, int64_t fallback) {
  return node.has(name) ? read_at_least(node, name, least) : fallback;
}

}  // namespace ortolan::impl
