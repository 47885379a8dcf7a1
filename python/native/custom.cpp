#include "custom.h"

#include <exception>
#include <memory>
#include <string>
#include <variant>

#include "gil.h"
#include "values.h"

#ifdef ORTOLAN_HAS_ONNXRUNTIME_API
#include "library/custom_library.h"
#endif

namespace ortolan::python {
namespace {

/// Copies, because the function may keep an array for longer than its memory lasts.
nb::list copies_of(List<Value> values) {
  std::vector<Value> copies;
  copies.reserve(values.size());
  for (const Value& value : values) copies.push_back(value.clone());
  return to_list(copies);
}

nb::object to_python(int64_t number) { return nb::int_(number); }
nb::object to_python(float number) { return nb::float_(number); }
nb::object to_python(const std::string& text) { return to_text(text); }
nb::object to_python(const Value& tensor) { return copies_of({tensor})[0]; }

nb::object to_python(const Dimension& dimension) {
  return dimension.size ? to_python(*dimension.size) : to_python(dimension.name);
}

template <class T>
nb::object to_python(const std::vector<T>& items) {
  nb::list list;
  for (const T& item : items) list.append(to_python(item));
  return list;
}

nb::object to_python(const Type& type) {
  if (!type.shape) return nb::none();
  return nb::make_tuple(static_cast<int>(type.element), to_python(*type.shape));
}

Type type_from(nb::handle pair) {
  if (pair.is_none()) return {};
  Type type{.kind = Type::Kind::Tensor, .element = static_cast<ElementType>(nb::cast<int>(pair[0]))};
  const nb::object sizes = pair[1];
  if (sizes.is_none()) return type;
  type.shape.emplace();
  for (const nb::handle size : sizes) {
    Dimension& dimension = type.shape->emplace_back();
    if (!size.is_none() && !from_text(size, dimension.name)) dimension.size = nb::cast<int64_t>(size);
  }
  return type;
}

/// Copies, because the function may write to its result later.
Value value_from(nb::handle result) {
  Value value;
  nb::object keeper;
  if (!result.is_none() && !try_borrow(result, {}, value, keeper)) {
    throw Error(ErrorCode::OperatorFailed, "its function gave a value of a type that ONNX lacks. Give NumPy arrays.");
  }
  return value.clone();
}

[[noreturn]] void fail_for(const char* role, const nb::python_error& error) {
  std::string type;
  std::string text;
  from_text(nb::type_name(error.type()), type);
  const nb::object message = nb::steal(PyObject_Str(error.value().ptr()));
  if (!message.is_valid() || !from_text(message, text)) PyErr_Clear();
  // Loading passes over an operator's failure, but must not pass over KeyboardInterrupt or SystemExit.
  throw Error(error.matches(PyExc_Exception) ? ErrorCode::OperatorFailed : ErrorCode::Cancelled,
              std::string("its ") + role + " raised " + type + (text.empty() ? "" : ": ") + text,
              std::current_exception());
}

class Adapter {
 public:
  explicit Adapter(nb::handle adapter) : adapter_(adapter) {}

  std::vector<Value> compute(const Node& node, List<Value> inputs) const {
    const WithGil locked;
    std::vector<Value> results;
    for (const nb::handle result : call("compute", "function", copies_of(inputs), node)) {
      results.push_back(value_from(result));
    }
    return results;
  }

  std::vector<Type> infer(const Node& node, List<Type> inputs) const {
    const WithGil locked;
    nb::list types;
    for (const Type& type : inputs) types.append(to_python(type));
    std::vector<Type> results;
    for (const nb::handle result : call("infer", "shape rule", types, node)) results.push_back(type_from(result));
    return results;
  }

 private:
  nb::object call(const char* method, const char* role, const nb::list& inputs, const Node& node) const {
    nb::dict attributes;
    for (const Attribute& attribute : node.attributes) {
      attributes[to_text(attribute.name)] =
          std::visit([](const auto& value) { return to_python(value); }, attribute.value);
    }
    try {
      return call_unless_exiting(adapter_().attr(method), nb::make_tuple(inputs, attributes));
    } catch (const nb::python_error& error) {
      fail_for(role, error);
    }
  }

  nb::weakref adapter_;
};

}  // namespace

void add_custom_operators(SessionOptions& options, nb::handle adapters) {
  for (const nb::handle object : adapters) {
    const auto adapter = std::make_shared<const Adapter>(object);
    CustomOperator& op = options.custom_operators.emplace_back();
    from_text(object.attr("domain"), op.domain);
    from_text(object.attr("name"), op.name);
    op.pure = nb::cast<bool>(object.attr("pure"));
    op.compute = [adapter](const Node& node, List<Value> inputs) { return adapter->compute(node, inputs); };
    if (object.attr("rule").is_none()) continue;
    op.infer = [adapter](const Node& node, List<Type> inputs) { return adapter->infer(node, inputs); };
  }
}

void add_custom_libraries([[maybe_unused]] SessionOptions& options, const nb::list& paths) {
  if (paths.empty()) return;
#ifdef ORTOLAN_HAS_ONNXRUNTIME_API
  std::vector<std::string> names;
  for (const nb::handle path : paths) from_text(path, names.emplace_back());
  for (CustomOperator& op : library::load_custom_operators(names, options.threads)) {
    options.custom_operators.push_back(std::move(op));
  }
#else
  throw Error(ErrorCode::NotImplemented,
              "a library of custom operators needs ONNX Runtime's C interface, but this Ortolan was built without its "
              "headers. Run scripts/fetch_onnxruntime.sh, or set ORTOLAN_ONNXRUNTIME_DIR, and build it again.");
#endif
}

}  // namespace ortolan::python
