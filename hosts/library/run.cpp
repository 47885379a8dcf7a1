#include "api/config_entries.h"
#include "background.h"
#include "call.h"
#include "table.h"
#include "value.h"

namespace ortolan::library {
namespace {

using Names = const char* const*;

/// Fills the null places of `outputs` with new values: all of them, or none.
void hand_over(std::span<Value> results, std::span<OrtValue*> outputs) {
  std::vector<std::unique_ptr<OrtValue>> fresh(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) fresh[i] = std::make_unique<OrtValue>();
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (fresh[i]) outputs[i] = fresh[i].release();
    // A tensor that the caller gave is already written, and other threads may be reading its shape.
    if (outputs[i]->held.kind() != Value::Kind::Tensor) outputs[i]->held = std::move(results[i]);
  }
}

void run(OrtSession& session, const OrtRunOptions* options, Names input_names, const OrtValue* const* input_values,
         size_t input_count, Names output_names, size_t output_count, OrtValue** output_values) {
  const std::span fed = array_of(input_names, input_count, "the array of input names");
  const std::span inputs = array_of(input_values, input_count, "the array of inputs");
  const std::span wanted = array_of(output_names, output_count, "the array of output names");
  const std::span outputs = array_of(output_values, output_count, "the array for the outputs");

  Call call(session, output_count);
  for (size_t i = 0; i < input_count; ++i) {
    const char* name = required(fed[i], "an input's name");
    if (inputs[i] == nullptr) invalid_argument("the value of input '", name, "' is null. Give one, or leave it out.");
    call.feed(name, inputs[i]->held);
  }
  for (size_t i = 0; i < output_count; ++i) {
    call.request(required(wanted[i], "an output's name"), outputs[i] != nullptr ? &outputs[i]->held : nullptr);
  }
  std::vector<Value> results = call.run(options);
  hand_over(results, outputs);
}

/// As in ONNX Runtime, the caller keeps every argument alive until the callback, which owns the status.
void run_async(OrtSession& session, const OrtRunOptions* options, Names input_names, const OrtValue* const* inputs,
               size_t input_count, Names output_names, size_t output_count, OrtValue** outputs,
               RunAsyncCallbackFn callback, void* user_data) {
  required(callback, "the callback");
  run_in_background([=, &session] {
    OrtStatus* status = nullptr;
    try {
      run(session, options, input_names, inputs, input_count, output_names, output_count, outputs);
    } catch (...) {
      status = current_status("RunAsync");
    }
    callback(user_data, outputs, status == nullptr ? output_count : 0, status);
  });
}

void define_run_options(Table& table) {
  using Options = OrtRunOptions;
  table.define<&OrtApi::CreateRunOptions>(create<Options>);
  table.define<&OrtApi::ReleaseRunOptions>(destroy<Options>);
  table.define<&OrtApi::RunOptionsSetTerminate>([](Options& options) { options.terminate = true; });
  table.define<&OrtApi::RunOptionsUnsetTerminate>([](Options& options) { options.terminate = false; });
  table.define<&LaterApi::RunOptionsEnableProfiling>(
      [](Options& options, std::string_view prefix) { options.profile_prefix = prefix; });
  table.define<&LaterApi::RunOptionsDisableProfiling>([](Options& options) { options.profile_prefix.reset(); });

  table.define<&OrtApi::RunOptionsSetRunTag>([](Options& options, const char* tag) { options.tag = tag ? tag : ""; });
  table.define<&OrtApi::RunOptionsGetRunTag>([](const Options& options) { return options.tag.c_str(); });
  table.define<&OrtApi::RunOptionsSetRunLogSeverityLevel>([](Options& options, int n) { options.log_severity = n; });
  table.define<&OrtApi::RunOptionsGetRunLogSeverityLevel>([](const Options& options) { return options.log_severity; });
  table.define<&OrtApi::RunOptionsSetRunLogVerbosityLevel>([](Options& options, int n) { options.log_verbosity = n; });
  table.define<&OrtApi::RunOptionsGetRunLogVerbosityLevel>(
      [](const Options& options) { return options.log_verbosity; });
  table.define<&OrtApi::AddRunConfigEntry>([](Options& options, std::string_view key, std::string_view value) {
    api::check_run_entry(key, value);
    options.entries.set(key, value);
  });
  table.define<&OrtApi::GetRunConfigEntry>(
      [](const Options& options, std::string_view key) { return options.entries.find(key); });
}

}  // namespace

void define_runs(Table& table) {
  define_run_options(table);
  table.define<&OrtApi::Run>(run);
  table.define<&OrtApi::RunAsync>(run_async);
}

}  // namespace ortolan::library
