#pragma once

#include <string>
#include <vector>

#include "ortolan/custom_operator.h"

namespace ortolan::library {

/// The operators of shared libraries that were written for ONNX Runtime, for a session with so many threads.
/// The libraries stay loaded.
std::vector<CustomOperator> load_custom_operators(const std::vector<std::string>& paths, int threads);

}  // namespace ortolan::library
