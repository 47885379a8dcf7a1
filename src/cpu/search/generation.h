#pragma once

#include <span>
#include <vector>

#include "cpu/search/language_model.h"

namespace ortolan::impl::cpu {

/// The sequences that one call of a search is writing, and the model's caches for them. A sample has a row for each of
/// its beams. A step is `next_logits`, perhaps `reorder`, and `append`.
class Generation {
 public:
  struct Request {
    /// int32 [batch, length]: how the sequences start. It is shorter than `max_length`.
    Tensor prompt;
    /// For the encoder, if there is one.
    Tensor source;
    /// Null, or int32: the tokens of the source, or else of the prompt, that count.
    const Tensor* mask;
    int64_t beams;
    int64_t max_length;
    int32_t padding;
  };

  Generation(const LanguageModel& model, const Execution& op, const Request& request);

  /// A new float32 tensor, [batch * beams, vocabulary].
  Tensor next_logits();
  /// Lets each row go on from its parent's tokens and caches.
  void reorder(std::span<const int64_t> parents);
  void append(std::span<const int32_t> tokens);

  int64_t beams() const { return beams_; }
  /// How many tokens have been appended.
  int64_t step() const { return length_ - prompt_length_; }
  bool is_full() const { return length_ == tokens_.dim(1); }
  std::span<const int32_t> sequence(int64_t row) const {
    return tokens_.selected(0, row).span<int32_t>().first(length_);
  }
  /// int32 [batch * beams, max_length], padded.
  const Tensor& sequences() const { return tokens_; }

 private:
  using Body = LanguageModel::Body;
  using Role = LanguageModel::Role;

  int64_t rows() const { return tokens_.dim(0); }

  void number_tokens(const Tensor* mask, int32_t padding);
  void mask_source(const Tensor* mask, int32_t padding);
  Tensor first_logits();
  Tensor decode(const Body& decoder);
  std::vector<Value> run(const Body& body) const;
  Tensor feed_for(Role role) const;
  std::vector<Tensor> received(std::span<const Value> outputs, Role role) const;
  Tensor last_logits(const Value& output) const;
  void start_caches();
  Tensor as_decoder_takes(const Tensor& cache) const;
  void spread_over_beams(Tensor& logits);

  const LanguageModel* model_;
  const Execution* op_;
  int64_t beams_;
  int64_t prompt_length_;
  int64_t length_;
  /// How many tokens of each row the caches cover.
  int64_t cached_ = 0;
  // Until the first step is done, these have one row for each sample, since its beams are all alike.
  Tensor tokens_;
  Tensor positions_;
  Tensor mask_;
  Tensor source_;
  std::vector<Tensor> contexts_;
  std::vector<Tensor> caches_;
};

}  // namespace ortolan::impl::cpu
