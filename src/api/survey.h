#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ortolan/session.h"

namespace ortolan::api {

/// What a model holds, and what becomes of it, for `ortolan inspect`. Bodies and local functions count too.
struct Survey {
  struct Operator {
    std::string type;
    std::string domain;
    int opset;

    auto operator<=>(const Operator&) const = default;
  };
  struct Weights {
    std::int64_t tensors = 0;
    std::int64_t elements = 0;
    /// As a file stores them, without strings.
    std::int64_t bytes = 0;
  };
  struct Step {
    std::string type;
    /// How many of the model's named nodes it stands for.
    std::size_t nodes;
  };

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::string> node_types;
  Weights weights;
  /// In order, each once.
  std::vector<Operator> unsupported;
  /// Of the plan. Empty if any operator is unsupported.
  std::vector<Step> steps;
};

/// Throws as `Session::from_file` does, but not for unsupported operators.
Survey survey_file(const std::string& path, const SessionOptions& options);

}  // namespace ortolan::api
