#include <algorithm>
#include <array>
#include <cmath>

#include "compute/copy/copy.h"
#include "cpu/ml/predictor.h"
#include "cpu/support/key_index.h"
#include "memory/scratch.h"
#include "provider/attribute_checks.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"
#include "tensor/element_writer.h"

namespace ortolan::impl::cpu {
namespace {

constexpr int64_t kLookUpCost = 32;

void expect_key_type(const Inference& op, ElementType keys) {
  if (op.input(0).type == keys) return;
  invalid_graph("input '{}' has type {}, but the keys have type {}. Cast the input to the type of the keys.",
                op.input_name(0), op.input(0).type, keys);
}

/// The node's default for values of this type, as a tensor of one element.
Tensor read_default(NodeInfo& node, ElementType type) {
  if (const std::optional<Tensor> given = node.tensor("default_tensor")) {
    if (given->type() == type && given->size() == 1) return *given;
    invalid_graph("attribute 'default_tensor' is {}{}, but must be one {}, like the values. Export the model again.",
                  given->type(), given->shape(), type);
  }
  Tensor fallback = Tensor::allocate(type, {});
  dispatch<KeyIndex::kTypes>(type, [&]<class T>() {
    T& value = *fallback.mutable_data<T>();
    if constexpr (std::is_same_v<T, std::string>) {
      value = node.text("default_string", "_Unused");
    } else if constexpr (std::is_floating_point_v<T>) {
      value = node.number("default_float", -0.0F);
    } else {
      value = static_cast<T>(node.integer("default_int64", -1));
    }
  });
  return fallback;
}

/// Maps each key to the value at its position, and all else to the node's default.
class Mapping {
 public:
  Mapping(NodeInfo& node, const Tensor& keys, Tensor values)
      : index_(keys), values_(std::move(values)), fallback_(read_default(node, values_.type())) {
    if (keys.size() != values_.size()) {
      invalid_graph("it has {} keys but {} values. Give one value for each key.", keys.size(), values_.size());
    }
    for (const char* name : {"default_string", "default_int64", "default_float"}) node.ignore(name);
  }

  void infer(Inference& op) const {
    expect_key_type(op, index_.keys().type());
    op.set_output(0, values_.type(), op.input(0).dims);
  }

  void execute(Execution& op) const {
    parallel_for(op.threads(), op.input(0).size(), kLookUpCost, [&](int64_t begin, int64_t end) {
      std::array<int64_t, 256> positions;
      for (int64_t first = begin; first < end; first += std::ssize(positions)) {
        const int64_t count = std::min<int64_t>(std::ssize(positions), end - first);
        if (first > begin) check_cancelled();
        index_.find(op.input(0), first, count, positions.data());
        dispatch_by_size(values_.type(), [&]<class T>() {
          T* mapped = op.output().mutable_data<T>() + first;
          ElementWriter<T> writer(op.output());
          for (int64_t i = 0; i < count; ++i) {
            writer.set(mapped[i],
                       *(positions[i] == KeyIndex::kAbsent ? fallback_.data<T>() : values_.data<T>() + positions[i]));
          }
        });
      }
    });
  }

 private:
  KeyIndex index_;
  Tensor values_;
  Tensor fallback_;
};

class LabelEncoder final : public Kernel {
 public:
  explicit LabelEncoder(NodeInfo& node)
      : mapping_(node, read(node, {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor"}),
                 read(node, {"values_strings", "values_int64s", "values_floats", "values_tensor"})) {}

  void infer(Inference& op) const override { mapping_.infer(op); }
  void execute(Execution& op) const override { mapping_.execute(op); }

 private:
  static Tensor read(NodeInfo& node, std::initializer_list<std::string_view> names) {
    Tensor list = read_one_list(node, names);
    if (KeyIndex::kTypes.contains(list.type())) return list;
    invalid_graph("attribute '{}' has type {}. It must have one of: {}.", *std::rbegin(names), list.type(),
                  KeyIndex::kTypes);
  }

  Mapping mapping_;
};

/// Maps strings to integers or integers to strings, as the input's type asks: CategoryMapper, and the first
/// LabelEncoder, whose integers are the positions of its strings.
class TwoWayMapper final : public Kernel {
 public:
  TwoWayMapper(NodeInfo& node, bool by_position)
      : TwoWayMapper(node, strings(node.texts(by_position ? "classes_strings" : "cats_strings")), by_position) {}

  void infer(Inference& op) const override { direction(op.input(0).type).infer(op); }
  void execute(Execution& op) const override { direction(op.input(0).type()).execute(op); }

 private:
  TwoWayMapper(NodeInfo& node, const Tensor& texts, bool by_position)
      : TwoWayMapper(node, texts, by_position ? positions(texts.size()) : read_one_list(node, {"cats_int64s"})) {}
  TwoWayMapper(NodeInfo& node, const Tensor& texts, const Tensor& integers)
      : to_integers_(node, texts, integers), to_strings_(node, integers, texts) {}

  static Tensor strings(std::span<const std::string> texts) { return Tensor::of({std::ssize(texts)}, texts); }
  static Tensor positions(int64_t count) {
    Tensor tensor = Tensor::allocate(ElementType::Int64, {count});
    for (int64_t i = 0; i < count; ++i) tensor.mutable_data<int64_t>()[i] = i;
    return tensor;
  }

  const Mapping& direction(ElementType from) const { return from == ElementType::String ? to_integers_ : to_strings_; }

  Mapping to_integers_;
  Mapping to_strings_;
};

class OneHotEncoder final : public Kernel {
 public:
  explicit OneHotEncoder(NodeInfo& node)
      : categories_(read_one_list(node, {"cats_int64s", "cats_strings"})), allows_unknown_(node.flag("zeros", true)) {}

  void infer(Inference& op) const override {
    const Fact& items = op.input(0);
    const Tensor& keys = categories_.keys();
    if (items.type == ElementType::String || keys.type() == ElementType::String) expect_key_type(op, keys.type());
    op.set_output(0, ElementType::Float32, items.dims + Dims{keys.size()});
  }

  void execute(Execution& op) const override {
    const Scratch<int64_t> positions(op.input(0).size());
    find(op.input(0), positions.span());
    if (!allows_unknown_) check_known(op, positions.span());
    compute::fill_zero(op.output(), op.threads());
    auto* row = op.output().mutable_data<float>();
    for (const int64_t position : positions) {
      if (position != KeyIndex::kAbsent) row[position] = 1;
      row += categories_.keys().size();
    }
  }

 private:
  void find(const Tensor& items, std::span<int64_t> positions) const {
    if (!kNativeFloats.contains(items.type())) return categories_.find(items, 0, items.size(), positions.data());
    dispatch<kNativeFloats>(items.type(), [&]<class T>() {
      for_each_cancellably(items.size(), kLookUpCost, [&](int64_t i) {
        const T item = items.data<T>()[i];
        positions[i] = std::abs(item) < T(0x1p63) ? categories_.find(static_cast<int64_t>(item)) : KeyIndex::kAbsent;
      });
    });
  }

  static void check_known(const Execution& op, std::span<const int64_t> positions) {
    const int64_t index = std::ranges::find(positions, KeyIndex::kAbsent) - positions.begin();
    if (index == std::ssize(positions)) return;
    const Tensor& items = op.input(0);
    invalid_argument(
        "'{}' at {}{} is not one of the categories. Feed only those that the model was fitted on, or set zeros=1.",
        items.type() == ElementType::String ? items.data<std::string>()[index] : format("{}", items.number_at(index)),
        op.input_name(0), unravel(index, items.shape()));
  }

  KeyIndex categories_;
  bool allows_unknown_;
};

}  // namespace

void add_encoders_operators(Registry& registry) {
  registry.add(kMlDomain, "CategoryMapper", since(1), {kString | kInt64}, make<TwoWayMapper, false>);
  registry.add(kMlDomain, "LabelEncoder", opsets(1, 1), {kString | kInt64}, make<TwoWayMapper, true>);
  registry.add(kMlDomain, "LabelEncoder", since(2), {KeyIndex::kTypes}, make<LabelEncoder>);
  registry.add(kMlDomain, "OneHotEncoder", since(1), {kFeatureTypes | kString}, make<OneHotEncoder>);
}

}  // namespace ortolan::impl::cpu
