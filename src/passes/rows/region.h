#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/function_ref.h"
#include "passes/patch.h"

namespace ortolan::impl::passes {

/// The two leading axes of a transformer's activations, [batch, length, features].
struct Rows {
  Dim batch;
  Dim length;

  /// For a value of rank 3.
  static std::optional<Rows> of(const ir::Value* value);
  bool fit(const ir::Value* value) const;
};

/// The nodes of which only some rows are needed. It grows backwards: a node joins when each of its rows comes from
/// the same row of its inputs, and when every use of its outputs is known to need only those rows.
class Region {
 public:
  Region(const Rows& rows, Compilation& compilation) : rows_(rows), compilation_(&compilation) {}

  /// Declares that one read of `value` by a node needs only the chosen rows.
  void admit_read(ir::Value* value);
  /// Declares the same of `value` as an output of the graph.
  void admit_output(ir::Value* value);

  /// Each before those that read it.
  std::vector<ir::Node*> nodes() const { return {joined_.rbegin(), joined_.rend()}; }
  bool contains(const ir::Node* node) const { return members_.contains(node); }
  bool has_matrix_product() const;

  /// For each value, the one that holds only its chosen rows.
  using Reduced = std::unordered_map<const ir::Value*, ir::Value*>;
  /// Adds a member's twin that works on the chosen rows, which `reduce` takes from an input, and notes its outputs.
  void rebuild(Patch& patch, ir::Node& node, FunctionRef<ir::Value*(ir::Value*)> reduce, Reduced& reduced) const;

 private:
  /// Whether this input of a member has rows that match the member's.
  bool is_row_input(const ir::Node& node, size_t index) const;
  bool works_by_rows(const ir::Node& node) const;
  bool is_admitted(const ir::Value* value);
  void grow(ir::Node* candidate);

  Rows rows_;
  Compilation* compilation_;
  std::unordered_map<const ir::Value*, size_t> admitted_reads_;
  std::unordered_set<const ir::Value*> admitted_outputs_;
  std::unordered_set<const ir::Node*> members_;
  std::vector<ir::Node*> joined_;
};

/// Whether the node is a Gather, or a Slice with constant bounds, along axis 1 of a rank-3 value.
bool selects_rows(const ir::Node& node);

/// For such a node, the vector of the positions that it takes.
ir::Value* add_selected_positions(Patch& patch, const ir::Node& node);

}  // namespace ortolan::impl::passes
