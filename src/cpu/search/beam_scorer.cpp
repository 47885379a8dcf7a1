#include "cpu/search/beam_scorer.h"

#include <algorithm>
#include <cmath>

#include "base/check_cancelled.h"
#include "memory/scratch.h"

namespace ortolan::impl::cpu {

BeamScorer::BeamScorer(const Settings& settings) : settings_(settings), samples_(settings.batch) {}

void BeamScorer::step(const Tensor& scores, Generation& generation, const Threads& threads) {
  const int64_t beams = settings_.beams;
  const int64_t rows = scores.dim(0);
  // A sample's beams start alike, so all but the first are held back, or they would all choose the same token.
  constexpr float kHandicap = -1e9;
  for (int64_t row = std::ssize(sums_); row < rows; ++row) sums_.push_back(row % beams == 0 ? 0 : kHandicap);

  // At most one candidate of each beam ends the text, so twice as many as there are beams leave enough that go on.
  const Scratch<Candidate> ranked(2 * rows);
  const auto ranked_from = [&](int64_t first) { return ranked.span().subspan(first, 2 * beams); };
  parallel_for(threads, settings_.batch, 4 * beams * scores.dim(1), [&](int64_t begin, int64_t end) {
    for (int64_t sample = begin; sample < end; ++sample) rank(scores, sample, ranked_from(2 * beams * sample));
  });

  const Scratch<Candidate> chosen(rows);
  std::ranges::fill(chosen, Candidate{.sum = 0, .token = settings_.padding, .parent = 0});
  const size_t length = generation.sequence(0).size();
  for_each_cancellably(settings_.batch, beams * static_cast<int64_t>(length + 256), [&](int64_t index) {
    Sample& sample = samples_[index];
    if (sample.is_done) return;
    choose(ranked_from(2 * beams * index), generation, sample, chosen.span().subspan(beams * index, beams));
    if (std::ssize(sample.hypotheses) < beams) return;
    const float best = ranked_from(2 * beams * index).front().sum;
    sample.is_done = settings_.stops_early || !(sample.hypotheses.back().score < score_of(best, length));
  });

  const Scratch<int64_t> parents(rows);
  const Scratch<int32_t> tokens(rows);
  std::ranges::transform(chosen, sums_.begin(), &Candidate::sum);
  std::ranges::transform(chosen, parents.begin(), &Candidate::parent);
  std::ranges::transform(chosen, tokens.begin(), &Candidate::token);
  generation.reorder(parents.span());
  generation.append(tokens.span());
}

/// Fills `best` with a sample's best candidates, in order. Of equal ones, the earlier wins.
void BeamScorer::rank(const Tensor& scores, int64_t sample, std::span<Candidate> best) const {
  size_t count = 0;
  for (int64_t row = sample * settings_.beams; row < (sample + 1) * settings_.beams; ++row) {
    check_cancelled();
    const std::span<float> sums = scores.selected(0, row).mutable_span<float>();
    for (float& sum : sums) sum += sums_[row];
    for (int32_t token = 0; token < std::ssize(sums); ++token) {
      if (count == best.size() && sums[token] <= best.back().sum) continue;
      count = std::min(count + 1, best.size());
      size_t place = count - 1;
      for (; place > 0 && best[place - 1].sum < sums[token]; --place) best[place] = best[place - 1];
      best[place] = {sums[token], token, row};
    }
  }
}

/// A candidate that ends the text counts only if it would have been worth a beam.
void BeamScorer::choose(std::span<const Candidate> ranked, const Generation& generation, Sample& sample,
                        std::span<Candidate> chosen) const {
  for (size_t place = 0, count = 0; count < chosen.size(); ++place) {
    const Candidate& candidate = ranked[place];
    if (candidate.token != settings_.end_of_text) {
      chosen[count++] = candidate;
    } else if (place < chosen.size()) {
      add(sample, generation.sequence(candidate.parent), candidate.sum);
    }
  }
}

void BeamScorer::add(Sample& sample, std::span<const int32_t> sequence, float sum) const {
  std::vector<Hypothesis>& kept = sample.hypotheses;
  const float score = score_of(sum, sequence.size());
  const auto worse = std::ranges::find_if(kept, [&](const Hypothesis& other) { return other.score < score; });
  kept.insert(worse, {score, Tensor::of({std::ssize(sequence)}, sequence)});
  if (std::ssize(kept) > settings_.beams) kept.pop_back();
}

float BeamScorer::score_of(float sum, size_t length) const {
  return sum / std::pow(static_cast<float>(length), settings_.length_penalty);
}

bool BeamScorer::is_done() const { return std::ranges::all_of(samples_, &Sample::is_done); }

void BeamScorer::finish(const Generation& generation) {
  for_each_cancellably(std::ssize(sums_), generation.sequences().dim(1) + 256, [&](int64_t row) {
    Sample& sample = samples_[row / settings_.beams];
    if (!sample.is_done) add(sample, generation.sequence(row), sums_[row]);
  });
}

}  // namespace ortolan::impl::cpu
