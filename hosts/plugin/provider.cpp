#include "provider.h"

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "api/config_entries.h"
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

ortolan::SessionOptions read_entries(Ort ort, const OrtSessionOptions* given) {
  const Owned<OrtKeyValuePairs> entries(ort.get(&OrtApi::GetSessionOptionsConfigEntries, given),
                                        ort->ReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  ort->GetKeyValuePairs(entries.get(), &keys, &values, &count);
  ortolan::SessionOptions options;
  for (size_t i = 0; i < count; ++i) {
    api::check_session_entry(keys[i], values[i], api::Role::Plugin);
    api::apply_session_entry(options, own_key(keys[i]), values[i]);
  }
  return options;
}

}  // namespace

Provider::Provider(Ort ort, const OrtSessionOptions* options, const OrtLogger* logger)
    : OrtEp{}, ort_(ort), log_(ort, logger), options_(read_entries(ort, options)) {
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
  // The host lends its threads only to calls. Zeros for padding would be wrong where its own nodes read them.
  const runtime::SessionOptions options{
      .threads = 1,
      .compile = {.optimize = options_.optimize, .skip_padding = options_.skip_padding && has_whole_model_},
      .cache_dir = options_.cache_dir,
      .memory_limit = options_.memory_limit,
      .flush_denormals = options_.flush_denormals};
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
