#pragma once

#include <optional>
#include <vector>

#include "ir/table.h"
#include "passes/compilation.h"

namespace ortolan::impl::runtime {

/// Where a node's output lives.
struct Placement {
  /// New memory for every call, which the caller will own.
  static constexpr int kFresh = -1;
  enum class Views : uint8_t { Never, Contiguous, Any };

  /// One of the frame's buffers, each of which serves one value at a time and grows to fit; or `kFresh`.
  int buffer = kFresh;
  /// Which views of its input the value may be instead.
  Views views = Views::Never;
  /// The buffer is that of an input which dies here.
  bool in_place = false;
  /// For a fresh value, the position among the graph's outputs of the one whose elements it holds.
  int output = -1;
  /// Whether such a value gets another shape on its way there.
  bool is_reshaped = false;
  /// For such a value, an input that nothing else reads and that the kernel can update where it lies.
  std::optional<size_t> updates;
  /// In a body, an input that dies here. It may turn out to be a state that a loop has handed over, and then serves in
  /// place of the buffer.
  std::optional<size_t> takes_over;
};

/// Which values share memory. It is decided once, from lifetimes, and holds for every shape.
struct MemoryPlan {
  explicit MemoryPlan(const ir::Graph& graph) : placements(graph), deaths(graph) {}

  ir::Table<ir::Value, Placement> placements;
  /// For each node, the values that nothing reads after it. Constants and the graph's outputs are not among them.
  ir::Table<ir::Node, std::vector<const ir::Value*>> deaths;
  int buffer_count = 0;
};

MemoryPlan plan_memory(const ir::Graph& graph, passes::Compilation& compilation);

}  // namespace ortolan::impl::runtime
