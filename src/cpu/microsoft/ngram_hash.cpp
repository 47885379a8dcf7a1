// The rows that an Engram layer looks up: for each token, hashes of the n-grams that end in it. NGramHashMapping takes
// sequences of one length, and VarlenNGramHashMapping takes any, joined end to end.

#include <algorithm>
#include <utility>

#include "base/check_cancelled.h"
#include "provider/attribute_checks.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

enum class Batch : uint8_t { Rectangular, Joined };

/// The positions of a node's inputs. One that the operator lacks lies past the end.
struct Inputs {
  size_t ids = 0;
  size_t multipliers = 1;
  size_t vocabulary_sizes = 2;
  size_t starts = SIZE_MAX;
  size_t past_ids = 3;
  size_t head_offsets = 4;
  size_t end_token = 5;
  size_t segments = 6;
  size_t past_segments = SIZE_MAX;
  size_t capture_counts = SIZE_MAX;
};
constexpr Inputs kJoinedInputs{0, 1, 2, 3, 4, 5, 6, 7, 8, 9};

enum Output : uint8_t { Hashes, PresentIds, PresentSegments, CapturedIds };

/// A number for each token of one sequence, and for the `history` tokens before it, which have negative positions.
template <class T>
struct Track {
  const T* own;
  /// Null if all that came before is `missing`.
  const T* past;
  int64_t history;
  T missing;

  T operator[](int64_t position) const {
    if (position >= 0) return own[position];
    return past != nullptr ? past[history + position] : missing;
  }

  /// What a call that goes on from position `end` needs as its past.
  void store_history(int64_t end, T* to) const {
    for (int64_t i = 0; i < history; ++i) to[i] = (*this)[end - history + i];
  }
};

template <class T>
const T* elements(const Execution& op, size_t input, int64_t first = 0) {
  return op.has_input(input) ? op.input(input).data<T>() + first : nullptr;
}

class NGramHashMapping final : public Kernel {
 public:
  NGramHashMapping(NodeInfo& node, Batch batch)
      : at_(batch == Batch::Joined ? kJoinedInputs : Inputs()),
        history_(read_at_least(node, "max_ngram_size", 2) - 1),
        heads_(read_at_least(node, "n_head_per_ngram", 1)),
        pad_id_(node.integer("pad_id")),
        resets_at_end_token_(node.flag("reset_on_eos") && node.has_input(at_.end_token)),
        capacity_(batch == Batch::Joined ? read_at_least(node, "state_update_capacity", 0, 0) : 0) {
    if ((node.has_input(at_.past_segments) || node.has_output(PresentSegments)) && !node.has_input(at_.segments)) {
      invalid_graph("it has past or present segment ids, but no segment_ids. Give that input.");
    }
    if (capacity_ > 0 && !node.has_input(at_.capture_counts)) {
      invalid_graph("'state_update_capacity' is {}, but it has no capture_count. Give that input.", capacity_);
    }
  }

  void infer(Inference& op) const override {
    const Fact& ids = op.input(at_.ids);
    if (ids.type == ElementType::Int32 && !std::in_range<int32_t>(pad_id_)) {
      invalid_graph("attribute 'pad_id' is {}, which int32 ids cannot hold. Cast the ids to int64.", pad_id_);
    }
    const Dim sequences = count_sequences(op);
    const Dims state{sequences, history_};
    const Dims heads{checked_multiply(history_, heads_)};
    const auto expect_if_given = [&](size_t input, const Dims& dims) {
      if (op.has_input(input)) op.expect_dims(input, dims);
    };
    expect_if_given(at_.past_ids, state);
    expect_if_given(at_.past_segments, state);
    expect_if_given(at_.segments, ids.dims);
    expect_if_given(at_.head_offsets, heads);
    expect_if_given(at_.capture_counts, {sequences});
    op.expect_dims(at_.vocabulary_sizes, heads);
    if (op.has_input(at_.end_token)) op.expect_one_element(at_.end_token);
    check_hash_functions(op);
    op.set_output(Hashes, ids.type, ids.dims + heads);
    op.set_output(PresentIds, ids.type, state);
    op.set_output(PresentSegments, ElementType::Int32, state);
    op.set_output(CapturedIds, ids.type, {sequences, capacity_, history_});
  }

  void execute(Execution& op) const override {
    const Tensor& ids = op.input(at_.ids);
    const auto* starts = elements<int32_t>(op, at_.starts);
    const auto start = [&](int64_t sequence) { return starts != nullptr ? starts[sequence] : sequence * ids.dim(1); };
    const int64_t count = starts != nullptr ? op.input(at_.starts).size() - 1 : ids.dim(0);
    const int64_t cost = 32 * (ids.size() / count + 1) * history_ * heads_;
    parallel_for(op.threads(), count, cost, [&](int64_t begin, int64_t end) {
      dispatch<kIndices>(ids.type(), [&]<class T>() {
        for (int64_t i = begin; i < end; ++i) map_sequence<T>(op, i, start(i), start(i + 1) - start(i));
      });
    });
  }

 private:
  Dim count_sequences(const Inference& op) const {
    if (!op.has_input(at_.starts)) {
      op.expect_rank(at_.ids, 2, "[batch, sequence]");
      return op.input(at_.ids).dim(0);
    }
    op.expect_rank(at_.ids, 1, "[tokens]");
    op.expect_rank(at_.starts, 1, "[batch + 1]");
    const Dim tokens = op.input(at_.ids).dim(0);
    if (const Tensor* starts = op.contents(at_.starts)) {
      const int64_t count = starts->size() - 1;
      bool fits = count > 0 && starts->integer_at(0) == 0 && !known_different(starts->integer_at(count), tokens);
      for (int64_t i = 0; fits && i < count; ++i) fits = starts->integer_at(i) < starts->integer_at(i + 1);
      if (!fits) {
        invalid_argument(
            "'{}' does not rise from 0 to {}, the number of tokens. Give each sequence at least one token.",
            op.input_name(at_.starts), tokens);
      }
    }
    return op.input(at_.starts).dim(0) - 1;
  }

  void check_hash_functions(const Inference& op) const {
    if (known_at_most(op.input(at_.multipliers).size(), history_)) {
      invalid_argument("'{}' has shape {}, but an n-gram has up to {} tokens. Give a multiplier for each.",
                       op.input_name(at_.multipliers), op.input(at_.multipliers).dims, history_ + 1);
    }
    const Tensor* sizes = op.contents(at_.vocabulary_sizes);
    for (int64_t i = 0; sizes != nullptr && i < sizes->size(); ++i) {
      if (sizes->integer_at(i) > 0) continue;
      invalid_argument("{}[{}] is {}. Give each head a positive size.", op.input_name(at_.vocabulary_sizes), i,
                       sizes->integer_at(i));
    }
  }

  /// The sequence has `length` of the call's tokens, from number `first` on.
  template <class T>
  void map_sequence(const Execution& op, int64_t sequence, int64_t first, int64_t length) const {
    const T* end_token = elements<T>(op, at_.end_token);
    const int64_t state = sequence * history_;
    const Track<T> ids{elements<T>(op, at_.ids, first), elements<T>(op, at_.past_ids, state), history_,
                       end_token != nullptr ? *end_token : static_cast<T>(pad_id_)};
    const auto* own_segments = elements<int32_t>(op, at_.segments, first);
    const Track<int32_t> segments{own_segments, elements<int32_t>(op, at_.past_segments, state), history_,
                                  own_segments != nullptr && length > 0 ? *own_segments : 0};
    if (op.has_output(Hashes)) {
      const int64_t width = history_ * heads_;
      T* const to = op.output(Hashes).mutable_data<T>() + first * width;
      for_each_cancellably(length, 32 * width, [&](int64_t i) { hash(op, ids, segments, i, to + i * width); });
    }
    if (op.has_output(PresentIds)) ids.store_history(length, op.output(PresentIds).mutable_data<T>() + state);
    if (op.has_output(PresentSegments)) {
      segments.store_history(length, op.output(PresentSegments).mutable_data<int32_t>() + state);
    }
    if (op.has_output(CapturedIds) && capacity_ > 0) {
      T* const to = op.output(CapturedIds).mutable_data<T>() + state * capacity_;
      std::fill_n(to, capacity_ * history_, static_cast<T>(pad_id_));
      const int64_t count = std::min({op.input(at_.capture_counts).integer_at(sequence), length, capacity_});
      for (int64_t i = 0; i < count; ++i) ids.store_history(i + 1, to + i * history_);
    }
  }

  /// Each longer n-gram takes in one more token. Those beyond the start of a text count as missing. Integers wrap.
  template <class T>
  void hash(const Execution& op, const Track<T>& ids, const Track<int32_t>& segments, int64_t last, T* to) const {
    using Bits = std::make_unsigned_t<T>;
    const auto* multipliers = elements<Bits>(op, at_.multipliers);
    const auto* offsets = elements<Bits>(op, at_.head_offsets);
    const T* sizes = elements<T>(op, at_.vocabulary_sizes);
    Bits mix = static_cast<Bits>(ids[last]) * multipliers[0];
    bool is_cut_off = false;
    for (int64_t back = 1; back <= history_; ++back) {
      const int64_t position = last - back;
      is_cut_off |= resets_at_end_token_ && ids[position] == ids.missing;
      is_cut_off |= segments.own != nullptr && segments[position] != segments[position + 1];
      mix ^= static_cast<Bits>(is_cut_off ? ids.missing : ids[position]) * multipliers[back];
      for (int64_t head = (back - 1) * heads_; head < back * heads_; ++head) {
        const T remainder = static_cast<T>(mix) % sizes[head];
        const auto row = static_cast<Bits>(remainder < 0 ? remainder + sizes[head] : remainder);
        to[head] = static_cast<T>(offsets != nullptr ? row + offsets[head] : row);
      }
    }
  }

  Inputs at_;
  /// The tokens before the last in the longest n-gram.
  int64_t history_;
  /// For each length of n-gram.
  int64_t heads_;
  int64_t pad_id_;
  bool resets_at_end_token_;
  /// After how many of a sequence's first tokens the history can be captured, to take back those that follow.
  int64_t capacity_;
};

}  // namespace

void add_ngram_hash_operators(Registry& registry) {
  constexpr TypeSet kInt32 = ElementType::Int32;
  constexpr Parameter kOptionalIds = optional(like(0));
  registry.add(kMicrosoftDomain, "NGramHashMapping", since(1),
               {kIndices, like(0), like(0), kOptionalIds, kOptionalIds, kOptionalIds, optional(kInt32)},
               make<NGramHashMapping, Batch::Rectangular>, 2);
  registry.add(kMicrosoftDomain, "VarlenNGramHashMapping", since(1),
               {kIndices, like(0), like(0), kInt32, kOptionalIds, kOptionalIds, kOptionalIds, optional(kInt32),
                optional(kInt32), optional(kInt32)},
               make<NGramHashMapping, Batch::Joined>, 4);
}

}  // namespace ortolan::impl::cpu
