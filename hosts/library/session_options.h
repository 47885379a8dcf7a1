#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/options.h"
#include "custom_domain.h"
#include "environment.h"
#include "ortolan/session.h"
#include "pairs.h"

struct OrtSessionOptions {
  ortolan::SessionOptions engine = ortolan::api::default_options();
  bool uses_threads_of_env = false;
  std::optional<std::string> profile_prefix;
  /// Sizes for named axes. They show in the session's types; the plan serves every size regardless.
  std::map<std::string, int64_t> dimensions;
  OrtKeyValuePairs entries;
  std::vector<OrtCustomOpDomain> custom_domains;
  /// Where a new session saves its model; empty for nowhere.
  std::string saved_model_path;
  /// As in ONNX Runtime, clones share it.
  std::shared_ptr<std::atomic<bool>> load_cancelled = std::make_shared<std::atomic<bool>>(false);
  // These are only kept.
  bool has_memory_pattern = true;
  ExecutionMode execution_mode = ORT_SEQUENTIAL;
  /// What is left unset here comes from the environment.
  ortolan::library::Logger logger = {.least_severity = -1};
};
