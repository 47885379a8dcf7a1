#pragma once

#include <array>
#include <initializer_list>
#include <optional>

#include "provider/execution.h"
#include "provider/inference.h"
#include "provider/preparation.h"

namespace ortolan::impl {

/// Some of a node's inputs, by position.
class InputSet {
 public:
  constexpr InputSet() = default;
  constexpr InputSet(std::initializer_list<int> positions) {
    for (const int position : positions) insert(position);
  }
  /// The input at `first`, and all after it.
  static constexpr InputSet from(size_t first) {
    InputSet set;
    set.bits_ = ~uint64_t{0} << first;
    return set;
  }
  static constexpr InputSet all() { return from(0); }

  constexpr void insert(size_t position) { bits_ |= uint64_t{1} << position; }

  constexpr bool empty() const { return bits_ == 0; }
  constexpr bool contains(size_t position) const { return (bits_ >> (position < 63 ? position : 63) & 1U) != 0; }

 private:
  uint64_t bits_ = 0;
};

/// Pairs of an output and the input that it goes on from, as the present of a cache goes on from its past.
class Continuations {
 public:
  struct Pair {
    int output;
    int input;
  };

  constexpr Continuations() = default;
  /// Among the first four outputs.
  constexpr Continuations(std::initializer_list<Pair> pairs) {
    for (const Pair& pair : pairs) inputs_[pair.output] = static_cast<uint8_t>(pair.input);
  }

  constexpr std::optional<size_t> input_of(size_t output) const {
    return output < inputs_.size() ? inputs_[output] : std::nullopt;
  }

 private:
  std::array<std::optional<uint8_t>, 4> inputs_;
};

/// What a kernel tells the runtime about itself.
struct Traits {
  /// The inputs that it reads with any strides. All others arrive contiguous.
  InputSet strided;
  /// The inputs whose contents it never reads.
  InputSet shape_only;
  /// The inputs whose memory output 0 may take over, when shape and type are the same.
  InputSet overwrites;
  /// Where the caller binds such a pair to one buffer, `execute` finds the output in the input's own memory.
  Continuations continues;
  /// The inputs whose elements it only moves to its outputs. Symbolic elements then pass through it with no rule.
  InputSet moves;
  /// Each element of its one output depends only on the same element of its inputs, which broadcast. Passes then move
  /// layouts, Expands and the skipping of rows through it.
  bool elementwise = false;
  /// It has a `view` rule.
  bool views = false;
  /// `execute` sees float32 in place of float16 and bfloat16, for inputs and outputs alike.
  bool computes_in_float32 = false;
  /// Equal inputs may give different outputs, so it is never folded or merged.
  bool random = false;
  /// It reads only as much of a table as it writes. For the profiler's count of bytes.
  bool looks_up = false;
};

/// One node's operator. It is made from the node's attributes, without shapes, and serves every shape and thread.
/// Before any rule is called, the inputs' number, kinds and types have been checked against the registry's row.
class Kernel {
 public:
  explicit Kernel(const Traits& traits = {}) : traits_(traits) {}
  virtual ~Kernel() = default;

  const Traits& traits() const { return traits_; }

  /// The shape rule: checks the inputs and describes the outputs. It runs on symbolic dimensions at load, where it may
  /// be skipped, and on concrete ones before every `execute`. An output that it leaves out, or gives an unknown
  /// dimension at run time, is for `execute` to make.
  virtual void infer(Inference& op) const = 0;

  /// Called at most once, before the first `execute`, to pack weights. A kernel also works without it.
  virtual void prepare(Preparation& /*op*/) {}

  /// Fills the outputs, which are contiguous. Not called if all of them are empty.
  virtual void execute(Execution& op) const = 0;

  /// An output of this shape as a view of input 0, if strides can express it.
  virtual std::optional<Tensor> view(const Execution& /*op*/, size_t /*output*/, const Shape& /*shape*/) const {
    return std::nullopt;
  }

  /// For the profiler, after `execute`: the multiply-adds of a kernel that they dominate.
  virtual int64_t multiply_adds(const Execution& /*op*/) const { return 0; }

 private:
  Traits traits_;
};

}  // namespace ortolan::impl
