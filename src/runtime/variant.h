#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/frame.h"

namespace ortolan::impl::runtime {

/// What every plan of a session is compiled from.
struct Source {
  ir::Model model;
  SessionOptions options;
  Providers providers;
  const Threads* threads;
  /// Changes only while a plan is made.
  SeededOperations* seeded;
  /// Null unless the options name a folder.
  std::shared_ptr<WeightCache> cache;
};

/// The calls that a plan is made for.
struct Purpose {
  /// For each of the model's outputs.
  std::vector<bool> computes_output;
  /// For each input: whether calls give it. An input with a default value is otherwise a constant.
  std::vector<bool> takes_input;
  /// For each input: whether its declared shape is ignored.
  std::vector<bool> takes_any_shape;
  bool may_assume = true;
  /// The input sizes of a call that all guards must admit.
  std::optional<std::vector<int64_t>> witness;
};

/// A model compiled for one purpose: a plan, its guards, and frames for the calls that run it.
class Variant {
 public:
  Variant(const Source& source, Purpose purpose);
  ~Variant();

  /// The text of the plan that the constructor would make.
  static std::string explain(const Source& source, const Purpose& purpose);

  /// What inference found for each output that is computed.
  const std::vector<Fact>& output_facts() const { return output_facts_; }

  bool may_assume() const { return purpose_.may_assume; }
  const Plan& plan() const { return plan_; }
  const SymbolTable& symbols() const { return symbols_; }

  /// Whether the plan gives the right answer for this call, and no output that the call does not want.
  bool suits(std::span<const Value* const> feeds, std::span<const int> wanted, std::span<const int64_t> symbols) const;

  /// Adds to `bytes` the memory that the call needs, also if it fails.
  void run(std::span<const Value* const> feeds, std::span<const int> wanted, std::span<Value> results,
           std::span<const int64_t> symbols, const RunOptions& options, size_t& bytes) const;

  /// Drops the frames, with their buffers: the idle ones now, the others when their calls end.
  void drop_frames() const;

 private:
  struct Workspace;
  static constexpr int kIdleWorkspaces = 64;

  std::unique_ptr<Workspace> borrow_workspace() const;
  void return_workspace(std::unique_ptr<Workspace> workspace) const;

  const Source* source_;
  Purpose purpose_;
  SymbolTable symbols_;
  Plan plan_;
  std::vector<Fact> output_facts_;
  /// For each of the model's outputs, its position among the plan's.
  std::vector<int> output_positions_;
  /// For each input, the value that stands in when a call gives none.
  std::vector<Value> defaults_;
  mutable std::array<std::atomic<Workspace*>, kIdleWorkspaces> idle_{};
  mutable std::atomic<int> drops_{0};
};

}  // namespace ortolan::impl::runtime
