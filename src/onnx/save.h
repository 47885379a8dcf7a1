#pragma once

// Writes a model again from its own bytes, so that whatever Ortolan does not read is kept too.

#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "onnx/tensor_reader.h"

namespace ortolan::impl::onnx {

/// Changes to the main graph.
struct Edits {
  /// The initializers of these names go, and the nodes that compute them.
  std::unordered_set<std::string> removed;
  std::vector<NamedConstant> initializers;
};

struct Destination {
  std::string path;
  /// The file for large initializers, relative to the model's folder. If it is empty, they are written into the model
  /// as long as that fits protobuf's 2 GB, and otherwise to the model's name with ".data".
  std::string data_file;
  size_t least_external_bytes = 1024;
};

/// The new files do not depend on the old ones, and may replace them. Each appears whole or not at all.
void save(std::string_view model, const Origin& origin, const Edits& edits, const Destination& destination);

/// The locations of a model's external data as it spells them, sorted, and each once.
std::vector<std::string> external_files(std::string_view model);

}  // namespace ortolan::impl::onnx
