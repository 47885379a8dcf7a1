#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "files/file_watch.h"
#include "host_threads.h"
#include "ort.h"
#include "runtime/session.h"

namespace ortolan::impl::plugin {

/// A group of nodes, compiled: what the host calls to run the node that stands for them.
class FusedNode : public OrtNodeComputeInfo {
 public:
  /// Keeps nothing of the graph or the node.
  FusedNode(Ort ort, const OrtGraph* graph, const OrtNode* node, const runtime::SessionOptions& options,
            Census& census);

  std::string explain() const { return session_->explain(); }
  std::vector<std::string> warnings() const { return session_->warnings(); }

 private:
  void compute(OrtKernelContext* context);
  void run(OrtKernelContext* context, const Threads& threads) const;

  Ort ort_;
  Census* census_;
  bool has_large_weights_ = false;
  FileWatch files_;
  std::optional<runtime::Session> session_;
  /// For each of the session's inputs, its position among the node's.
  std::vector<size_t> input_positions_;
  std::vector<int> all_outputs_;
  /// Whether the last call had enough jobs to be worth holding the host's threads throughout.
  std::atomic<bool> has_many_jobs_{true};
};

}  // namespace ortolan::impl::plugin
