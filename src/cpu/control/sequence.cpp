#include <utility>

#include "compute/copy/copy.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

/// The place in the sequence at input 0 that the input `index` names, or else the last. An insertion has one place more
/// than there are items.
int64_t read_position(const Execution& op, size_t index, bool inserts = false) {
  const int64_t length = std::ssize(op.value(0).items());
  const int64_t last = inserts ? length : length - 1;
  if (last < 0) invalid_argument("the sequence '{}' is empty. Check its length first.", op.input_name(0));
  const int64_t position = op.has_input(index) ? op.input(index).integer_at(0) : last;
  if (position < -length || position > last) {
    invalid_argument("position {} is outside the sequence '{}' (length {}). Valid positions are {}..{}.", position,
                     op.input_name(0), length, -length, last);
  }
  return position < 0 ? position + length : position;
}

class SequenceEmpty final : public Kernel {
 public:
  explicit SequenceEmpty(NodeInfo& node) : type_(node.element_type("dtype", ElementType::Float32)) {}

  void infer(Inference& op) const override { op.set_output(0, ValueKind::Sequence, type_); }
  void execute(Execution& op) const override { op.set_output(0, Value::sequence(type_, {})); }

 private:
  ElementType type_;
};

class SequenceConstruct final : public Kernel {
 public:
  void infer(Inference& op) const override { op.set_output(0, ValueKind::Sequence, op.input(0).type); }

  void execute(Execution& op) const override {
    std::vector<Value> items;
    items.reserve(op.input_count());
    for (size_t i = 0; i < op.input_count(); ++i) items.push_back(op.value(i));
    op.set_output(0, Value::sequence(op.input(0).type(), std::move(items)));
  }
};

class SequenceLength final : public Kernel {
 public:
  void infer(Inference& op) const override { op.set_output(0, ElementType::Int64, {}); }
  void execute(Execution& op) const override { *op.output().mutable_data<int64_t>() = std::ssize(op.value(0).items()); }
};

class SequenceAt final : public Kernel {
 public:
  void infer(Inference& op) const override { op.expect_one_element(1); }

  void execute(Execution& op) const override {
    const Value& item = op.value(0).items()[read_position(op, 1)];
    if (!item.is_tensor()) return op.set_output(0, item);
    compute::copy(item.tensor(), op.allocate_output(0, item.type(), item.tensor().shape()), op.threads());
  }
};

class SequenceInsert final : public Kernel {
 public:
  void infer(Inference& op) const override {
    if (op.has_input(2)) op.expect_one_element(2);
    op.set_output(0, ValueKind::Sequence, op.input(0).type);
  }

  void execute(Execution& op) const override {
    const std::span<const Value> before = op.value(0).items();
    const int64_t position = read_position(op, 2, /*inserts=*/true);
    Value item = compute::owned(op.value(1), op.threads());
    if (position == std::ssize(before)) return op.set_output(0, op.value(0).appended(std::move(item)));
    std::vector<Value> items(before.begin(), before.end());
    items.insert(items.begin() + position, std::move(item));
    op.set_output(0, Value::sequence(op.value(0).type(), std::move(items)));
  }
};

class SequenceErase final : public Kernel {
 public:
  void infer(Inference& op) const override {
    if (op.has_input(1)) op.expect_one_element(1);
    op.set_output(0, ValueKind::Sequence, op.input(0).type);
  }

  void execute(Execution& op) const override {
    std::vector<Value> items(op.value(0).items().begin(), op.value(0).items().end());
    items.erase(items.begin() + read_position(op, 1));
    op.set_output(0, Value::sequence(op.value(0).type(), std::move(items)));
  }
};

}  // namespace

void add_sequence_operators(Registry& registry) {
  constexpr Parameter kSequence = sequence_of(kAllTypes);
  registry.add("SequenceEmpty", since(11), {}, make<SequenceEmpty>);
  registry.add("SequenceConstruct", since(11), {kAllTypes, repeated(like(0))}, make<SequenceConstruct>);
  registry.add("SequenceLength", since(11), {kSequence}, make<SequenceLength>);
  registry.add("SequenceAt", since(11), {kSequence, kIndices}, make<SequenceAt>);
  registry.add("SequenceInsert", since(11), {kSequence, like(0), optional(kIndices)}, make<SequenceInsert>);
  registry.add("SequenceErase", since(11), {kSequence, optional(kIndices)}, make<SequenceErase>);
}

}  // namespace ortolan::impl::cpu
