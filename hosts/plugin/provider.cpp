#include "provider.h"

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "api/config_entries.h"
#include "api/options.h"
#include "base/call_context.h"
#include "base/fork.h"
#include "fused_node.h"
#include "memory/budget.h"
#include "partition.h"

namespace ortolan::impl::plugin {
namespace {

/// The host lists the provider's own options among the config entries, behind a prefix.
std::string own_key(std::string_view key) {
  constexpr std::string_view kPrefix = "ep.ortolanexecutionprovider.";
  return key.starts_with(kPrefix) ? "ortolan." + std::string(key.substr(kPrefix.size())) : std::string(key);
}

runtime::SessionOptions read_options(Ort ort, const OrtSessionOptions* given) {
  const Owned<OrtKeyValuePairs> entries(ort.get(&OrtApi::GetSessionOptionsConfigEntries, given),
                                        ort->ReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  ort->GetKeyValuePairs(entries.get(), &keys, &values, &count);
  api::ConfigEntries own;
  for (size_t i = 0; i < count; ++i) {
    own.emplace_back(own_key(keys[i]), values[i]);
    api::check_session_entry(own.back().first, values[i], api::Role::Plugin);
  }
  ortolan::SessionOptions options = api::default_options();
  api::apply_session_entries(options, own);
  // The host lends its threads only to calls.
  options.threads = 1;
  return api::runtime_options(options);
}

}  // namespace

Provider::Provider(Ort ort, const OrtSessionOptions* options, const OrtLogger* logger)
    : OrtEp{}, ort_(ort), log_(ort, logger), options_(read_options(ort, options)) {
  ort_version_supported = kApiVersion;
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    auto& provider = static_cast<Provider&>(*self);
    return provider.ort_.status_of([&] { provider.claim(graph, claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** nodes, size_t count, OrtNodeComputeInfo** compiled,
               OrtNode**) noexcept {
    auto& provider = static_cast<Provider&>(*self);
    return provider.ort_.status_of([&] { provider.compile(graphs, nodes, {compiled, count}); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** compiled, size_t count) noexcept {
    for (OrtNodeComputeInfo* node : std::span(compiled, count)) delete static_cast<FusedNode*>(node);
  };
}

void Provider::claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims) {
  const ForkDelay no_fork;
  const std::vector<Group> groups = partition(ort_, graph, log_);
  has_whole_model_ = groups.size() == 1 && groups[0].size() == ort_.get(&OrtApi::Graph_GetNumNodes, graph) &&
                     ort_.get(&OrtApi::Graph_GetParentNode, graph) == nullptr;
  const OrtNodeFusionOptions options{.ort_version_supported = kApiVersion, .drop_constant_initializers = true};
  for (const Group& group : groups)
    ort_.check(ort_->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(claims, group.data(), group.size(), &options));
}

void Provider::compile(const OrtGraph** graphs, const OrtNode** nodes, std::span<OrtNodeComputeInfo*> compiled) {
  const ForkDelay no_fork;
  runtime::SessionOptions options = options_;
  // Zeros for padding would be wrong where the host's own nodes read them.
  options.compile.skip_padding &= has_whole_model_;
  MemoryBudget budget(MemoryBudget::Work::Loading, options.memory_limit);
  const CallScope charged(&CallContext::budget, &budget);
  std::vector<std::unique_ptr<FusedNode>> fused(compiled.size());
  for (size_t i = 0; i < fused.size(); ++i) {
    fused[i] = std::make_unique<FusedNode>(ort_, graphs[i], nodes[i], options, census_);
    for (const std::string& warning : fused[i]->warnings())
      log_.write(ORT_LOGGING_LEVEL_WARNING, [&] { return warning; });
    log_.write(ORT_LOGGING_LEVEL_VERBOSE, [&] { return "The plan of a fused node:\n" + fused[i]->explain(); });
  }
  for (size_t i = 0; i < fused.size(); ++i) compiled[i] = fused[i].release();
}

}  // namespace ortolan::impl::plugin
