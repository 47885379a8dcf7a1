#pragma once

// What a custom kernel is shown: its node when it is made, its inputs' types for a shape rule, and each call.

#include <memory>
#include <vector>

#include "custom_domain.h"
#include "types.h"
#include "value.h"

struct OrtKernelInfo {
  std::shared_ptr<const ortolan::ModelNode> node;
  std::shared_ptr<const ortolan::library::Surroundings> surroundings;
  int first_opset;
  // One for each of the node's.
  std::vector<ortolan::Type> inputs;
  std::vector<ortolan::Type> outputs;
  std::vector<OrtValue> constants;
};

struct OrtShapeInferContext {
  const ortolan::Node* node;
  /// A rule may write to these.
  mutable std::vector<OrtTensorTypeAndShapeInfo> inputs;
  /// ONNX Runtime passes the context as const to the entry that sets them.
  mutable std::vector<OrtTensorTypeAndShapeInfo> outputs;
};

struct OrtKernelContext {
  const OrtKernelInfo* info;
  std::vector<OrtValue> inputs;
  /// None until the kernel asks for one.
  std::vector<OrtValue> outputs;
};
