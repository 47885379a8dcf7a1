#include <algorithm>
#include <cmath>

#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "cpu/generate/random_source.h"
#include "memory/scratch.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

constexpr size_t kRatio = 1;
constexpr size_t kTrainingMode = 2;
constexpr size_t kMask = 1;

double read_ratio(const Tensor* input) {
  double ratio = 0.5;
  if (input != nullptr) compute::convert(*input, Tensor(ElementType::Float64, input->shape(), &ratio), single_thread());
  return ratio;
}

bool is_set(const Tensor* flag) { return flag != nullptr && flag->integer_at(0) != 0; }

class Dropout final : public Kernel {
 public:
  explicit Dropout(NodeInfo& node)
      : Kernel({.strided = {0},
                .views = !node.has_input(kTrainingMode) && !node.has_output(kMask),
                .random = node.has_input(kTrainingMode)}),
        source_(node, RandomSource::SeedType::Integer),
        mask_is_bool_(node.opset() >= 10) {
    if (node.opset() < 12) node.ignore("ratio");  // These versions cannot train.
  }

  void infer(Inference& op) const override {
    if (op.has_input(kRatio)) op.expect_one_element(kRatio);
    if (op.has_input(kTrainingMode)) op.expect_one_element(kTrainingMode);
    if (is_set(op.contents(kTrainingMode))) {
      const double ratio = read_ratio(op.contents(kRatio));
      if (std::isnan(ratio) || ratio < 0 || ratio >= 1) {
        invalid_argument("the ratio is {}. It must be at least 0 and less than 1.", ratio);
      }
    }
    const Fact& data = op.input(0);
    op.set_output(0, data.type, data.dims);
    op.set_output(kMask, mask_is_bool_ ? ElementType::Bool : data.type, data.dims);
  }

  std::optional<Tensor> view(const Execution& op, size_t /*output*/, const Shape& /*shape*/) const override {
    return op.input(0);
  }

  void execute(Execution& op) const override {
    const Tensor& data = op.input(0);
    const Scratch<bool> kept(data.size());
    if (is_set(op.optional_input(kTrainingMode))) {
      drop(op, kept.span());
    } else {
      std::ranges::fill(kept, true);
      if (op.has_output(0)) compute::copy(data, op.output(), op.threads());
    }
    if (op.has_output(kMask)) {
      compute::convert(Tensor(ElementType::Bool, data.shape(), kept.data()), op.output(kMask), op.threads());
    }
  }

 private:
  void drop(const Execution& op, std::span<bool> kept) const {
    const RandomNumbers random = source_.next_call();
    const double ratio = read_ratio(op.optional_input(kRatio));
    const Scratch<double> numbers(std::ssize(kept));
    const Tensor wide(ElementType::Float64, op.input(0).shape(), numbers.data());
    compute::convert(op.input(0), wide, op.threads());
    parallel_for(op.threads(), numbers.size(), 8, [&](int64_t begin, int64_t end) {
      const double scale = 1 / (1 - ratio);
      for (int64_t i = begin; i < end; ++i) {
        kept[i] = random.uniform<double>(i) >= ratio;
        numbers[i] *= scale * static_cast<double>(kept[i]);
      }
    });
    if (op.has_output(0)) compute::convert(wide, op.output(), op.threads());
  }

  RandomSource source_;
  bool mask_is_bool_;
};

}  // namespace

void add_dropout_operators(Registry& registry) {
  constexpr TypeSet kTypes = kFloats | kFloat8s;
  registry.add("Dropout", opsets(7, 11), {kFloats}, make<Dropout>, 2);
  registry.add("Dropout", since(12), {kTypes, optional(kTypes), optional(kBool)}, make<Dropout>, 2);
}

}  // namespace ortolan::impl::cpu
