#pragma once

// A model that a program puts together, call by call. Each part owns those that were added to it.

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ortolan/operator.h"
#include "types.h"
#include "value.h"

struct OrtValueInfo {
  std::string name;
  OrtTypeInfo type;
};

struct OrtNode {
  std::string type;
  std::string domain;
  std::string name;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// None is a tensor.
  std::vector<ortolan::Attribute> attributes;
};

struct OrtGraph {
  std::vector<std::unique_ptr<OrtValueInfo>> inputs;
  std::vector<std::unique_ptr<OrtValueInfo>> outputs;
  std::vector<std::unique_ptr<OrtNode>> nodes;
  std::map<std::string, std::unique_ptr<OrtValue>> initializers;
};

struct OrtModel {
  std::vector<std::pair<std::string, int>> opsets;
  std::unique_ptr<OrtGraph> graph;
};

namespace ortolan::library {

/// An ONNX file for a model that has a graph. Its initializers have their types and shapes, but no elements.
std::string serialize(const OrtModel& model);

}  // namespace ortolan::library
