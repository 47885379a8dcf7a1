#pragma once

#include <type_traits>
#include <vector>

#include "ir/graph.h"

namespace ortolan::impl::ir {

/// A `T` for each `Value`, or each `Node`, that a graph has at the moment. Neighbours in the graph are neighbours here.
template <class Key, class T>
class Table {
 public:
  explicit Table(const Graph& graph, const T& initial = {})
      : entries_(std::is_same_v<Key, Node> ? graph.node_count() : graph.value_count(), initial) {}

  T& operator[](const Key* key) { return entries_[key->index()]; }
  const T& operator[](const Key* key) const { return entries_[key->index()]; }

 private:
  std::vector<T> entries_;
};

}  // namespace ortolan::impl::ir
