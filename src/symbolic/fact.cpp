#include "symbolic/fact.h"

#include "base/format.h"

namespace ortolan::impl {

Fact::Fact(const Value& whole) : known(true), kind(whole.kind()), type(whole.type()), value(&whole) {
  if (whole.is_tensor()) dims.append(whole.tensor().shape());
}

std::string to_string(const Fact& fact) {
  if (!fact.known) return "?";
  return fact.is_tensor() ? format("{}{}", fact.type, fact.dims) : format("{} of {}", fact.kind, fact.type);
}

std::optional<Integers> Integers::of(const Fact& fact) {
  if (!fact.is_tensor()) return std::nullopt;
  const Dim size = fact.size();
  return size.is_constant() ? std::optional(Integers(fact, size.value())) : std::nullopt;
}

Dim Integers::operator[](int64_t index) const {
  if (fact_->value != nullptr) return fact_->value->tensor().integer_at(index);
  return fact_->elements ? (*fact_->elements)[index] : Dim::unknown();
}

Dims Integers::dims() const {
  Dims all;
  for (int64_t i = 0; i < size_; ++i) all.push_back((*this)[i]);
  return all;
}

}  // namespace ortolan::impl
