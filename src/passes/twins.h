#pragma once

#include <cstdint>
#include <vector>

#include "passes/compilation.h"

namespace ortolan::impl::passes {

/// Merges equal small constants, and nodes that compute the same from the same, as a sweep meets them.
class Twins {
 public:
  Twins(ir::Graph& graph, Compilation& compilation) : graph_(&graph), compilation_(&compilation) {}

  /// Replaces `node` if an earlier one is its twin, and otherwise remembers it.
  bool merge(ir::Node& node);

 private:
  /// Holds one item for each hash, in a single array.
  template <class T>
  class ByHash {
   public:
    /// Null for a new hash, and then to be set.
    T*& operator[](uint64_t hash);

   private:
    struct Entry {
      uint64_t hash;
      T* item;
    };

    Entry& find(uint64_t hash);

    std::vector<Entry> entries_;
    size_t count_ = 0;
  };

  ir::Value* first_equal(ir::Value* constant);

  ir::Graph* graph_;
  Compilation* compilation_;
  ByHash<ir::Value> constants_;
  ByHash<ir::Node> nodes_;
};

}  // namespace ortolan::impl::passes
