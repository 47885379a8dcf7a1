#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "provider/registry.h"

namespace ortolan::impl {

/// A kernel together with the contract around it: the checks before it, the form of its inputs, the memory for its
/// outputs, and the node's name on its errors. Folding, plans and single operators all run kernels through this.
class Operation {
 public:
  /// Checks the node's arity and attributes. Keeps nothing of the node but names.
  Operation(const OperatorSpec& spec, const ir::Node& node, const CompileOptions& options,
            FunctionRef<std::unique_ptr<Kernel>(NodeInfo&)> make);

  const Kernel& kernel() const { return *kernel_; }
  const Traits& traits() const { return kernel_->traits(); }
  const std::string& label() const { return label_; }
  void set_label(std::string label) { label_.swap(label); }

  /// Checks the kinds and types that are known against the row, as `infer` and `run` do first.
  void check_types(std::span<const Fact* const> inputs) const;

  /// Describes the outputs, as far as the inputs tell. An absent input is null. `compiler` is null at run time.
  void infer(std::span<const Fact* const> inputs, std::span<Fact> outputs, BodyInference* compiler) const;

  void prepare(Preparation& preparation);

  /// Computes the outputs that are not null. Inputs may be strided.
  void run(std::span<const Value* const> inputs, std::span<Value* const> outputs, Host& host) const;

 private:
  void check_arity(const ir::Node& node) const;
  void check_types_unlabelled(std::span<const Fact* const> inputs) const;
  void run_unlabelled(std::span<const Value* const> inputs, std::span<Value* const> outputs, Host& host) const;
  bool try_views(std::span<const Value* const> inputs, std::span<Value* const> outputs, std::span<const Fact> facts,
                 Host& host) const;
  bool needs_copy(size_t index, const Value* input) const;
  void execute_on_copies(std::span<const Value* const> inputs, std::span<Value* const> outputs,
                         std::span<const Fact> facts, Host& host) const;
  void execute(std::span<const Value* const> inputs, std::span<Value* const> outputs, Host& host) const;

  const OperatorSpec* spec_;
  std::string label_;
  std::vector<std::string> input_names_;
  std::unique_ptr<Kernel> kernel_;
};

}  // namespace ortolan::impl
