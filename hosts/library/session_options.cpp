#include "session_options.h"

#include <algorithm>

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
  const size_t room = std::exchange(size, std::string_view(found).size() + 1);
  if (buffer == nullptr) return;
  if (room < size) invalid_argument("'", key, "' needs ", size, " bytes, but the buffer has ", room, ". Enlarge it.");
  std::copy_n(found, size, buffer);
}

void set_optimization_level(Options& options, GraphOptimizationLevel level) {
  const int number = level;
  if (number != ORT_ENABLE_ALL && (number < ORT_DISABLE_ALL || number > ORT_ENABLE_LAYOUT)) {
    invalid_argument("the optimization level is ", number, ". Give 0, 1, 2, 3 or 99.");
  }
  options.engine.optimize = level != ORT_DISABLE_ALL;
}

void set_optimized_model_path(Options&, std::string_view path) {
  if (path.empty()) return;
  fail(ORT_NOT_IMPLEMENTED, "cannot write '", path, "': Ortolan's plans are not ONNX models. Leave the path out.");
}

void append_provider(Options&, std::string_view name, const char* const*, const char* const*, size_t) {
  if (name == "CPU" || name == "CPUExecutionProvider") return;
  invalid_argument("there is no execution provider '", name, "': Ortolan runs on the CPU alone. Leave it out.");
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

}  // namespace

void define_session_options(Table& table) {
  table.define<&OrtApi::CreateSessionOptions>(create<Options>);
  table.define<&OrtApi::CloneSessionOptions>([](const Options& options) { return new Options(options); });
  table.define<&OrtApi::ReleaseSessionOptions>(destroy<Options>);
  define_logging(table);
  define_entries(table);

  table.define<&OrtApi::SetIntraOpNumThreads>([](Options& options, int n) { options.engine.threads = n; });
  table.define<&OrtApi::DisablePerSessionThreads>([](Options& options) { options.uses_threads_of_env = true; });
  table.define<&OrtApi::SetSessionGraphOptimizationLevel>(set_optimization_level);
  table.define<&OrtApi::SetOptimizedModelFilePath>(set_optimized_model_path);
  table.define<&OrtApi::SessionOptionsAppendExecutionProvider>(append_provider);
  table.define<&OrtApi::AddFreeDimensionOverrideByName>(
      [](Options& options, std::string_view name, int64_t size) { options.dimensions[std::string(name)] = size; });

  table.accept<&OrtApi::AddFreeDimensionOverride, &OrtApi::DisableCpuMemArena, &OrtApi::DisableMemPattern,
               &OrtApi::EnableCpuMemArena, &OrtApi::EnableMemPattern, &OrtApi::SessionOptionsSetEpSelectionPolicy,
               &OrtApi::SetDeterministicCompute, &OrtApi::SetInterOpNumThreads, &OrtApi::SetSessionExecutionMode,
               &OrtApi::SetSessionLogVerbosityLevel>();
}

}  // namespace ortolan::library
