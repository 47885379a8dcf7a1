#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ortolan/session.h"

// What ONNX Runtime's config entries mean to Ortolan, for every front end that takes them. A key that is not known here
// changes neither a result nor the files that are read or written, and has no effect.
namespace ortolan::api {

/// Inside ONNX Runtime, the host sees to the entries about the model's files and its graph.
enum class Role : bool { Runtime, Plugin };

/// Throws for a session's entry that Ortolan cannot honour, or whose value is wrong.
void check_session_entry(std::string_view key, std::string_view value, Role role = Role::Runtime);

/// Keys and values.
using ConfigEntries = std::vector<std::pair<std::string, std::string>>;

/// Lets entries override the options that they stand for. `ortolan.NAME` overrides ONNX Runtime's key for the same.
void apply_session_entries(SessionOptions& options, const ConfigEntries& entries);

/// Throws for an entry of a call's options that Ortolan cannot honour.
void check_run_entry(std::string_view key, std::string_view value);

}  // namespace ortolan::api
