#pragma once

#include <string>

#include "graph_reader.h"

namespace ortolan::impl::plugin {

struct Verdict {
  /// Why Ortolan cannot run the node; empty if it can.
  std::string refusal;
  /// Whether it may have to be spelled in other operators, which takes the ranks of its inputs.
  bool needs_ranks = false;
};

/// Finds out whether Ortolan runs a node, with its bodies, by making its kernel and showing that the inputs' types.
Verdict try_node(Ort ort, GraphReader& reader, const OrtNode* node);

}  // namespace ortolan::impl::plugin
