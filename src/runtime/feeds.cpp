#include "runtime/feeds.h"

#include <algorithm>
#include <map>

#include "base/error.h"

namespace ortolan::impl::runtime {
namespace {

using Kind = ir::DeclaredType::Kind;

std::span<const ir::DeclaredDim> dims_of(const ir::Port& input) {
  if (input.type.kind != Kind::Tensor || !input.type.dims) return {};
  return *input.type.dims;
}

bool declares_scalar(const ir::Port& input) { return input.type.dims && input.type.dims->empty(); }

bool has_type(const Value& value, const ir::DeclaredType& type) {
  switch (type.kind) {
    case Kind::Tensor:
      return value.is_tensor() && (value.type() == type.element || type.element == ElementType::Undefined);
    case Kind::Optional: return value.is_none() || has_type(value, *type.item);
    case Kind::Sequence:
      return value.kind() == ValueKind::Sequence &&
             (type.item->kind != Kind::Tensor || value.type() == type.item->element) &&
             std::ranges::all_of(value.items(), [&](const Value& item) { return has_type(item, *type.item); });
    case Kind::Map:
      return value.kind() == ValueKind::Map && value.keys().type() == type.element &&
             has_type(value.values(), *type.item);
    default: return true;
  }
}

bool fits(const std::vector<int64_t>& shape, std::span<const ir::DeclaredDim> dims) {
  return std::ranges::equal(shape, dims, [](int64_t size, const auto& dim) { return dim.size.value_or(size) == size; });
}

/// The simplest rearrangement that makes `shape` fit, if there is one.
std::optional<std::string> suggest_rearranging(const Shape& shape, std::span<const ir::DeclaredDim> dims) {
  const std::vector<int64_t> sizes(shape.begin(), shape.end());
  std::vector<int64_t> batched = sizes;
  batched.insert(batched.begin(), 1);
  if (fits(batched, dims)) return "If this is one sample, add a batch axis in front.";
  std::vector<int64_t> column = sizes;
  column.push_back(1);
  if (fits(column, dims)) return "Add an axis at the end: x[..., None].";
  // Only an image has a layout, and only a fixed number of channels shows which.
  constexpr int64_t kMostChannels = 4;
  const std::vector<int64_t>& images = sizes.size() == 3 ? batched : sizes;
  if (images.size() != 4 || dims.size() != 4) return std::nullopt;
  const char* const start = sizes.size() == 3 ? "x[None]" : "x";
  const char* const then = ", and then resize it if need be";
  if (images[3] <= kMostChannels && dims[1].size == images[3] && dims[1].size != images[1]) {
    return format("Its channels come last, and the model takes them first (NCHW). Use {}.transpose(0, 3, 1, 2){}.",
                  start, fits({images[0], images[3], images[1], images[2]}, dims) ? "" : then);
  }
  if (images[1] <= kMostChannels && dims[3].size == images[1] && dims[3].size != images[3]) {
    return format("Its channels come first, and the model takes them last (NHWC). Use {}.transpose(0, 2, 3, 1){}.",
                  start, fits({images[0], images[2], images[3], images[1]}, dims) ? "" : then);
  }
  return std::nullopt;
}

void check_shape(const ir::Port& input, const Shape& shape) {
  const std::vector<ir::DeclaredDim>& dims = *input.type.dims;
  if (shape.size() != std::ssize(dims)) {
    invalid_argument("Input '{}' has shape {}, with {} axes, but the model takes {}, with {}. {}", input.name, shape,
                     shape.size(), dims, dims.size(),
                     suggest_rearranging(shape, dims).value_or("Reshape it to match."));
  }
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (dims[axis].size.value_or(shape[axis]) == shape[axis]) continue;
    invalid_argument("Input '{}' has shape {}, but the model takes {}: axis {} is fixed at {}. {}", input.name, shape,
                     dims, axis, *dims[axis].size,
                     suggest_rearranging(shape, dims)
                         .value_or("Resize or pad the input, or export the model with that axis dynamic."));
  }
}

}  // namespace

int64_t symbol_count(std::span<const ir::Port> inputs) {
  int64_t count = 0;
  for (const ir::Port& input : inputs) {
    count += std::ranges::count_if(dims_of(input), [](const ir::DeclaredDim& dim) { return !dim.size; });
  }
  return count;
}

std::vector<Fact> declare_inputs(std::span<const ir::Port> inputs, SymbolTable& symbols) {
  std::vector<Fact> facts;
  std::map<std::string, Dim> named;
  for (const ir::Port& input : inputs) {
    Dims dims;
    for (const ir::DeclaredDim& dim : dims_of(input)) {
      if (dim.probable_size) {
        dims.push_back(symbols.add_input(format("{}[{}]", input.name, dims.size())));
        assume_equal(dims.back(), *dim.probable_size);
        continue;
      }
      const bool names_it = !dim.size && !dim.name.empty() && !named.contains(dim.name);
      dims.push_back(dim.size ? *dim.size
                              : symbols.add_input(names_it ? dim.name : format("{}[{}]", input.name, dims.size())));
      if (!dim.size && !dim.name.empty())
        assume_equal(dims.back(), named.try_emplace(dim.name, dims.back()).first->second);
    }
    Fact& fact = facts.emplace_back();
    const ir::DeclaredType& type = input.type;
    if (type.kind == Kind::Tensor && type.dims && type.element != ElementType::Undefined) fact = {type.element, dims};
    if (type.kind == Kind::Sequence && type.item->kind == Kind::Tensor) {
      fact = {type.item->element, {}};
      fact.kind = ValueKind::Sequence;
    }
  }
  for (Fact& fact : facts) {
    for (Dim& dim : fact.dims) dim = symbols.resolve(dim);
  }
  return facts;
}

bool belies_scalar(const ir::Port& input, const Value* feed) {
  return declares_scalar(input) && feed != nullptr && feed->is_tensor() && feed->tensor().rank() > 0;
}

void check_feed(const ir::Port& input, const Value* feed, int64_t*& symbols) {
  const std::span<const ir::DeclaredDim> dims = dims_of(input);
  if (feed == nullptr && !input.default_value && input.type.kind != Kind::Optional) {
    invalid_argument("Input '{}' is missing. The model needs it; feed a {}.", input.name, input.type);
  }
  if (feed != nullptr && !has_type(*feed, input.type)) {
    const std::string found = feed->is_tensor() ? format("tensor({})", feed->type()) : to_string(Fact(*feed));
    invalid_argument("Input '{}' has type {}, but the model takes {}. Convert it to that type.", input.name, found,
                     input.type);
  }
  if (input.type.kind != Kind::Tensor || !input.type.dims || (feed != nullptr && declares_scalar(input))) return;
  const Shape& shape = feed != nullptr ? feed->tensor().shape() : input.default_value->shape();
  check_shape(input, shape);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!dims[axis].size) *symbols++ = shape[axis];
  }
}

}  // namespace ortolan::impl::runtime
