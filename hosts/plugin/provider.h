#pragma once

#include <span>

#include "host_threads.h"
#include "ort.h"
#include "runtime/session.h"

namespace ortolan::impl::plugin {

inline constexpr const char* kProviderName = "OrtolanExecutionProvider";

/// The execution provider of one of the host's sessions.
class Provider : public OrtEp {
 public:
  Provider(Ort ort, const OrtSessionOptions* options, const OrtLogger* logger);

 private:
  void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims);
  void compile(const OrtGraph** graphs, const OrtNode** nodes, std::span<OrtNodeComputeInfo*> compiled);

  Ort ort_;
  Log log_;
  Census census_;
  runtime::SessionOptions options_;
  /// Whether the latest claim, which is the next to be compiled, is the model from end to end.
  bool has_whole_model_ = false;
};

}  // namespace ortolan::impl::plugin
