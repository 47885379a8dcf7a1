#include "api/options.h"

#include <cstdlib>

#include "api/option_member.h"
#include "base/error.h"
#include "base/system.h"
#include "provider/compile_options.h"
#include "runtime/session.h"

namespace ortolan::api {
namespace {

using impl::CompileOptions;

std::vector<Option> make_table() {
  return {
      {.name = "threads",
       .member = member<&SessionOptions::threads>(),
       .help = "the most threads that a call uses; 0 for all usable cores",
       .plugin_refusal = "runs on ONNX Runtime's threads. Set intra_op_num_threads."},
      {.name = "optimize",
       .member = member<&SessionOptions::optimize, &CompileOptions::optimize>(),
       .help = "fuses and reorders; without it the graph runs node by node"},
      {.name = "precision",
       .member = member<&SessionOptions::precision, &CompileOptions::precision>({"highest", "high", "medium"}),
       .help = "trades exactness for speed and memory: an error of about 2e-4 at high, and 0.03 at medium"},
      {.name = "skip_padding",
       .member = member<&SessionOptions::skip_padding, &CompileOptions::skip_padding>(),
       .help = "leaves out the rows that an attention mask marks as padding, which come back as zeros"},
      {.name = "cache_dir",
       .member = member<&SessionOptions::cache_dir>(),
       .help = "a folder for packed weights, which processes then share"},
      {.name = "memory_limit",
       .member = member<&SessionOptions::memory_limit>(),
       .help = "the most bytes that loading, and each call, may hold; 0 for all that the process may use"},
      {.name = "external_data_dir",
       .member = member<&SessionOptions::external_data_dir>(),
       .help = "where the model's external data lies, if not in its own folder",
       .is_for_one_model = true,
       .plugin_refusal =
           "gets its weights from ONNX Runtime. Set session.model_external_initializers_file_folder_path."},
      {.name = "flush_denormals",
       .member = member<&SessionOptions::flush_denormals>(),
       .help = "makes all arithmetic in a call take denormal numbers for zero"},
  };
}

void apply_variable(const Option& option, SessionOptions& options) {
  if (option.is_for_one_model || option.get(options) != option.get({})) return;
  const std::string text = impl::environment_variable(option.variable());
  if (text.empty()) return;
  try {
    option.set(options, text);
  } catch (const Error& error) {
    impl::throw_with_context(error, option.variable());
  }
}

SessionOptions with_environment(SessionOptions options) {
  if (!std::exchange(options.use_environment, false)) return options;
  for (const Option& option : all_options()) apply_variable(option, options);
  return options;
}

}  // namespace

std::string Option::variable() const {
  if (is_for_one_model) return {};
  std::string text = "ORTOLAN_";
  for (const char c : name) text += c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return text;
}

std::span<const Option> all_options() {
  // Never destroyed, since a daemon thread may load a model while the process exits.
  static const auto* const kTable = new std::vector<Option>(make_table());
  return *kTable;
}

const Option* find_option(std::string_view key, std::string_view prefix) {
  if (!key.starts_with(prefix)) return nullptr;
  const auto found = std::ranges::find(all_options(), key.substr(prefix.size()), &Option::name);
  return found != all_options().end() ? &*found : nullptr;
}

const Option& option_named(std::string_view key, std::string_view prefix) {
  if (const Option* option = find_option(key, prefix)) return *option;
  std::vector<std::string_view> names;
  for (const Option& option : all_options()) names.push_back(option.name);
  impl::invalid_argument("Ortolan has no option '{}'. {} {}.", key,
                         prefix.empty() ? "Use" : impl::format("After '{}' put", prefix), alternatives(names));
}

SessionOptions default_options() { return with_environment({}); }

impl::runtime::SessionOptions runtime_options(const SessionOptions& options) {
  SessionOptions checked = with_environment(options);
  CompileOptions compile;
  for (const Option& option : all_options()) {
    // A C++ program sets members directly, so their values have not been through the parser yet.
    option.set(checked, option.get(checked));
    if (option.member.pass_on != nullptr) option.member.pass_on(checked, compile);
  }
  return {.threads = checked.threads,
          .compile = compile,
          .cache_dir = checked.cache_dir,
          .memory_limit = checked.memory_limit,
          .flush_denormals = checked.flush_denormals};
}

}  // namespace ortolan::api
