#pragma once

#include <onnxruntime_c_api.h>

#include <string>

namespace ortolan::library {

struct Logger {
  bool shows(OrtLoggingLevel severity) const { return severity >= least_severity; }
  void log(OrtLoggingLevel severity, const std::string& message) const;

  int least_severity = ORT_LOGGING_LEVEL_WARNING;
  std::string id;
  /// Without one, messages go to stderr.
  OrtLoggingFunction function = nullptr;
  void* parameter = nullptr;
};

/// Throws for a number that is no `OrtLoggingLevel`.
int checked_severity(int severity);

}  // namespace ortolan::library

struct OrtLogger : ortolan::library::Logger {};

struct OrtEnv {
  ortolan::library::Logger logger;
  /// For sessions that have no number of their own. All sessions share one pool in any case.
  int threads = 0;
};
