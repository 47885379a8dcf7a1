#pragma once

#include <span>
#include <string>

#include "base/error.h"
#include "provider/host.h"

namespace ortolan::impl {

/// What a kernel reads and writes in one call. Its working memory is a `Scratch`.
class Execution {
 public:
  Execution(std::span<const Value* const> inputs, std::span<Value* const> outputs,
            std::span<const std::string> input_names, Host& host)
      : inputs_(inputs), outputs_(outputs), input_names_(input_names), host_(&host) {}

  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index] != nullptr; }
  /// An input that the kernel has packed has a type and a shape, but no elements.
  const Tensor& input(size_t index) const { return inputs_[index]->tensor(); }
  const Tensor* optional_input(size_t index) const { return has_input(index) ? &input(index) : nullptr; }
  /// For an input that may be a sequence, a map or an empty optional.
  const Value& value(size_t index) const { return *inputs_[index]; }
  const std::string& input_name(size_t index) const { return input_names_[index]; }

  size_t output_count() const { return outputs_.size(); }
  /// Always true for output 0 of an operator that has just one.
  bool has_output(size_t index) const { return index < outputs_.size() && outputs_[index] != nullptr; }
  /// An output whose shape the rule gave.
  const Tensor& output(size_t index = 0) const { return outputs_[index]->tensor(); }
  const Tensor* optional_output(size_t index) const { return has_output(index) ? &output(index) : nullptr; }

  /// Makes an output, which the node has, whose shape depends on the data.
  const Tensor& allocate_output(size_t index, ElementType type, const Shape& shape);
  /// Hands over a finished value. Borrowed tensors in it are copied. Does nothing for an output that the node lacks.
  void set_output(size_t index, Value value);

  const Threads& threads() const { return host_->threads(); }
  std::span<const int64_t> symbols() const { return host_->symbols(); }
  /// Runs one of the node's bodies. The outputs own their contents. An input that is also among them is handed over.
  void run_body(size_t body, std::span<const Value> inputs, std::span<Value> outputs) const {
    host_->run_body(body, inputs, outputs);
  }

 private:
  std::span<const Value* const> inputs_;
  std::span<Value* const> outputs_;
  std::span<const std::string> input_names_;
  Host* host_;
};

}  // namespace ortolan::impl
