#pragma once

#include <optional>

#include "cpu/search/generation.h"

namespace ortolan::impl::cpu {

/// Whisper's special tokens. All from `first_timestamp` on are timestamps, in order of time.
struct TimestampTokens {
  int32_t start_of_transcript;
  int32_t translate;
  int32_t transcribe;
  int32_t start_of_lm;
  int32_t no_timestamps;
  int32_t first_timestamp;
};

/// What a search does to the scores of the next tokens before it chooses, in the order of the members. A token is
/// ruled out with the lowest finite score.
struct LogitsProcessor {
  int32_t end_of_text;
  float repetition_penalty = 1;
  /// 0 for none.
  int64_t no_repeat_ngram_size = 0;
  /// Null, or int32 [vocabulary]: 0 rules a token out.
  const Tensor* vocabulary_mask = nullptr;
  /// The same for the first step, as [batch, vocabulary].
  const Tensor* prefix_mask = nullptr;
  int64_t min_length = 0;
  /// Without effect unless it is positive.
  float temperature = 1;
  /// Null, or int32 [batch, vocabulary]: how many times each token pays the penalty.
  const Tensor* presence_mask = nullptr;
  float presence_penalty = 0;
  /// With these, timestamps come in pairs and never go back.
  std::optional<TimestampTokens> timestamps;

  /// `scores` is float32 [batch * beams, vocabulary]. Throws if one ends up NaN, which no search can rank.
  void process(const Generation& generation, const Tensor& scores, const Threads& threads) const;
};

}  // namespace ortolan::impl::cpu
