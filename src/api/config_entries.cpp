#include "api/config_entries.h"

#include <algorithm>
#include <charconv>

#include "api/options.h"
#include "base/error.h"

namespace ortolan::api {
namespace {

using Text = std::string_view;

constexpr Text kOwnPrefix = "ortolan.";

bool is_on(Text value) { return value == "1"; }
bool is_given(Text value) { return !value.empty(); }

bool is_not_zero(Text value) {
  double number = 0;
  std::from_chars(value.data(), value.data() + value.size(), number);
  return number != 0;
}

bool is_on_for_arm([[maybe_unused]] Text value) {
#ifdef __aarch64__
  return is_on(value);
#else
  return false;
#endif
}

/// A key is either honoured, by `apply`, or refused for the values that `asks_too_much`.
struct Entry {
  Text key;
  void (*apply)(SessionOptions& options, Text value) = nullptr;
  bool (*asks_too_much)(Text value) = nullptr;
  /// Follows "but Ortolan", and ends in the remedy.
  Text reason;
  /// It is about kernels, so a host cannot honour it for the nodes that the plugin takes.
  bool binds_plugin = false;
};

constexpr Text kWritesNoFile = "does not write the file that it asks for. Leave it out.";
constexpr Text kReadsNoFile = "does not read the file that it names. Leave it out.";
constexpr Text kKeepsRounding =
    "keeps every rounding that the model spells. Leave it out, or remove those nodes from the model.";
constexpr Text kKeepsExperts = "runs every expert that the router chooses. Leave it out.";

/// Covers ONNX Runtime 1.32.
constexpr Entry kSessionEntries[] = {
    {"session.model_external_initializers_file_folder_path",
     [](SessionOptions& o, Text value) { o.external_data_dir = value; }},
    {"session.set_denormal_as_zero", [](SessionOptions& o, Text value) { o.flush_denormals = is_on(value); }},
    {"session.disable_quant_qdq", [](SessionOptions& o, Text value) { o.optimize &= !is_on(value); }},

    {"optimization.enable_gelu_approximation", nullptr, is_on,
     "computes GELU as the model spells it. Leave it out, or export the model with the tanh form."},
    {"optimization.enable_cast_chain_elimination", nullptr, is_on, kKeepsRounding},
    {"session.enable_quant_qdq_cleanup", nullptr, is_on, kKeepsRounding},
    {"mlas.enable_gemm_fastmath_arm64_bfloat16", nullptr, is_on_for_arm,
     "does not round float32 products to bfloat16. Leave it out.", true},
    {"mlas.qnbit.force_fp32", nullptr, is_on,
     "rounds activations where a MatMulNBits has accuracy_level 4. Leave it out, and set that attribute to 1.", true},
    {"session.gqa_value_layout", nullptr, [](Text value) { return is_given(value) && value != "BNSH"; },
     "takes caches in the layout BNSH alone. Leave it out, and feed them so."},
    {"session.moe.offload.min_expert_weight", nullptr, is_not_zero, kKeepsExperts, true},
    {"session.moe.offload.tail_substitution_threshold", nullptr, is_not_zero, kKeepsExperts, true},
    {"session.moe.offload.mode", nullptr, [](Text value) { return value == "required"; },
     "has no device to move experts to. Leave it out."},

    {"session.compile_only", nullptr, is_on, "makes only sessions that run. Leave it out."},
    {"session.node_partition_config_file", nullptr, is_given, kReadsNoFile},
    {"session.moe_expert_counter_state_file", nullptr, is_given, kReadsNoFile},
    {"session.collect_node_memory_stats_to_file", nullptr, is_given, kWritesNoFile},
    {"ep.context_enable", nullptr, is_on, kWritesNoFile},
};

constexpr Entry kRunEntries[] = {
    {"qnn.lora_config", nullptr, is_given, "has no LoRA adapters. Feed the adapter's weights as inputs."},
};

const Entry* find(std::span<const Entry> entries, Text key) {
  const auto found = std::ranges::find(entries, key, &Entry::key);
  return found != entries.end() ? &*found : nullptr;
}

void check(const Entry* entry, Text value) {
  if (entry == nullptr || entry->asks_too_much == nullptr || !entry->asks_too_much(value)) return;
  impl::fail(ErrorCode::NotImplemented, "the config entry '{}' is '{}', but Ortolan {}", entry->key, value,
             entry->reason);
}

void check_own_entry(Text key, Text value, Role role) {
  const Option& option = option_named(key, kOwnPrefix);
  SessionOptions trial;
  option.set(trial, value);
  if (role == Role::Plugin && !option.plugin_refusal.empty() && option.get(trial) != option.get({})) {
    impl::fail(ErrorCode::NotImplemented, "the config entry '{}' is '{}', but Ortolan's plugin {}", key, value,
               option.plugin_refusal);
  }
}

}  // namespace

void check_session_entry(Text key, Text value, Role role) {
  if (key.starts_with(kOwnPrefix)) check_own_entry(key, value, role);
  const Entry* entry = find(kSessionEntries, key);
  if (role == Role::Runtime || (entry != nullptr && entry->binds_plugin)) check(entry, value);
}

void apply_session_entries(SessionOptions& options, const ConfigEntries& entries) {
  for (const auto& [key, value] : entries) {
    const Entry* entry = find(kSessionEntries, key);
    if (entry != nullptr && entry->apply != nullptr) entry->apply(options, value);
  }
  for (const auto& [key, value] : entries) {
    if (const Option* option = find_option(key, kOwnPrefix)) option->set(options, value);
  }
}

void check_run_entry(Text key, Text value) {
  if (key.starts_with(kOwnPrefix)) {
    impl::invalid_argument("the config entry '{}' is given for a call. Give it in the session's options.", key);
  }
  check(find(kRunEntries, key), value);
}

}  // namespace ortolan::api
