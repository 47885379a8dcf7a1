// A layer's format follows from its weight's shape and its place in the graph, and never from the sizes of a call. So a
// sample has the same bits in any batch.

#include "passes/precision.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "compute/matrix/int8/dot.h"
#include "compute/matrix/low_bit/block_weights.h"
#include "compute/matrix/rotated/pack.h"
#include "ir/table.h"
#include "ops/layers.h"
#include "ops/operators.h"
#include "passes/query.h"

namespace ortolan::impl::passes {
namespace {

using namespace ops::layer;

/// How much depends on a value's last bits.
enum class Demand : uint8_t {
  None,
  /// It is compared, ranked or rounded. The product that gives it stays exact, which keeps ties and thresholds.
  Decision,
  /// It is an integer that a shape follows from.
  Size,
  /// It is a float that is rounded to such a size, as a duration is. All that it comes from stays exact.
  Everything,
};

/// Whether this is where sizes start to depend on the elements of a tensor.
bool makes_sizes(const ir::Node& node) {
  const auto is_unforeseen = [](const ir::Value* value) {
    return value != nullptr && (!value->fact.is_tensor() || !follow_from_inputs(value->fact.dims));
  };
  return node.bodies.empty() && std::ranges::any_of(node.outputs(), is_unforeseen) &&
         std::ranges::none_of(node.inputs(), is_unforeseen);
}

/// Any change in such a node's input changes its result by as much as its own rounding does, which is beyond `High`.
bool rounds_to_bytes(const ir::Node& node) {
  return node.is("QuantizeLinear") || node.is("DynamicQuantizeLinear") ||
         node.attribute<int64_t>("accuracy_level", 0) == 4;
}

/// On an input, given that on the node's outputs.
Demand demand_on(const ir::Value& input, const ir::Node& node, Demand after, const Compilation& compilation) {
  // It only finds work that may be skipped, and the result is the same either way.
  if (node.is(ops::VisibleKeys::kName)) return Demand::None;
  if (after == Demand::Everything) return after;
  if (compilation.options().precision == Precision::High && rounds_to_bytes(node)) return Demand::Everything;
  const bool is_float = kFloats.contains(input.fact.type);
  if (!is_float) return after == Demand::Size || makes_sizes(node) ? Demand::Size : after;
  if (after == Demand::Size && node.is("Cast")) return Demand::Everything;
  if (node.is("Range")) return Demand::Everything;
  if (after == Demand::Size || is_discontinuous(node, compilation)) return Demand::Decision;
  return compilation.has(node, SumsProducts) ? Demand::None : after;
}

Precision more_exact(Precision precision) {
  return precision == Precision::Medium ? Precision::High : Precision::Highest;
}

/// 8 or 16, whichever is allowed and faster; or 0 if neither beats a float32 algorithm of this speed.
int64_t fastest_bits(Precision precision, int64_t channels, int64_t taps, int64_t columns, double float_speed = 1) {
  // Fewer channels leave the rotation too little to mix.
  constexpr int64_t kFewestChannels = 32;
  // Shorter sums are those of a network's first layers, where 8 bits cost most of a model's error and save little time.
  constexpr int64_t kShortestNarrowSum = 96;
  constexpr double kLeastGain = 1.1;
  if (precision == Precision::Highest || channels < kFewestChannels || columns == 0) return 0;
  const bool may_be_narrow = precision == Precision::Medium && channels * taps >= kShortestNarrowSum;
  const double wide = compute::rotated_speedup(16, channels, taps, columns);
  const double narrow = may_be_narrow ? compute::rotated_speedup(8, channels, taps, columns) : 0;
  return std::max(wide, narrow) < kLeastGain * float_speed ? 0 : narrow > wide ? 8 : 16;
}

/// Whether this level's integers would cost much of a model's error here, and save little time.
bool is_sensitive(const ir::Node& convolution, const Shape& weight, Precision precision, bool is_separable) {
  // A narrow layer leaves the rest of a network little to average over. Depthwise-separable networks have the least.
  const int64_t narrowest = precision == Precision::Medium ? (is_separable ? 192 : 128) : (is_separable ? 96 : 0);
  if (element_count(weight.slice(2)) == 1 && std::min(weight[0], weight[1]) < narrowest) return true;
  // Without a dot product, 8-bit codes have less range, and so a third more error. Only wide layers average that out.
  constexpr int64_t kNarrowestWithoutDotProduct = 256;
  if (precision == Precision::Medium && !compute::has_dot_product() &&
      std::min(weight[0], weight[1]) < kNarrowestWithoutDotProduct)
    return true;
  // The convolutions of a Conformer gate each other, and outweigh the residual stream that they are added to.
  if (precision == Precision::Medium && is_separable && weight.size() == 3 && weight[2] == 1) return true;
  // The error of a gate on a pooled image would scale every pixel alike.
  const Fact& image = convolution.input(X)->fact;
  return precision == Precision::Medium && image.is_tensor() && product(image.dims.slice(1, image.rank() - 1)).is(1);
}

int64_t bits_for_convolution(const ir::Node& node, const Shape& weight, Precision precision, bool is_separable) {
  // What Winograd's algorithm gains in float32, transforms included. It would multiply the errors of integers.
  constexpr double kWinogradInOneAxis = 1.6;
  constexpr double kWinogradInTwoAxes = 2;
  if (weight.size() < 3 || node.attribute<int64_t>("group", 1) != 1) return 0;
  if (is_sensitive(node, weight, precision, is_separable)) precision = more_exact(precision);
  const auto long_axes = std::ranges::count_if(weight.slice(2), [](int64_t size) { return size > 1; });
  const auto exceeds_one = [&](const char* name) {
    return std::ranges::any_of(list_of(node, name), [](int64_t step) { return step > 1; });
  };
  const bool has_square_frames =
      weight.size() == 5 && weight[3] == weight[4] && weight[4] > 1 && !exceeds_one("dilations");
  // With a stride it gains too little to count.
  const bool is_direct = exceeds_one("strides") || long_axes == 0 || (weight.size() > 4 && !has_square_frames);
  const double float_speed = is_direct ? 1 : long_axes == 1 ? kWinogradInOneAxis : kWinogradInTwoAxes;
  return fastest_bits(precision, weight[1], element_count(weight.slice(2)), weight[0], float_speed);
}

/// Whether a value goes on to a layer, as an embedding does and a table of masks or of results does not.
bool feeds_a_layer(const ir::Value* value, Compilation& compilation, int steps_left = 8) {
  return steps_left > 0 && std::ranges::any_of(value->users(), [&](const ir::Node* user) {
           if (user->is("Softmax") || user->is("LogSoftmax")) return false;
           if (compilation.has(*user, Normalizes) || compilation.has(*user, SumsProducts))
             return user->input(X) == value;
           const bool passes_on =
               is_elementwise(*user, compilation) || compilation.has(*user, Selects) || user->is(ops::kPackRows);
           return passes_on && user->output() != nullptr && feeds_a_layer(user->output(), compilation, steps_left - 1);
         });
}

/// A table is rounded only to save memory.
int64_t bits_for_table(const ir::Node& gather, Precision precision, Compilation& compilation) {
  constexpr int64_t kLeastWidth = 64;
  constexpr int64_t kLeastSize = int64_t{1} << 20;
  const ir::Value* table = gather.input(0);
  if (!table->constant() || !is_float32(table) || table->fact.rank() != 2 || sole_user(table) != &gather) return 0;
  if (gather.attribute<int64_t>("axis", 0) != 0 || table->constant()->shape()[1] < kLeastWidth) return 0;
  if (table->constant()->size() < kLeastSize || !feeds_a_layer(gather.output(), compilation)) return 0;
  return precision == Precision::Medium ? 8 : 16;
}

/// What a layer's sensitivity depends on in the rest of its graph.
struct Network {
  Network(const ir::Graph& graph, const std::vector<ir::Node*>& nodes, Compilation& compilation)
      : longest_way_(graph, 0) {
    for (const ir::Node* node : nodes) {
      is_separable = is_separable || (node->is(ops::kChannelsLastConv) && node->attribute<int64_t>("group", 1) > 1);
      if (first_attention == nullptr && node->is(ops::Attention::kName)) first_attention = node;
    }
    // Each output takes a pass over the graph, and a model's main ones come first.
    constexpr size_t kMostOutputs = 8;
    for (size_t i = 0; i < std::min(graph.outputs().size(), kMostOutputs); ++i)
      note_ways_to(graph.outputs()[i], graph, nodes, compilation);
  }

  /// Each layer that an error has to pass may amplify it. Residual connections keep these few, however deep the
  /// network.
  bool has_long_way_out(const ir::Node& node) const {
    constexpr int kLongestWay = 6;
    return longest_way_[&node] > kLongestWay;
  }

  /// The first attention adds nearly the same vector to each position of a stream that is still small, so errors in
  /// its values do not average out, and all later layers amplify them.
  bool carries_first_values(const ir::Node& linear) const {
    return first_attention != nullptr && (linear.output() == first_attention->input(ops::Attention::V) ||
                                          linear.input(X) == first_attention->output());
  }

  bool is_separable = false;
  const ir::Node* first_attention = nullptr;

 private:
  void note_ways_to(const ir::Value* goal, const ir::Graph& graph, const std::vector<ir::Node*>& nodes,
                    Compilation& compilation) {
    constexpr int kNoWay = 1 << 30;
    ir::Table<ir::Value, int> layers_ahead(graph, kNoWay);
    layers_ahead[goal] = 0;
    for (auto each = nodes.rbegin(); each != nodes.rend(); ++each) {
      const ir::Node& node = **each;
      int ahead = kNoWay;
      for (const ir::Value* output : node.outputs())
        ahead = output != nullptr ? std::min(ahead, layers_ahead[output]) : ahead;
      if (ahead == kNoWay) continue;
      longest_way_[&node] = std::max(longest_way_[&node], ahead);
      const auto reach = [&](const ir::Value* value, int layers) {
        if (value != nullptr) layers_ahead[value] = std::min(layers_ahead[value], layers);
      };
      const bool mixes_channels = compilation.has(node, SumsProducts) && node.attribute<int64_t>("group", 1) == 1;
      for (size_t i = 0; i < node.inputs().size(); ++i)
        reach(node.input(i), ahead + (i == X && mixes_channels ? 1 : 0));
      for (const ir::Value* capture : node.captures()) reach(capture, ahead);
    }
  }

  /// The layers on the shortest way from a node to an output, for the output where those are the most.
  ir::Table<ir::Node, int> longest_way_;
};

int64_t bits_for(const ir::Node& node, const Network& network, Precision precision, Compilation& compilation) {
  if (node.is("Gather")) return bits_for_table(node, precision, compilation);
  // The kernel goes by each sample's own lengths. Scores need 16 bits at any level.
  if (node.is(ops::Attention::kName)) return 16;
  const ir::Value* weight = node.input(Weight);
  if (weight == nullptr || !weight->constant() || weight->constant()->size() == 0 || !is_float32(node.input(X)))
    return 0;
  const Shape& shape = weight->constant()->shape();
  if (network.has_long_way_out(node)) precision = more_exact(precision);
  if (node.is(ops::kChannelsLastConv)) return bits_for_convolution(node, shape, precision, network.is_separable);
  if (node.is("LSTM") || node.is("GRU") || node.is("RNN")) {
    // Errors go round and round in the recurrence, so 8 bits are too few.
    const auto hidden = node.attribute<int64_t>("hidden_size", 0);
    return precision != Precision::Highest && shape.size() == 3 && hidden <= shape[1]
               ? fastest_bits(Precision::High, hidden, 1, shape[1])
               : 0;
  }
  if (!node.is(ops::Linear::kName)) return 0;
  const auto linear = ops::read<ops::Linear>(node);
  if (linear.format != ops::Linear::kFloat || shape.size() != 2) return 0;
  return fastest_bits(network.carries_first_values(node) ? more_exact(precision) : precision,
                      shape[linear.transposed ? 1 : 0], 1, shape[linear.transposed ? 0 : 1]);
}

/// Whether some channel's codes are so near their zero points that its activations may be on a far larger scale.
/// Rounding would then lose the other channels of its block. A sample of the columns tells.
bool has_faint_channel(const ir::Node& linear) {
  constexpr int64_t kSampledColumns = 64;
  constexpr double kFaintSquares = 1.0 / 256;
  const auto depth = linear.attribute<int64_t>("K", 0);
  const auto bits = linear.attribute<int64_t>("bits", 4);
  const auto block_size = linear.attribute<int64_t>("block_size", 0);
  const compute::BlockWeights layout{.depth = depth, .bits = static_cast<int>(bits), .block_size = block_size};
  const int64_t blocks = layout.blocks();
  const Tensor codes = linear.input(Weight)->constant()->read();
  const Tensor zeros = linear.input(WeightZero) != nullptr ? linear.input(WeightZero)->constant()->read() : Tensor();
  const int64_t column_bytes = layout.stored_codes().column_bytes;
  const bool packs_zeros = zeros.type() == ElementType::UInt8;
  const int64_t zeros_per_column = packs_zeros ? layout.stored_zero_codes().column_bytes : blocks;
  const auto code_at = [&](const Tensor& packed, int64_t first_byte, int64_t index) -> double {
    return (packed.data<uint8_t>()[first_byte + index * bits / 8] >> (index * bits % 8)) & ((1 << bits) - 1);
  };
  const auto zero_at = [&](int64_t column, int64_t block) -> double {
    if (linear.input(WeightZero) == nullptr) return 1 << (bits - 1);
    return packs_zeros ? code_at(zeros, column * zeros_per_column, block) : zeros.number_at(column * blocks + block);
  };
  const int64_t columns = codes.size() / column_bytes;
  // Wrong sizes are for the shape rule to report.
  if (columns == 0 || (linear.input(WeightZero) != nullptr && zeros.size() != columns * zeros_per_column)) return true;
  std::vector<double> squares(depth);
  for (int64_t column = 0; column < columns; column += ceil_div(columns, kSampledColumns)) {
    for (int64_t block = 0; block < blocks; ++block) {
      const double zero = zero_at(column, block);
      for (int64_t k = block * block_size; k < std::min((block + 1) * block_size, depth); ++k) {
        const double weight = code_at(codes, column * column_bytes, k) - zero;
        squares[k] += weight * weight;
      }
    }
  }
  const double mean = std::reduce(squares.begin(), squares.end()) / static_cast<double>(depth);
  return std::ranges::min(squares) < kFaintSquares * mean;
}

/// Low-bit weights keep their format, and only the rows are rounded.
bool may_round_rows(const ir::Node& node, Precision precision) {
  if (precision != Precision::Medium || !node.is(ops::Linear::kName)) return false;
  const auto block = node.attribute<int64_t>("block_size", 0);
  return ops::read<ops::Linear>(node).format == ops::Linear::kBlocks && block >= 16 &&
         std::has_single_bit(static_cast<uint64_t>(block)) && node.attribute<int64_t>("accuracy_level", 0) != 4 &&
         is_fixed(node.input(Weight)) && is_fixed(node.input(WeightZero)) && !has_faint_channel(node);
}

/// Whether the weight's other readers are content with its rounded form, which will be the only one.
bool may_round_weight(const ir::Node& node, const ir::Table<ir::Node, int64_t>& bits) {
  if (node.is("Gather") || !node.input(Weight)->constant()) return true;
  const bool has_rows = node.is(ops::Linear::kName) && ops::read<ops::Linear>(node).transposed;
  return !node.input(Weight)->is_graph_output() &&
         std::ranges::all_of(node.input(Weight)->users(), [&](const ir::Node* user) {
           return bits[user] != 0 || (has_rows && user->is("Gather") && user->attribute<int64_t>("axis", 0) == 0);
         });
}

void set_attribute(ir::Node& node, ir::Attribute attribute, Compilation& compilation) {
  node.op = ops::with(node.is("Gather") ? ops::named(ops::kPanelGather) : node.op, std::move(attribute));
  compilation.forget(node);
}

/// Returns the demand on each of the graph's values, given that on its outputs.
ir::Table<ir::Value, Demand> lower(ir::Graph& graph, Demand on_outputs, Precision precision, Compilation& compilation) {
  ir::Table<ir::Value, Demand> demands(graph, Demand::None);
  for (const ir::Value* output : graph.outputs()) demands[output] = on_outputs;
  ir::Table<ir::Node, int64_t> bits(graph, 0);
  const std::vector<ir::Node*> nodes = graph.nodes();
  const Network network(graph, nodes, compilation);
  for (auto each = nodes.rbegin(); each != nodes.rend(); ++each) {
    ir::Node& node = **each;
    Demand after = Demand::None;
    for (const ir::Value* output : node.outputs()) after = output != nullptr ? std::max(after, demands[output]) : after;
    Demand inside = Demand::None;
    for (const ir::Body& body : node.bodies) {
      // Errors go round and round in a loop, as in an LSTM.
      const bool recurs = node.is("Loop") || node.is("Scan");
      const auto in_body = lower(*body.graph, after, recurs ? Precision::High : precision, compilation);
      for (const ir::Value* input : body.graph->inputs())
        inside = kFloats.contains(input->fact.type) ? std::max(inside, in_body[input]) : inside;
      for (size_t i = 0; i < node.captures().size(); ++i)
        demands[node.captures()[i]] = std::max(demands[node.captures()[i]], in_body[body.graph->captures()[i]]);
    }
    for (const ir::Value* capture : node.captures()) demands[capture] = std::max(demands[capture], inside);
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const ir::Value* input = node.input(i);
      if (input == nullptr || compilation.operation(node).traits().shape_only.contains(i)) continue;
      demands[input] = std::max({demands[input], inside, demand_on(*input, node, after, compilation)});
    }
    if (after != Demand::None) continue;
    bits[&node] = bits_for(node, network, precision, compilation);
    if (may_round_rows(node, precision)) set_attribute(node, {"accuracy_level", int64_t{4}}, compilation);
  }
  for (ir::Node* node : nodes) {
    if (bits[node] != 0 && may_round_weight(*node, bits))
      set_attribute(*node, {ops::kIntegerBits, bits[node]}, compilation);
  }
  return demands;
}

}  // namespace

void lower_precision(ir::Graph& graph, Compilation& compilation) {
  const Precision precision = compilation.options().precision;
  if (precision != Precision::Highest) lower(graph, Demand::None, precision, compilation);
}

}  // namespace ortolan::impl::passes
