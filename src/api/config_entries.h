#pragma once

#include <string_view>

#include "ortolan/session.h"

// What ONNX Runtime's config entries mean to Ortolan, for every front end that takes them. A key that is not known here
// changes neither a result nor the files that are read or written, and has no effect.
namespace ortolan::api {

/// Inside ONNX Runtime, the host sees to the entries about the model's files and its graph.
enum class Role : bool { Runtime, Plugin };

/// Throws for a session's entry that Ortolan cannot honour, or whose value is wrong.
void check_session_entry(std::string_view key, std::string_view value, Role role = Role::Runtime);

/// Lets an entry override the option that it stands for, if there is one.
void apply_session_entry(SessionOptions& options, std::string_view key, std::string_view value);

/// Throws for an entry of a call's options that Ortolan cannot honour.
void check_run_entry(std::string_view key, std::string_view value);

}  // namespace ortolan::api
