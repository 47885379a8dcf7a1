#pragma once

#include <onnxruntime_c_api.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "environment.h"
#include "ortolan/custom_operator.h"
#include "pairs.h"

struct OrtCustomOpDomain {
  static constexpr uint64_t kMark = 0x6e616c6f74726f00;

  /// A library may keep a domain that ONNX Runtime made for it in the same process, and offer that here.
  uint64_t mark = kMark;
  std::string name;
  /// Copies share them, since a program may add operators after it has added the domain.
  std::shared_ptr<std::vector<const OrtCustomOp*>> operators;
};

namespace ortolan::library {

/// What a session offers to its custom kernels.
struct Surroundings {
  OrtLogger logger;
  OrtKeyValuePairs entries;
  int threads = 0;
};

/// One for each domain and name among the operators for the CPU. Their `OrtCustomOp`s must outlive the session.
std::vector<CustomOperator> custom_operators(const std::vector<OrtCustomOpDomain>& domains,
                                             const Surroundings& surroundings);

}  // namespace ortolan::library
