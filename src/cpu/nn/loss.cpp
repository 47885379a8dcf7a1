#include "base/check_cancelled.h"
#include "compute/convert/convert.h"
#include "compute/reduce/softmax.h"
#include "memory/scratch.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

enum Input : uint8_t { Scores, Labels, Weights };
enum class Reduction : uint8_t { None, Sum, Mean };
enum class Given : uint8_t { LogProbabilities, Logits };

/// NegativeLogLikelihoodLoss; and SoftmaxCrossEntropyLoss, which is that after LogSoftmax.
class LikelihoodLoss final : public Kernel {
 public:
  LikelihoodLoss(NodeInfo& node, Given given)
      : Kernel({.computes_in_float32 = true}),
        given_(given),
        reduction_(node.choice("reduction", {"none", "sum", "mean"}, Reduction::Mean)),
        ignored_(node.has("ignore_index") ? std::optional(node.integer("ignore_index")) : std::nullopt) {}

  void infer(Inference& op) const override {
    const Fact& scores = op.input(Scores);
    if (scores.rank() < 2) op.expect_rank(Scores, 2, "[batch, classes], with any further axes");
    const Dims samples = scores.dims.slice(0, 1) + scores.dims.slice(2);
    op.expect_dims(Labels, samples);
    if (op.has_input(Weights)) op.expect_dims(Weights, {scores.dim(1)});
    if (const Tensor* labels = op.contents(Labels)) check_labels(op, *labels, scores.dim(1));
    op.set_output(0, scores.type, reduction_ == Reduction::None ? samples : Dims{});
    op.set_output(1, scores.type, scores.dims);
  }

  void execute(Execution& op) const override {
    Tensor logarithms = op.input(Scores);
    const Scratch<std::byte> scratch(given_ == Given::Logits && !op.has_output(1) ? logarithms.byte_size() : 0);
    if (given_ == Given::Logits) {
      logarithms = op.has_output(1) ? op.output(1) : Tensor(logarithms.type(), logarithms.shape(), scratch.data());
      compute::softmax(op.input(Scores), 1, 2, compute::SoftmaxForm::Logarithms, logarithms, op.threads());
    }
    if (op.has_output(0)) dispatch<kNativeFloats>(logarithms.type(), [&]<class T>() { add_up<T>(op, logarithms); });
  }

 private:
  void check_labels(const Inference& op, const Tensor& given, Dim classes) const {
    const Tensor labels = Tensor::allocate(ElementType::Int64, given.shape());
    compute::convert(given, labels, single_thread());
    Progress progress;
    for (int64_t i = 0; i < labels.size(); ++i) {
      progress.add(8);
      const int64_t label = labels.data<int64_t>()[i];
      if (label == ignored_ || (label >= 0 && !known_at_most(classes, label))) continue;
      invalid_argument("label {} at {}{} is none of the {} classes of '{}'. Correct it, or name it in 'ignore_index'.",
                       label, op.input_name(Labels), unravel(i, labels.shape()), classes, op.input_name(Scores));
    }
  }

  template <class T>
  void add_up(const Execution& op, const Tensor& logarithms) const {
    const Tensor labels = compute::converted(op.input(Labels), ElementType::Int64, op.threads());
    const int64_t inner = element_count(logarithms.shape().slice(2));
    T* const result = op.output().mutable_data<T>();
    double total_loss = 0;
    double total_weight = 0;
    Progress progress;
    for (int64_t i = 0; i < labels.size(); ++i) {
      progress.add(8);
      const int64_t label = labels.data<int64_t>()[i];
      T loss = 0;
      if (label != ignored_) {
        const T weight = op.has_input(Weights) ? op.input(Weights).data<T>()[label] : 1;
        loss = -weight * logarithms.data<T>()[(((i / inner * logarithms.dim(1)) + label) * inner) + (i % inner)];
        total_weight += weight;
      }
      total_loss += loss;
      if (reduction_ == Reduction::None) result[i] = loss;
    }
    if (reduction_ != Reduction::None)
      *result = static_cast<T>(reduction_ == Reduction::Mean ? total_loss / total_weight : total_loss);
  }

  Given given_;
  Reduction reduction_;
  std::optional<int64_t> ignored_;
};

}  // namespace

void add_loss_operators(Registry& registry) {
  registry.add("NegativeLogLikelihoodLoss", since(12), {kFloats, kIndices, optional(like(Scores))},
               make<LikelihoodLoss, Given::LogProbabilities>);
  registry.add("SoftmaxCrossEntropyLoss", since(12), {kFloats, kIndices, optional(like(Scores))},
               make<LikelihoodLoss, Given::Logits>, 2);
}

}  // namespace ortolan::impl::cpu
