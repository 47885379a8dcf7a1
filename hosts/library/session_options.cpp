#include "session_options.h"

#include "api/config_entries.h"
#include "table.h"

namespace ortolan::library {
namespace {

using Options = OrtSessionOptions;

void add_entry(Options& options, std::string_view key, std::string_view value) {
  api::check_session_entry(key, value);
  options.entries.set(key, value);
}

void get_entry(const Options& options, std::string_view key, char* buffer, size_t& size) {
  const char* found = options.entries.find(key);
  if (found == nullptr) invalid_argument("there is no config entry '", key, "'. Add it before reading it.");
  copy_out(found, buffer, size);
}

void set_optimization_level(Options& options, GraphOptimizationLevel level) {
  const int number = level;
  if (number != ORT_ENABLE_ALL && (number < ORT_DISABLE_ALL || number > ORT_ENABLE_LAYOUT)) {
    invalid_argument("the optimization level is ", number, ". Give 0, 1, 2, 3 or 99.");
  }
  options.engine.optimize = level != ORT_DISABLE_ALL;
}

void define_logging(Table& table) {
  table.define<&OrtApi::SetSessionLogId>([](Options& options, std::string_view id) { options.logger.id = id; });
  table.define<&OrtApi::SetSessionLogSeverityLevel>([](Options& options, int severity) {
    options.logger.least_severity = severity == -1 ? severity : checked_severity(severity);
  });
  table.define<&OrtApi::SetUserLoggingFunction>([](Options& options, OrtLoggingFunction function, void* parameter) {
    options.logger.function = function;
    options.logger.parameter = parameter;
  });
  table.define<&OrtApi::EnableProfiling>(
      [](Options& options, std::string_view prefix) { options.profile_prefix = prefix; });
  table.define<&OrtApi::DisableProfiling>([](Options& options) { options.profile_prefix.reset(); });
}

void define_entries(Table& table) {
  table.define<&OrtApi::AddSessionConfigEntry>(add_entry);
  table.define<&OrtApi::GetSessionConfigEntry>(get_entry);
  table.define<&OrtApi::HasSessionConfigEntry>(
      [](const Options& options, std::string_view key) { return options.entries.find(key) != nullptr; });
  table.define<&OrtApi::GetSessionOptionsConfigEntries>(
      [](const Options& options) { return new OrtKeyValuePairs(options.entries); });
}

/// These tune parts that Ortolan does not have.
void define_tuning(Table& table) {
  table.define<&OrtApi::EnableMemPattern>([](Options& options) { options.has_memory_pattern = true; });
  table.define<&OrtApi::DisableMemPattern>([](Options& options) { options.has_memory_pattern = false; });
  table.define<&LaterApi::GetMemPatternEnabled>([](const Options& options) { return options.has_memory_pattern; });
  table.define<&OrtApi::SetSessionExecutionMode>(
      [](Options& options, ExecutionMode mode) { options.execution_mode = mode; });
  table.define<&LaterApi::GetSessionExecutionMode>([](const Options& options) { return options.execution_mode; });
  table.accept<&OrtApi::AddFreeDimensionOverride, &OrtApi::DisableCpuMemArena, &OrtApi::EnableCpuMemArena,
               &OrtApi::SessionOptionsSetEpSelectionPolicy, &OrtApi::SetDeterministicCompute,
               &OrtApi::SetInterOpNumThreads, &OrtApi::SetSessionLogVerbosityLevel>();
}

}  // namespace

void define_session_options(Table& table) {
  table.define<&OrtApi::CreateSessionOptions>(create<Options>);
  table.define<&OrtApi::CloneSessionOptions>([](const Options& options) { return new Options(options); });
  table.define<&OrtApi::ReleaseSessionOptions>(destroy<Options>);
  define_logging(table);
  define_entries(table);
  define_tuning(table);

  table.define<&OrtApi::SetIntraOpNumThreads>([](Options& options, int n) { options.engine.threads = n; });
  table.define<&OrtApi::DisablePerSessionThreads>([](Options& options) { options.uses_threads_of_env = true; });
  table.define<&OrtApi::SetSessionGraphOptimizationLevel>(set_optimization_level);
  table.define<&OrtApi::SetOptimizedModelFilePath>(
      [](Options& options, std::string_view path) { options.saved_model_path = path; });
  table.define<&OrtApi::SessionOptionsSetLoadCancellationFlag>(
      [](Options& options, bool cancel) { *options.load_cancelled = cancel; });
  table.define<&OrtApi::AddFreeDimensionOverrideByName>(
      [](Options& options, std::string_view name, int64_t size) { options.dimensions[std::string(name)] = size; });
}

}  // namespace ortolan::library
