#pragma once

#include <span>
#include <vector>

#include "cpu/search/generation.h"

namespace ortolan::impl::cpu {

/// Chooses the beams that go on in each step of a beam search, and keeps each sample's best finished sequences.
class BeamScorer {
 public:
  struct Settings {
    int64_t batch;
    int64_t beams;
    int32_t end_of_text;
    int32_t padding;
    /// A finished sequence's sum of scores is divided by its length to this power.
    float length_penalty;
    /// Whether a sample is done once it has a finished sequence for each beam, even if a better one might follow.
    bool stops_early;
  };

  struct Hypothesis {
    float score;
    /// int32 [length], without the end of text.
    Tensor tokens;
  };

  explicit BeamScorer(const Settings& settings);

  /// Adds each beam's sum so far to its row of `scores`, [batch * beams, vocabulary], and extends the best sequences.
  /// The vocabulary has at least two tokens.
  void step(const Tensor& scores, Generation& generation, const Threads& threads);
  bool is_done() const;

  /// Ends the sequences that are still open.
  void finish(const Generation& generation);
  /// After `finish`: one for each beam, best first.
  const std::vector<Hypothesis>& hypotheses(int64_t sample) const { return samples_[sample].hypotheses; }

 private:
  struct Candidate {
    float sum;
    int32_t token;
    int64_t parent;
  };

  struct Sample {
    std::vector<Hypothesis> hypotheses;
    bool is_done = false;
  };

  void rank(const Tensor& scores, int64_t sample, std::span<Candidate> best) const;
  void choose(std::span<const Candidate> ranked, const Generation& generation, Sample& sample,
              std::span<Candidate> chosen) const;
  void add(Sample& sample, std::span<const int32_t> sequence, float sum) const;
  float score_of(float sum, size_t length) const;

  Settings settings_;
  std::vector<Sample> samples_;
  /// Of each row's scores so far.
  std::vector<float> sums_;
};

}  // namespace ortolan::impl::cpu
