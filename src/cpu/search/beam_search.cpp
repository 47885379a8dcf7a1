#include <cmath>

#include "base/check_cancelled.h"
#include "compute/copy/copy.h"
#include "compute/reduce/softmax.h"
#include "cpu/search/beam_scorer.h"
#include "cpu/search/search.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

using Family = LanguageModel::Family;

/// BeamSearch, and WhisperBeamSearch, which has a few more attributes, inputs and outputs.
class BeamSearch final : public Search {
 public:
  BeamSearch(NodeInfo& node, Family usual_family)
      : Search(without_cross_qk(node), usual_family, FirstOption),
        stops_early_(node.integer("early_stopping", 0) == 1),
        no_speech_(read_token(node, "no_speech_token_id")),
        timestamps_{start_token,
                    read_token(node, "translate_token_id"),
                    read_token(node, "transcribe_token_id"),
                    read_token(node, "start_of_lm_token_id"),
                    read_token(node, "no_timestamps_token_id"),
                    read_token(node, "beginning_timestamp_token_id")} {
    if (model.vocabulary < 2)
      invalid_graph("its vocabulary has one token, which leaves nothing to search. Give it more.");
    if (node.has_output(NoSpeech) && (no_speech_ < 0 || no_speech_ >= model.vocabulary)) {
      invalid_graph("no_speech_token_id is {}, so that token has no probability to give. Set it to one of 0..{}.",
                    no_speech_, model.vocabulary - 1);
    }
  }

  void infer(Inference& op) const override {
    constexpr int64_t kMostBeams = 128;
    const Dim prompt_length = infer_shared(op);
    const Dim beams = op.integer(Beams);
    const Dim returned = op.integer(Returned);
    if (known_less(beams, 1) || known_less(kMostBeams, beams)) {
      invalid_argument("num_beams is {}. Give a number from 1 to {}.", beams, kMostBeams);
    }
    if (known_less(returned, 1) || known_less(beams, returned)) {
      invalid_argument("num_return_sequences is {}. Give a number from 1 to num_beams, which is {}.", returned, beams);
    }
    for (const size_t index : {LengthPenalty, Timestamps, Temperature}) {
      if (op.has_input(index)) op.expect_one_element(index);
    }
    const int32_t first = timestamps_.first_timestamp;
    if (wants_timestamps(op.contents(Timestamps)) && (first < 1 || first >= model.vocabulary)) {
      invalid_argument(
          "logits_processor asks for timestamps, but beginning_timestamp_token_id is {}. Feed 0, or set that to one of "
          "1..{}.",
          first, model.vocabulary - 1);
    }
    const Dim batch = op.input(Ids).dims[0];
    const Dim max_length = op.integer(MaxLength);
    op.set_output(Sequences, ElementType::Int32, {batch, returned, max_length});
    op.set_output(SequenceScores, ElementType::Float32, {batch, returned});
    op.set_output(StepScores, ElementType::Float32, {max_length - prompt_length, batch, beams, model.vocabulary});
    op.set_output(NoSpeech, ElementType::Float32, {batch});
  }

  void execute(Execution& op) const override {
    const int64_t beams = op.input(Beams).integer_at(0);
    LogitsProcessor processor = logits_processor(op);
    processor.temperature = static_cast<float>(option(op, Temperature, 1));
    if (wants_timestamps(op.optional_input(Timestamps))) processor.timestamps = timestamps_;
    Generation generation = start(op, beams);
    BeamScorer scorer({.batch = op.input(Ids).dim(0),
                       .beams = beams,
                       .end_of_text = end_of_text,
                       .padding = padding,
                       .length_penalty = static_cast<float>(option(op, LengthPenalty, 1)),
                       .stops_early = stops_early_});
    const Tensor* history = op.optional_output(StepScores);
    if (history != nullptr) compute::fill_zero(*history, op.threads());

    while (!generation.is_full() && !scorer.is_done()) {
      const int64_t step = generation.step();
      const Tensor scores = generation.next_logits();
      compute::softmax(scores, 1, 2, compute::SoftmaxForm::Logarithms, scores, op.threads());
      if (step == 0 && op.has_output(NoSpeech)) write_no_speech(scores, beams, op.output(NoSpeech));
      processor.process(generation, scores, op.threads());
      scorer.step(scores, generation, op.threads());
      if (history != nullptr) compute::copy(scores, history->selected(0, step).reshaped(scores.shape()), op.threads());
    }
    scorer.finish(generation);
    write_best(scorer, op);
  }

 private:
  // clang-format off
  enum Input : uint8_t { Beams = 3, Returned, LengthPenalty, FirstOption, Timestamps = 11, Temperature = 14 };
  // clang-format on
  enum Output : uint8_t { Sequences, SequenceScores, StepScores, CrossQk, NoSpeech };

  /// It comes before the bodies are read, since such a decoder has more outputs than they allow.
  static NodeInfo& without_cross_qk(NodeInfo& node) {
    if (!node.flag("decoder_output_cross_qk") && !node.has_output(CrossQk)) return node;
    fail(ErrorCode::NotImplemented,
         "it collects cross_qk, which ONNX Runtime has only for CUDA. Export the model for the CPU, without that.");
  }

  bool wants_timestamps(const Tensor* processor) const {
    return model.family == Family::Whisper && processor != nullptr && processor->integer_at(0) == 1;
  }

  void write_no_speech(const Tensor& scores, int64_t beams, const Tensor& probabilities) const {
    for (int64_t sample = 0; sample < probabilities.size(); ++sample) {
      probabilities.mutable_data<float>()[sample] =
          std::exp(scores.data<float>()[sample * beams * scores.dim(1) + no_speech_]);
    }
  }

  void write_best(const BeamScorer& scorer, const Execution& op) const {
    const int64_t returned = op.input(Returned).integer_at(0);
    const Tensor* sequences = op.optional_output(Sequences);
    if (sequences != nullptr) compute::copy(Tensor(ElementType::Int32, {}, &padding), *sequences, op.threads());
    for_each_cancellably(op.input(Ids).dim(0) * returned, op.input(MaxLength).integer_at(0) + 256, [&](int64_t i) {
      const auto& [score, tokens] = scorer.hypotheses(i / returned)[i % returned];
      if (sequences != nullptr)
        std::ranges::copy(tokens.span<int32_t>(), sequences->mutable_data<int32_t>() + i * sequences->dim(2));
      if (op.has_output(SequenceScores)) op.output(SequenceScores).mutable_data<float>()[i] = score;
    });
  }

  bool stops_early_;
  int32_t no_speech_;
  TimestampTokens timestamps_;
};

}  // namespace

void add_beam_search_operators(Registry& registry) {
  constexpr TypeSet kInt32 = ElementType::Int32;
  constexpr Parameter kIds = kInt32 | kFloat32;
  constexpr Parameter kWhole = optional(kInt32);
  constexpr Parameter kReal = optional(kFloat32);
  registry.add(kMicrosoftDomain, "BeamSearch", since(1),
               {kIds, kInt32, kWhole, kInt32, kInt32, kReal, kReal, kWhole, kWhole, kWhole, kWhole, kWhole},
               make<BeamSearch, Family::Gpt>, 3);
  registry.add(kMicrosoftDomain, "WhisperBeamSearch", since(1),
               {kFloat32, kInt32, kWhole, kInt32, kInt32, kReal, kReal, kWhole, kWhole, kWhole, kWhole, kWhole, kWhole,
                kWhole, kReal},
               make<BeamSearch, Family::Whisper>, 5);
}

}  // namespace ortolan::impl::cpu
