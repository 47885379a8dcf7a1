#include "provider.h"

#include <memory>
#include <string_view>
#include <vector>

#include "base/fork.h"
#include "fused_node.h"
#include "partition.h"

namespace ortolan::impl::plugin {
namespace {

bool is_set(Ort ort, const OrtSessionOptions* options, const char* key) {
  const Owned<OrtKeyValuePairs> entries(ort.get(&OrtApi::GetSessionOptionsConfigEntries, options),
                                        ort->ReleaseKeyValuePairs);
  const char* value = ort->GetKeyValue(entries.get(), key);
  return value != nullptr && std::string_view(value) == "1";
}

}  // namespace

Provider::Provider(Ort ort, const OrtSessionOptions* options, const OrtLogger* logger)
    : OrtEp{}, ort_(ort), log_(ort, logger), skip_padding_(is_set(ort, options, "ortolan.skip_padding")) {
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
  const runtime::SessionOptions options{.threads = 1, .skip_padding = skip_padding_ && has_whole_model_};
  std::vector<std::unique_ptr<FusedNode>> fused(compiled.size());
  for (size_t i = 0; i < fused.size(); ++i) {
    fused[i] = std::make_unique<FusedNode>(ort_, graphs[i], nodes[i], options, census_);
    log_.write(ORT_LOGGING_LEVEL_VERBOSE, [&] { return "The plan of a fused node:\n" + fused[i]->explain(); });
  }
  for (size_t i = 0; i < fused.size(); ++i) compiled[i] = fused[i].release();
}

}  // namespace ortolan::impl::plugin
