#pragma once

#include <vector>

#include "ortolan/custom_operator.h"
#include "provider/execution_provider.h"

namespace ortolan::api {

/// Serves the custom operators of one session.
class CustomProvider final : public impl::ExecutionProvider {
 public:
  /// Throws if an operator is incomplete, or is given twice.
  explicit CustomProvider(std::vector<CustomOperator> operators);

  std::string_view name() const override { return "CustomExecutionProvider"; }
  const impl::Registry& registry() const override { return registry_; }
  bool runs_at_load() const override { return true; }

 private:
  std::unique_ptr<impl::Kernel> make_kernel(const impl::OperatorSpec& row, impl::NodeInfo& node) const override;

  std::vector<CustomOperator> operators_;
  impl::Registry registry_;
};

}  // namespace ortolan::api
