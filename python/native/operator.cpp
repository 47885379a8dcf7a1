#include "operator.h"

#include <array>
#include <new>
#include <string>
#include <vector>

#include "gil.h"
#include "ortolan/operator.h"
#include "small_array.h"
#include "values.h"

namespace ortolan::python {
namespace {

using namespace nb::literals;

nb::dict describe(const Parameter& parameter) {
  constexpr std::array kPresences{"required", "optional", "repeated"};
  constexpr std::array kKinds{"tensor", "sequence", "map", "any"};
  nb::list types;
  for (const ElementType type : parameter.types) types.append(to_text(name_of(type)));
  nb::dict result;
  result["presence"] = kPresences[static_cast<size_t>(parameter.presence)];
  result["kind"] = kKinds[static_cast<size_t>(parameter.kind)];
  result["types"] = types;
  result["like"] = parameter.same_type_as ? nb::object(nb::int_(*parameter.same_type_as)) : nb::none();
  return result;
}

nb::list operators() {
  nb::list rows;
  for (const OperatorSupport& support : supported_operators()) {
    nb::list inputs;
    for (const Parameter& parameter : support.inputs) inputs.append(describe(parameter));
    nb::dict row;
    row["domain"] = to_text(support.domain);
    row["name"] = to_text(support.name);
    row["first_opset"] = support.first_opset;
    row["last_opset"] = support.last_opset;
    row["inputs"] = inputs;
    row["outputs"] = support.output_count;
    rows.append(row);
  }
  return rows;
}

std::string text_of(nb::handle text) {
  std::string bytes;
  if (!from_text(text, bytes)) throw nb::type_error("expected text that has a UTF-8 form");
  return bytes;
}

template <class T, class Read>
std::vector<T> vector_of(nb::handle items, const Read& read) {
  std::vector<T> result;
  for (const nb::handle item : items) result.push_back(read(item));
  return result;
}

int64_t integer_of(nb::handle number) { return nb::cast<int64_t>(number); }
float float_of(nb::handle number) { return static_cast<float>(nb::cast<double>(number)); }

/// From a name, a kind and a value. A tensor is borrowed from the array.
Attribute attribute_of(nb::handle triple) {
  const std::string name = text_of(triple[0]);
  const std::string kind = text_of(triple[1]);
  const nb::object value = triple[2];
  if (kind == "int") return {name, integer_of(value)};
  if (kind == "float") return {name, float_of(value)};
  if (kind == "string") return {name, text_of(value)};
  if (kind == "ints") return {name, vector_of<int64_t>(value, integer_of)};
  if (kind == "floats") return {name, vector_of<float>(value, float_of)};
  if (kind == "strings") return {name, vector_of<std::string>(value, text_of)};
  Value tensor;
  nb::object keeper;
  if (!try_borrow(value, {.kind = Type::Kind::Tensor}, tensor, keeper)) throw nb::type_error("expected an array");
  return {name, tensor};
}

void construct(Operator* self, nb::handle type, nb::handle domain, int opset, nb::handle inputs, nb::handle attributes,
               int output_count) {
  new (self) Operator({.type = text_of(type),
                       .inputs = vector_of<std::string>(inputs, text_of),
                       .attributes = vector_of<Attribute>(attributes, attribute_of),
                       .output_count = output_count,
                       .domain = text_of(domain),
                       .opset = opset > 0 ? std::optional(opset) : std::nullopt});
}

/// None unless every input has the form that `try_borrow` takes.
nb::object run(const Operator& self, const nb::tuple& objects) {
  const SmallArray<nb::object> keepers(objects.size());
  const SmallArray<Value> inputs(objects.size());
  const Type any;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!objects[i].is_none() && !try_borrow(objects[i], any, inputs[i], keepers[i])) return nb::none();
  }
  std::vector<Value> results;
  {
    const WithoutGil unlocked;
    results = self.run(std::span<const Value>(inputs));
  }
  return to_list(results);
}

}  // namespace

void bind_operator(nb::module_& module) {
  nb::class_<Operator>(module, "Operator")
      .def("__init__", construct, "type"_a, "domain"_a, "opset"_a, "inputs"_a, "attributes"_a, "output_count"_a)
      .def("run", run);
  module.def("operators", operators, "Every operator that has a kernel, with one row for each range of opsets.");
}

}  // namespace ortolan::python
