// Steps of a search that a graph spells out in a Loop of its own.

#include "cpu/search/ngrams.h"

#include <limits>

#include "compute/copy/copy.h"
#include "provider/attribute_checks.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

using Tokens = std::span<const int64_t>;

class NGramRepeatBlock final : public Kernel {
 public:
  explicit NGramRepeatBlock(NodeInfo& node) : size_(read_at_least(node, "ngram_size", 1)) {}

  void infer(Inference& op) const override {
    op.expect_rank(0, 2, "[batch, length]");
    op.expect_dims(1, {op.input(0).dims[0], Dim::unknown()});
    op.set_output(0, op.input(1).type, op.input(1).dims);
  }

  void execute(Execution& op) const override {
    const Tensor& ids = op.input(0);
    compute::copy(op.input(1), op.output(), op.threads());
    for_each_cancellably(ids.dim(0), ids.dim(1) + 64, [&](int64_t row) {
      const std::span<float> scores = op.output().selected(0, row).mutable_span<float>();
      for_each_repeating_token(ids.selected(0, row).span<int64_t>(), size_, [&](int64_t token) {
        if (token < 0 || token >= std::ssize(scores)) {
          invalid_argument("row {} of '{}' holds the token {}, which has no score. Valid tokens are 0..{}.", row,
                           op.input_name(0), token, scores.size() - 1);
        }
        scores[token] = -std::numeric_limits<float>::infinity();
      });
    });
  }

 private:
  int64_t size_;
};

/// Aggressive decoding guesses that the output copies the source, from some position on. This accepts the predictions
/// up to the first that departs from the guess, and finds where in the source the next guess starts.
class BifurcationDetector final : public Kernel {
 public:
  explicit BifurcationDetector(NodeInfo& node)
      : shortest_(read_at_least(node, "min_ngram_size", 1, 1)), longest_(node.integer("max_ngram_size", 3)) {
    if (longest_ < shortest_) {
      invalid_graph("max_ngram_size is {}. It must be at least min_ngram_size, which is {}.", longest_, shortest_);
    }
  }

  void infer(Inference& op) const override {
    op.expect_rank(Source, 1, "[length]");
    op.expect_rank(Output, 1, "[length]");
    const Dim start = op.integer(Start);
    if (op.has_input(Predicted)) {
      const Dim length = op.input(Source).dims[0];
      if (known_less(start, 0) || known_less(length, start)) {
        invalid_argument("'{}' is {}, which is outside the source. With predicted tokens, it must be one of 0..{}.",
                         op.input_name(Start), start, length);
      }
      op.expect_dims(Predicted, {length - start + 1});
    }
    op.set_output(0, ElementType::Int64, {Dim::unknown()});
    op.set_output(1, ElementType::Int64, op.input(Start).dims);
  }

  void execute(Execution& op) const override {
    const Tokens source = op.input(Source).span<int64_t>();
    Tokens accepted;
    if (op.has_input(Predicted)) {
      const Tokens predicted = op.input(Predicted).span<int64_t>();
      const Tokens guess = source.last(predicted.size() - 1);
      accepted = {predicted.begin(), std::ranges::mismatch(predicted, guess).in1 + 1};
    }
    const Tensor& before = op.input(Output);
    const Tensor tokens = Tensor::allocate(ElementType::Int64, {before.size() + std::ssize(accepted)});
    std::ranges::copy(accepted, std::ranges::copy(before.span<int64_t>(), tokens.mutable_data<int64_t>()).out);
    if (op.has_output(1)) *op.output(1).mutable_data<int64_t>() = next_start(source, tokens.span<int64_t>());
    op.set_output(0, tokens);
  }

 private:
  enum Input : uint8_t { Source, Output, Start, Predicted };

  /// Where the last n tokens end in the source, for the largest n that has them; -1 if that place is not the only one.
  int64_t next_start(Tokens source, Tokens tokens) const {
    int64_t start = -1;
    Progress progress;
    const auto equal = [&](int64_t a, int64_t b) {
      progress.add(4);
      return a == b;
    };
    for (int64_t size = shortest_; size <= std::min<int64_t>(longest_, std::ssize(tokens)); ++size) {
      const Tokens suffix = tokens.last(size);
      const auto found = std::ranges::search(source, suffix, equal);
      if (found.empty()) break;
      const bool is_alone = std::ranges::search(Tokens(found.begin() + 1, source.end()), suffix, equal).empty();
      start = is_alone ? found.end() - source.begin() : -1;
    }
    return start;
  }

  int64_t shortest_;
  int64_t longest_;
};

}  // namespace

void add_ngram_operators(Registry& registry) {
  registry.add(kMicrosoftDomain, "NGramRepeatBlock", since(1), {kInt64, kFloat32}, make<NGramRepeatBlock>);
  registry.add(kMicrosoftDomain, "BifurcationDetector", since(1), {kInt64, kInt64, kInt64, optional(kInt64)},
               make<BifurcationDetector>, outputs(2));
}

}  // namespace ortolan::impl::cpu
