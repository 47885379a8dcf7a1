#include "environment.h"

#include <cstdio>

#include "table.h"

struct OrtThreadingOptions {
  int threads = 0;
};

namespace ortolan::library {
namespace {

OrtEnv* new_env(OrtLoggingFunction function, void* parameter, int severity, const char* id,
                const OrtThreadingOptions* threading) {
  return new OrtEnv{{checked_severity(severity), id == nullptr ? "" : id, function, parameter},
                    threading == nullptr ? 0 : threading->threads};
}

void define_creation(Table& table) {
  table.define<&OrtApi::CreateEnv>(
      [](OrtLoggingLevel severity, const char* id) { return new_env(nullptr, nullptr, severity, id, nullptr); });
  table.define<&OrtApi::CreateEnvWithCustomLogger>(
      [](OrtLoggingFunction function, void* parameter, OrtLoggingLevel severity, const char* id) {
        return new_env(function, parameter, severity, id, nullptr);
      });
  table.define<&OrtApi::CreateEnvWithGlobalThreadPools>(
      [](OrtLoggingLevel severity, const char* id, const OrtThreadingOptions* threading) {
        return new_env(nullptr, nullptr, severity, id, threading);
      });
  table.define<&OrtApi::CreateEnvWithCustomLoggerAndGlobalThreadPools>(
      [](OrtLoggingFunction function, void* parameter, OrtLoggingLevel severity, const char* id,
         const OrtThreadingOptions* threading) { return new_env(function, parameter, severity, id, threading); });
  table.define<&OrtApi::CreateEnvWithOptions>([](const OrtEnvCreationOptions& options) {
    return new_env(options.custom_logging_function, options.custom_logging_param, options.logging_severity_level,
                   options.log_id, options.threading_options);
  });
  table.define<&OrtApi::ReleaseEnv>(destroy<OrtEnv>);
}

}  // namespace

void Logger::log(OrtLoggingLevel severity, const std::string& message) const {
  if (!shows(severity)) return;
  if (function != nullptr) {
    function(parameter, severity, "ortolan", id.c_str(), "", message.c_str());
  } else {
    std::fprintf(stderr, "[%c:ortolan:%s] %s\n", "VIWEF"[severity], id.c_str(), message.c_str());
  }
}

int checked_severity(int severity) {
  if (severity < ORT_LOGGING_LEVEL_VERBOSE || severity > ORT_LOGGING_LEVEL_FATAL) {
    invalid_argument("the log severity is ", severity, ". Give one from 0 (verbose) to 4 (fatal).");
  }
  return severity;
}

void define_environments(Table& table) {
  define_creation(table);
  table.define<&OrtApi::UpdateEnvWithCustomLogLevel>(
      [](OrtEnv& env, OrtLoggingLevel severity) { env.logger.least_severity = checked_severity(severity); });
  table.accept<&OrtApi::EnableTelemetryEvents, &OrtApi::DisableTelemetryEvents, &OrtApi::SetLanguageProjection>();

  table.define<&OrtApi::Logger_LogMessage>(
      [](const OrtLogger& logger, OrtLoggingLevel severity, std::string_view message, const char*, int, const char*) {
        checked_severity(severity);
        logger.log(severity, std::string(message));
      });
  table.define<&OrtApi::Logger_GetLoggingSeverityLevel>(
      [](const OrtLogger& logger) { return static_cast<OrtLoggingLevel>(logger.least_severity); });

  table.define<&OrtApi::CreateThreadingOptions>(create<OrtThreadingOptions>);
  table.define<&OrtApi::ReleaseThreadingOptions>(destroy<OrtThreadingOptions>);
  table.define<&OrtApi::SetGlobalIntraOpNumThreads>([](OrtThreadingOptions& options, int n) { options.threads = n; });
  table.accept<&OrtApi::SetGlobalInterOpNumThreads, &OrtApi::SetGlobalSpinControl, &OrtApi::SetGlobalDenormalAsZero,
               &OrtApi::SetGlobalIntraOpThreadAffinity>();
}

}  // namespace ortolan::library
