#include <algorithm>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/check_cancelled.h"
#include "cpu/support/key_index.h"
#include "memory/scratch.h"
#include "provider/attribute_checks.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

/// The n-grams of a pool, as a trie. A token is a position in the pool. A prefix of one token has that as its node; a
/// longer one has the pool's size plus the position where it first ends.
class NgramTrie {
 public:
  static constexpr int64_t kNone = KeyIndex::kAbsent;

  explicit NgramTrie(int64_t pool_size) : pool_size_(pool_size), ngrams_(2 * pool_size, kNone) {}

  /// Adds tokens that start at `position` of the pool, as n-gram number `ngram`. Returns false for a repeat.
  bool add(std::span<const int64_t> tokens, int64_t position, int64_t ngram) {
    int64_t node = tokens[0];
    for (int64_t i = 1; i < std::ssize(tokens); ++i) {
      node = edges_.try_emplace(node * pool_size_ + tokens[i], pool_size_ + position + i).first->second;
    }
    return std::exchange(ngrams_[node], ngram) == kNone;
  }

  /// The node after a further token. A first token is its own node.
  int64_t next(int64_t node, int64_t token) const {
    const auto edge = token == kNone ? edges_.end() : edges_.find(node * pool_size_ + token);
    return edge == edges_.end() ? kNone : edge->second;
  }

  int64_t ngram_at(int64_t node) const { return ngrams_[node]; }

 private:
  int64_t pool_size_;
  std::vector<int64_t> ngrams_;
  std::unordered_map<int64_t, int64_t> edges_;
};

class TfIdfVectorizer final : public Kernel {
 public:
  explicit TfIdfVectorizer(NodeInfo& node)
      : mode_(node.choice("mode", {"TF", "IDF", "TFIDF"}, Mode::Count)),
        shortest_(read_at_least(node, "min_gram_length", 1)),
        longest_(read_at_least(node, "max_gram_length", shortest_)),
        most_skips_(read_at_least(node, "max_skip_count", 0)),
        pool_(read_one_list(node, {"pool_strings", "pool_int64s"})),
        trie_(pool_.keys().size()) {
    node.text("mode");  // It is required.
    const int64_t count = read_ngrams(node.integers("ngram_counts"));
    const std::span<const int64_t> columns = node.integers("ngram_indexes");
    const std::span<const float> weights = node.numbers("weights");
    expect_length("ngram_indexes", columns.size(), count, "n-gram");
    if (!weights.empty()) expect_length("weights", weights.size(), count, "n-gram");
    for (size_t i = 0; i < columns.size(); ++i) {
      expect_index("ngram_indexes", i, columns[i], INT64_MAX);
      width_ = std::max(width_, columns[i] + 1);
      targets_.push_back({columns[i], weights.empty() || mode_ == Mode::Count ? 1 : weights[i]});
    }
  }

  void infer(Inference& op) const override {
    const Fact& tokens = op.input(0);
    if (tokens.rank() > 2) op.expect_rank(0, 2, "[rows, tokens]");
    if ((tokens.type == ElementType::String) != (pool_.keys().type() == ElementType::String)) {
      invalid_graph("input '{}' has type {}, but the pool has type {}. Give both as strings or both as integers.",
                    op.input_name(0), tokens.type, pool_.keys().type());
    }
    op.set_output(0, ElementType::Float32, tokens.rank() == 2 ? Dims{tokens.dim(0), width_} : Dims{width_});
  }

  void execute(Execution& op) const override {
    constexpr int64_t kTokenCost = 64;
    const int64_t rows = op.output().size() / width_;
    const int64_t length = op.input(0).size() / rows;
    parallel_for(op.threads(), rows, width_ + kTokenCost * length * (std::min(most_skips_, length) + 1),
                 [&](int64_t begin, int64_t end) {
                   const Scratch<int64_t> tokens(length);
                   for (int64_t row = begin; row < end; ++row) {
                     pool_.find(op.input(0), row * length, length, tokens.data());
                     score(tokens.span(), op.output().mutable_data<float>() + row * width_);
                   }
                 });
  }

 private:
  enum class Mode : uint8_t { Count, Weight, CountTimesWeight };

  struct Target {
    int64_t column;
    float weight;
  };

  /// `starts` tells where in the pool the n-grams of each length begin. Returns the number of n-grams.
  int64_t read_ngrams(std::span<const int64_t> starts) {
    std::vector<int64_t> tokens(pool_.keys().size());
    pool_.find(pool_.keys(), 0, std::ssize(tokens), tokens.data());
    int64_t count = 0;
    for (int64_t length = 1; length <= std::ssize(starts); ++length) {
      const int64_t begin = starts[length - 1];
      const int64_t end = length < std::ssize(starts) ? starts[length] : std::ssize(tokens);
      if (begin < 0 || begin > end || end > std::ssize(tokens) || (end - begin) % length != 0) {
        invalid_graph("ngram_counts gives the {}-grams entries {} to {} of a pool of {}. Export the model again.",
                      length, begin, end, tokens.size());
      }
      for (int64_t at = begin; at < end; at += length) {
        if (trie_.add(std::span(tokens).subspan(at, length), at, count++)) continue;
        invalid_graph("the {}-gram at entry {} of the pool is there twice. Export the model again.", length, at);
      }
    }
    return count;
  }

  /// Calls `visit(target)` for each occurrence of an n-gram.
  template <class Visit>
  void for_each_match(std::span<const int64_t> tokens, Visit visit) const {
    const int64_t count = std::ssize(tokens);
    const int64_t skips = longest_ == 1 ? 0 : std::min(most_skips_, count);
    Progress progress;
    for (int64_t step = 1; step <= skips + 1; ++step) {
      const int64_t shortest = std::max<int64_t>(shortest_, step == 1 ? 1 : 2);  // A single token counts once.
      for (int64_t first = 0; first < count; ++first) {
        progress.add(4);
        int64_t node = tokens[first];
        for (int64_t length = 1; node != NgramTrie::kNone; ++length) {
          const int64_t ngram = trie_.ngram_at(node);
          if (ngram != NgramTrie::kNone && length >= shortest) visit(targets_[ngram]);
          if (length == longest_ || first + length * step >= count) break;
          progress.add(16);
          node = trie_.next(node, tokens[first + length * step]);
        }
      }
    }
  }

  void score(std::span<const int64_t> tokens, float* row) const {
    std::fill_n(row, width_, 0.0F);
    for_each_match(tokens, [&](const Target& target) {
      row[target.column] = target.weight + (mode_ == Mode::Weight ? 0 : row[target.column]);
    });
  }

  Mode mode_;
  int64_t shortest_;
  int64_t longest_;
  int64_t most_skips_;
  KeyIndex pool_;
  NgramTrie trie_;
  /// For each n-gram.
  std::vector<Target> targets_;
  int64_t width_ = 0;
};

}  // namespace

void add_tf_idf_operators(Registry& registry) {
  registry.add("TfIdfVectorizer", since(9), {kString | kIndices}, make<TfIdfVectorizer>);
}

}  // namespace ortolan::impl::cpu
