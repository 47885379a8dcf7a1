#include "provider/inference.h"

namespace ortolan::impl {

const Tensor* Inference::contents(size_t index) const {
  if (!has_input(index)) return nullptr;
  const Value* value = input(index).value;
  return value != nullptr && value->is_tensor() ? &value->tensor() : nullptr;
}

Dim Inference::integer(size_t index) const {
  expect_one_element(index);
  const std::optional<Integers> elements = integers(index);
  return elements ? (*elements)[0] : Dim::unknown();
}

void Inference::expect_rank(size_t index, int rank, const char* layout) const {
  if (input(index).rank() == rank) return;
  invalid_argument("input '{}' has shape {}, but must have {} axes. Give it as {}.", input_name(index),
                   input(index).dims, rank, layout);
}

void Inference::expect_dims(size_t index, const Dims& dims) const {
  const Dims& found = input(index).dims;
  bool fits = found.size() == dims.size();
  for (int axis = 0; fits && axis < dims.size(); ++axis) fits = unify(found[axis], dims[axis]).has_value();
  if (fits) return;
  invalid_argument("input '{}' has shape {}, which does not suit the other inputs. Give it shape {}.",
                   input_name(index), found, dims);
}

void Inference::expect_one_element(size_t index) const {
  if (!known_different(input(index).size(), 1)) return;
  invalid_argument("input '{}' has shape {}, but must have one element. Give a scalar.", input_name(index),
                   input(index).dims);
}

void Inference::set_output(size_t index, ElementType type, const Dims& dims) {
  if (index >= output_count()) return;
  set_output(index, ValueKind::Tensor, type);
  parts_.outputs[index].dims = dims;
}

void Inference::set_output(size_t index, ValueKind kind, ElementType type) {
  if (index >= output_count()) return;
  Fact& fact = parts_.outputs[index];
  fact.known = true;
  fact.kind = kind;
  fact.type = type;
}

}  // namespace ortolan::impl
