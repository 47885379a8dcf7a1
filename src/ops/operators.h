#pragma once

#include <vector>

#include "ops/definition.h"

// The internal operators, but for those of layers.h.
namespace ortolan::impl::ops {

/// The form that every spelling of attention is rewritten to. `compute::Attention` describes its inputs and attributes.
/// Y is [batch, queries, heads * value size]. Keys and values may follow a past, and are then returned joined to it.
struct Attention {
  static constexpr OperatorName kName = internal("Attention");
  /// Q, K and V are each [batch, length, heads * size] or [batch, heads, length, size]. QueryLive and KeyLive are bool
  /// [batch, length]: the rows that are there, when those are packed. Where Keep is false, the mask replaces the score.
  enum Input : uint8_t { Q, K, V, Mask, QueryLive, KeyLive, Keep, PastKey, PastValue, InputCount };
  enum Output : uint8_t { Y, PresentKey, PresentValue, OutputCount };

  int64_t heads = 1;
  int64_t kv_heads = 1;
  float scale = 1;
  float softcap = 0;
  bool causal = false;
  bool zero_masked_rows = false;
  bool zero_nan_weights = false;
  /// If not 0, the factors of both products may be rounded to integers of this many bits, or more.
  int64_t integer_bits = 0;

  void each(auto visit) {
    visit("heads", heads);
    visit("kv_heads", kv_heads);
    visit("scale", scale);
    visit("softcap", softcap);
    visit("causal", causal);
    visit("zero_masked_rows", zero_masked_rows);
    visit("zero_nan_weights", zero_nan_weights);
    visit("integer_bits", integer_bits);
  }

  /// Whether a factor leaves the queries far from overflow and from denormals, wherever the kernel applies it.
  static bool takes_scale(float factor) { return factor >= 0x1p-40F && factor <= 0x1p40F; }
};

/// Normalises `X + Residual` over the last axis, and may give that sum too.
struct AddNorm {
  static constexpr OperatorName kName = internal("AddNorm");
  enum Input : uint8_t { X, Residual, Scale, Bias };
  enum Output : uint8_t { Y, Sum };

  float epsilon;
  bool rms;

  void each(auto visit) { visit("epsilon", epsilon), visit("rms", rms); }
};

/// What normalises the groups of channels of an image that has its channels last. Each is [batch, 1..., channels].
struct GroupMoments {
  static constexpr OperatorName kName = internal("GroupMoments");
  enum Output : uint8_t { Mean, InverseDeviation };

  int64_t groups;
  float epsilon;

  void each(auto visit) { visit("groups", groups), visit("epsilon", epsilon); }
};

/// A small integer tensor whose elements are expressions over the sizes of the model's inputs: all that is left of
/// Shape, Gather, Concat and their kin. It has no inputs.
struct Dimensions {
  static constexpr OperatorName kName = internal("Dimensions");

  std::vector<Dim> elements;
  std::vector<int64_t> shape;
  ElementType type;

  void each(auto visit) { visit("elements", elements), visit("shape", shape), visit("type", type); }
};

/// Runs a program (program.h) over its float32 inputs, which broadcast.
inline constexpr OperatorName kElementwise = internal("Elementwise");

/// The same, but operand 0 is the first few inputs, joined along their last axis.
inline constexpr OperatorName kJoinedElementwise = internal("JoinedElementwise");

/// An `Elementwise` that dequantizes the inputs that are bytes, and quantizes the result.
struct Int8Elementwise {
  static constexpr OperatorName kName = internal("Int8Elementwise");

  /// Each has an element for each input, and then one for the output.
  std::vector<float> scales;
  std::vector<int64_t> zero_points;
  bool is_signed = false;

  void each(auto visit) { visit("scales", scales), visit("zero_points", zero_points), visit("signed", is_signed); }
};

/// Any function of a byte: the table has a result for each of the 256 patterns of bits.
struct ByteTable {
  static constexpr OperatorName kName = internal("ByteTable");
  enum Input : uint8_t { X, Table };
};

/// Gather along axis 0 of a constant float32 matrix, which is read from the packed form that a Linear makes of it, or
/// would make.
inline constexpr OperatorName kPanelGather = internal("PanelGather");
/// Likewise for a matrix that is held in 16 bits.
inline constexpr OperatorName kNarrowGather = internal("NarrowGather");

/// (float32 [rows, n], indices [..., bag]) -> [..., n]: the sum or the mean of the rows in each bag.
struct EmbeddingBag {
  static constexpr OperatorName kName = internal("EmbeddingBag");

  bool averages;

  void each(auto visit) { visit("averages", averages); }
};

/// Bool of the shape `Sizes`, [batch, keys]: the keys that may have weight for some query of some head. Any number of
/// measured values and `bounds` give a bound on the scores, as `passes::ScoreBounds` describes.
struct VisibleKeys {
  static constexpr OperatorName kName = internal("VisibleKeys");
  enum Input : uint8_t { Mask, Sizes, FirstMeasured };

  std::vector<float> bounds;

  void each(auto visit) { visit("bounds", bounds); }
};

/// ([batch, length, n], rising positions in batch * length) -> [1, positions, n].
inline constexpr OperatorName kPackRows = internal("PackRows");
/// ([1, live rows, n], bool [batch, length]) -> [batch, length, n], with zeros in the other rows.
inline constexpr OperatorName kUnpackRows = internal("UnpackRows");

/// The standard operators, with their attributes and opsets, on images that have their channels last.
inline constexpr OperatorName kChannelsLastMaxPool = internal("ChannelsLastMaxPool");
inline constexpr OperatorName kChannelsLastAveragePool = internal("ChannelsLastAveragePool");

}  // namespace ortolan::impl::ops
