#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "api/config_entries.h"
#include "ortolan/session.h"

namespace ortolan::api {

/// Writes an equivalent ONNX model to `path`, for ONNX Runtime's `optimized_model_filepath`. If the options optimise,
/// what the main graph computes from constants alone becomes initializers; nothing is fused. `entries` may name a file
/// for the weights. The model is one that a session has loaded with these options.
void save_model_file(const std::string& model_path, const SessionOptions& options, const ConfigEntries& entries,
                     const std::string& path);
void save_model_bytes(std::string_view model, const SessionOptions& options, const ConfigEntries& entries,
                      const std::string& path);

/// What must be fetched along with a model: the locations of its external data, as it spells them. They need not exist.
std::vector<std::string> external_files(const std::string& model_path);

}  // namespace ortolan::api
