#pragma once

#include <map>
#include <optional>
#include <string>

#include "api/options.h"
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
  /// What is left unset here comes from the environment.
  ortolan::library::Logger logger = {.least_severity = -1};
};
