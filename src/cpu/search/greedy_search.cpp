// GreedySearch and Sampling, which keep one sequence for each sample.

#include <algorithm>
#include <numeric>
#include <random>

#include "compute/copy/copy.h"
#include "compute/reduce/softmax.h"
#include "cpu/search/search.h"
#include "cpu/support/sort.h"
#include "memory/scratch.h"
#include "provider/attribute_checks.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

class GreedySearch : public Search {
 public:
  explicit GreedySearch(NodeInfo& node) : Search(node, LanguageModel::Family::Gpt, MinLength + 1) {}

  void infer(Inference& op) const override {
    infer_shared(op);
    op.set_output(0, ElementType::Int32, {op.input(Ids).dims[0], op.integer(MaxLength)});
  }

  void execute(Execution& op) const override {
    generate(op, logits_processor(op),
             [](std::span<float> scores) { return std::ranges::max_element(scores) - scores.begin(); });
  }

 protected:
  /// Lets `choose` take a token for each row of scores, until all texts have ended. Gives the last step's scores.
  /// The end of a text becomes padding, like all that follows it.
  Tensor generate(const Execution& op, const LogitsProcessor& processor,
                  FunctionRef<int64_t(std::span<float>)> choose) const {
    Generation generation = start(op, 1);
    const Scratch<int32_t> tokens(op.input(Ids).dim(0));
    const Scratch<bool> has_ended(tokens.size());
    std::ranges::fill(has_ended, false);
    Tensor scores;
    while (!generation.is_full() && std::ranges::count(has_ended, false) > 0) {
      scores = generation.next_logits();
      processor.process(generation, scores, op.threads());
      for_each_cancellably(tokens.size(), 64 * model.vocabulary, [&](int64_t row) {
        const int64_t token = choose(scores.selected(0, row).mutable_span<float>());
        has_ended[row] |= token == end_of_text;
        tokens[row] = has_ended[row] ? padding : static_cast<int32_t>(token);
      });
      generation.append(tokens.span());
    }
    if (op.has_output(0)) compute::copy(generation.sequences(), op.output(), op.threads());
    return scores;
  }
};

/// A number in [0, 1), made of two draws as libstdc++ makes it, so that a seed gives ONNX Runtime's tokens.
double uniform(std::minstd_rand0& engine) {
  constexpr double kRange = std::minstd_rand0::max();
  const auto low = static_cast<double>(engine() - 1);
  const auto high = static_cast<double>(engine() - 1);
  return (low + high * kRange) / (kRange * kRange);
}

void write_probabilities(std::span<const float> scores, std::span<float> probabilities) {
  const auto vector = [&](const float* data) { return Tensor(ElementType::Float32, {std::ssize(scores)}, data); };
  compute::softmax(vector(scores.data()), 0, 1, compute::SoftmaxForm::Probabilities, vector(probabilities.data()),
                   single_thread());
}

int64_t draw(std::span<const float> scores, double chance) {
  const Scratch<float> probabilities(std::ssize(scores));
  write_probabilities(scores, probabilities.span());
  const Scratch<double> sums(probabilities.size());
  std::inclusive_scan(probabilities.begin(), probabilities.end(), sums.begin(), std::plus(), 0.0);
  const double total = sums.span().back();
  if (!(total > 0)) invalid_argument("no token has a finite score, or one has +inf. Check the masks and filter_value.");
  return std::ranges::upper_bound(sums.span().first(scores.size() - 1), chance * total) - sums.span().begin();
}

/// Nucleus sampling: draws among the likeliest tokens that together have the probability `top_p`.
class Sampling final : public GreedySearch {
 public:
  explicit Sampling(NodeInfo& node)
      : GreedySearch(node),
        temperature_(node.number("temperature", 1)),
        presence_penalty_(node.number("presence_penalty", 0)),
        top_p_(node.number("top_p", 0)),
        filter_value_(node.number("filter_value", -1e20F)),
        least_kept_(read_at_least(node, "min_tokens_to_keep", 0, 0)),
        sums_from_top_(node.flag("custom")) {}

  void infer(Inference& op) const override {
    GreedySearch::infer(op);
    const Dims scores{op.input(Ids).dims[0], model.vocabulary};
    if (op.has_input(PresenceMask)) op.expect_dims(PresenceMask, scores);
    if (op.has_input(Seed) && known_less(op.integer(Seed), 0)) {
      invalid_argument("the seed is {}. Give a number from 0 up.", op.integer(Seed));
    }
    op.set_output(1, ElementType::Float32, scores);
  }

  void execute(Execution& op) const override {
    LogitsProcessor processor = logits_processor(op);
    processor.temperature = temperature_;
    processor.presence_mask = op.optional_input(PresenceMask);
    processor.presence_penalty = presence_penalty_;
    std::minstd_rand0 engine(static_cast<uint32_t>(option(op, Seed, 0)));
    const Tensor last_scores = generate(op, processor, [&](std::span<float> scores) {
      filter(scores);
      return draw(scores, uniform(engine));
    });
    if (op.has_output(1)) compute::copy(last_scores, op.output(1), op.threads());
  }

 private:
  enum Input : uint8_t { PresenceMask = 7, Seed };

  /// Gives `filter_value` to the tokens outside the nucleus.
  void filter(std::span<float> scores) const {
    const Scratch<int32_t> ascending(std::ssize(scores));
    std::iota(ascending.begin(), ascending.end(), 0);
    sort_cancellably(ascending.begin(), ascending.end(),
                     [&](int32_t a, int32_t b) { return std::pair(scores[a], a) < std::pair(scores[b], b); });
    const Scratch<float> probabilities(ascending.size());
    std::ranges::transform(ascending, probabilities.begin(), [&](int32_t token) { return scores[token]; });
    write_probabilities(probabilities.span(), probabilities.span());
    for (const int32_t token : ascending.span().first(count_outside(probabilities.span())))
      scores[token] = filter_value_;
  }

  int64_t count_outside(std::span<const float> ascending) const {
    const int64_t count = std::ssize(ascending);
    float sum = 0;
    if (sums_from_top_) {
      int64_t outside = count - 1;
      while (outside > 0 && (sum += ascending[outside]) <= top_p_) --outside;
      return outside;
    }
    int64_t outside = 0;
    while (outside < count - least_kept_ && (sum += ascending[outside]) <= 1 - top_p_) ++outside;
    return outside;
  }

  float temperature_;
  float presence_penalty_;
  float top_p_;
  float filter_value_;
  int64_t least_kept_;
  bool sums_from_top_;
};

}  // namespace

void add_greedy_search_operators(Registry& registry) {
  constexpr TypeSet kInt32 = ElementType::Int32;
  constexpr Parameter kWhole = optional(kInt32);
  registry.add(kMicrosoftDomain, "GreedySearch", since(1),
               {kInt32, kInt32, kWhole, optional(kFloat32), kWhole, kWhole, kWhole}, make<GreedySearch>);
  registry.add(kMicrosoftDomain, "Sampling", since(1),
               {kInt32, kInt32, kWhole, optional(kFloat32), kWhole, kWhole, kWhole, kWhole, kWhole}, make<Sampling>, 2);
}

}  // namespace ortolan::impl::cpu
