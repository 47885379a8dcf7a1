#include "api/custom_provider.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "api/custom_kernel.h"

namespace ortolan::api {
namespace {

void check(const CustomOperator& op, const impl::Registry& earlier) {
  if (op.name.empty()) {
    impl::invalid_argument("a custom operator of domain '{}' has no name. Give it its nodes' op_type.", op.domain);
  }
  if (!op.compute) impl::invalid_argument("the custom operator {} has no function. Set its `compute`.", op.name);
  if (op.domain == impl::kFusedDomain) {
    impl::invalid_argument("the custom operator {} is in the domain '{}', which is Ortolan's own. Choose another.",
                           op.name, op.domain);
  }
  if (earlier.find(op.domain, op.name, 1) != nullptr) {
    impl::invalid_argument("the custom operator {} of domain '{}' is given twice. Keep one.", op.name, op.domain);
  }
}

}  // namespace

CustomProvider::CustomProvider(std::vector<CustomOperator> operators) : operators_(std::move(operators)) {
  for (CustomOperator& op : operators_) {
    op.domain = std::string(impl::normal_domain(op.domain));
    check(op, registry_);
    registry_.add(op.domain, op.name, impl::since(INT_MIN), {impl::kAnyInputs}, nullptr, impl::kAnyNumber);
  }
}

std::unique_ptr<impl::Kernel> CustomProvider::make_kernel(const impl::OperatorSpec& row, impl::NodeInfo& node) const {
  const auto is_for_row = [&](const CustomOperator& op) { return op.domain == row.domain && op.name == row.name; };
  return make_custom_kernel(*std::ranges::find_if(operators_, is_for_row), node.read_whole());
}

}  // namespace ortolan::api
