#pragma once

#include <vector>

#include "ir/graph.h"
#include "ortolan/custom_operator.h"
#include "provider/execution_provider.h"

namespace ortolan::api {

/// Serves the custom operators of one session.
class CustomProvider final : public impl::ExecutionProvider {
 public:
  /// Throws if an operator is incomplete, or is given twice.
  explicit CustomProvider(std::vector<CustomOperator> operators);

  /// Makes the operators that serve one node each. Call it once, before the graph is compiled.
  void instantiate(const impl::ir::Graph& graph);

  std::string_view name() const override { return "CustomExecutionProvider"; }
  const impl::Registry& registry() const override { return registry_; }
  bool runs_at_load() const override { return true; }

 private:
  std::unique_ptr<impl::Kernel> make_kernel(const impl::OperatorSpec& row, impl::NodeInfo& info) const override;
  /// Null if there is none.
  const CustomOperator* find(std::string_view domain, std::string_view name) const;

  std::vector<CustomOperator> operators_;
  std::vector<CustomOperator> instances_;
  impl::Registry registry_;
};

}  // namespace ortolan::api
