#include "cpu/search/logits_processor.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu/search/ngrams.h"
#include "memory/scratch.h"

namespace ortolan::impl::cpu {
namespace {

using Scores = std::span<float>;
using Sequence = std::span<const int32_t>;

constexpr float kRuledOut = std::numeric_limits<float>::lowest();

/// A prompt may hold tokens, such as its padding, that have no score.
bool has_score(Scores scores, int64_t token) { return token >= 0 && token < std::ssize(scores); }

void rule_out(Scores scores, int64_t token) {
  if (has_score(scores, token)) scores[token] = kRuledOut;
}

void rule_out(Scores scores, int64_t first, int64_t end) {
  for (int64_t token = first; token < std::min<int64_t>(end, std::ssize(scores)); ++token) scores[token] = kRuledOut;
}

void apply_mask(Scores scores, const Tensor& mask) {
  const auto* allowed = mask.data<int32_t>();
  for (size_t token = 0; token < scores.size(); ++token)
    scores[token] = allowed[token] != 0 ? scores[token] : kRuledOut;
}

/// Each token pays once, however often it has occurred.
void penalize_repetition(Scores scores, Sequence sequence, float penalty) {
  const Scratch<bool> has_paid(std::ssize(scores));
  std::ranges::fill(has_paid, false);
  for (const int32_t token : sequence) {
    if (!has_score(scores, token) || std::exchange(has_paid[token], true)) continue;
    scores[token] = scores[token] < 0 ? scores[token] * penalty : scores[token] / penalty;
  }
}

float log_sum_exp(Scores scores) {
  const float highest = std::ranges::max(scores);
  if (highest <= kRuledOut) return kRuledOut;
  float sum = 0;
  for (const float score : scores) sum += std::exp(score - highest);
  return std::log(sum) + highest;
}

void order_timestamps(Scores scores, Sequence sequence, const TimestampTokens& tokens, int32_t end_of_text) {
  // Whisper starts within the first second, in steps of 20 ms.
  constexpr int64_t kLatestStart = 50;
  const int64_t first = tokens.first_timestamp;
  const int64_t end = std::ssize(scores);
  const auto is_timestamp = [&](int32_t token) { return token >= first; };
  const bool has_begun = std::ranges::any_of(sequence.first(sequence.size() - 1), is_timestamp);
  // A lone timestamp after text closes a segment, and the next segment may start at the same time.
  const bool is_closing = has_begun && is_timestamp(sequence.back()) && !is_timestamp(sequence.end()[-2]);

  for (const int32_t token : {tokens.no_timestamps, tokens.start_of_lm}) rule_out(scores, token);
  if (has_begun) {
    for (const int32_t token : {tokens.start_of_transcript, tokens.translate, tokens.transcribe})
      rule_out(scores, token);
  } else {
    rule_out(scores, first + kLatestStart + 1, end);
  }
  if (is_closing) {
    rule_out(scores, 0, end_of_text);
  } else if (is_timestamp(sequence.back())) {
    rule_out(scores, first, end);
  }
  if (const auto latest = std::find_if(sequence.rbegin(), sequence.rend(), is_timestamp); latest != sequence.rend())
    rule_out(scores, first, int64_t{*latest} + (is_closing ? 0 : 1));
  if (log_sum_exp(scores.subspan(first)) > std::ranges::max(scores.first(first))) rule_out(scores, 0, first);
}

void process_row(const LogitsProcessor& rules, const Generation& generation, int64_t row, Scores scores) {
  const Sequence sequence = generation.sequence(row);
  const int64_t sample = row / generation.beams();
  if (rules.repetition_penalty != 1) penalize_repetition(scores, sequence, rules.repetition_penalty);
  if (rules.no_repeat_ngram_size > 0)
    for_each_repeating_token(sequence, rules.no_repeat_ngram_size, [&](int32_t token) { rule_out(scores, token); });
  if (rules.vocabulary_mask != nullptr) apply_mask(scores, *rules.vocabulary_mask);
  if (rules.prefix_mask != nullptr && generation.step() == 0)
    apply_mask(scores, rules.prefix_mask->selected(0, sample));
  if (std::ssize(sequence) < rules.min_length) rule_out(scores, rules.end_of_text);
  if (rules.temperature > 0 && rules.temperature != 1) {
    for (float& score : scores) score /= rules.temperature;
  }
  if (rules.presence_mask != nullptr) {
    const auto* count = rules.presence_mask->selected(0, sample).data<int32_t>();
    for (float& score : scores) score -= static_cast<float>(*count++) * rules.presence_penalty;
  }
  if (rules.timestamps) order_timestamps(scores, sequence, *rules.timestamps, rules.end_of_text);
}

}  // namespace

void LogitsProcessor::process(const Generation& generation, const Tensor& scores, const Threads& threads) const {
  parallel_for(threads, scores.dim(0), 4 * scores.dim(1) + 64, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const Scores own = scores.selected(0, row).mutable_span<float>();
      process_row(*this, generation, row, own);
      if (std::ranges::none_of(own, [](float score) { return std::isnan(score); })) continue;
      invalid_argument("sample {} has NaN among its scores in step {}, so no token is best. Check the inputs for NaN.",
                       row / generation.beams(), generation.step());
    }
  });
}

}  // namespace ortolan::impl::cpu
