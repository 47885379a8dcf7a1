#include <utility>

#include "base/check_cancelled.h"
#include "cpu/control/body.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

class SequenceMap final : public Kernel {
 public:
  explicit SequenceMap(NodeInfo& node) : body_(read_body(node, "body", node.input_count(), node.output_count())) {}

  void infer(Inference& op) const override {
    if (!op.is_compiling()) return;
    std::vector<Fact> inputs(op.input_count());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (op.input(i).is_tensor()) inputs[i] = Fact(op.input(i).type, op.input(i).dims);
    }
    op.infer_body(body_.index, inputs);
  }

  void execute(Execution& op) const override {
    const size_t length = common_length(op);
    const ScratchValues inputs(body_.input_count);
    const ScratchValues outputs(body_.declared_outputs.size());
    std::vector<std::vector<Value>> results(op.output_count());
    for (size_t position = 0; position < length; ++position) {
      check_cancelled();
      for (size_t i = 0; i < op.input_count(); ++i) {
        inputs[i] = op.value(i).kind() == ValueKind::Sequence ? op.value(i).items()[position] : op.value(i);
      }
      op.run_body(body_.index, inputs.span(), outputs.span());
      for (size_t i = 0; i < results.size(); ++i) {
        checked_slice(outputs[i], i, static_cast<int64_t>(position), nullptr);
        results[i].push_back(std::move(outputs[i]));
      }
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const ElementType type = length > 0 ? results[i][0].type() : declared_slice(body_.declared_outputs[i], i).type();
      op.set_output(i, Value::sequence(type, std::move(results[i])));
    }
  }

 private:
  static size_t common_length(const Execution& op) {
    const size_t length = op.value(0).items().size();
    for (size_t i = 1; i < op.input_count(); ++i) {
      if (op.value(i).kind() != ValueKind::Sequence || op.value(i).items().size() == length) continue;
      invalid_argument("the sequences '{}' and '{}' have {} and {} items. Give them the same length.", op.input_name(0),
                       op.input_name(i), length, op.value(i).items().size());
    }
    return length;
  }

  BodyInfo body_;
};

}  // namespace

void add_sequence_map_operators(Registry& registry) {
  registry.add("SequenceMap", since(17), {sequence_of(kAllTypes), repeated(kAnyValue)}, make<SequenceMap>, kAnyNumber);
}

}  // namespace ortolan::impl::cpu
