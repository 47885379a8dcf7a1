#include "provider/registry.h"

#include <algorithm>
#include <tuple>

namespace ortolan::impl {
namespace {

auto key_of(const std::unique_ptr<OperatorSpec>& row) { return std::tuple(row->name, row->domain, row->opsets.last); }

}  // namespace

OperatorSpec& Registry::add(std::string_view domain, std::string_view name, OpsetRange opsets,
                            std::initializer_list<Parameter> inputs, KernelFactory create, OutputCount output_count) {
  const auto next = std::ranges::lower_bound(rows_, std::tuple(name, domain, opsets.first), {}, key_of);
  if (next != rows_.end() && (*next)->name == name && (*next)->domain == domain &&
      (*next)->opsets.first <= opsets.last) {
    internal_error(format("two rows of the registry cover the same opset of {}", name));
  }
  return **rows_.insert(
      next, std::make_unique<OperatorSpec>(OperatorSpec{domain, name, opsets, inputs, create, output_count}));
}

OperatorSpec& Registry::add(std::string_view name, OpsetRange opsets, std::initializer_list<Parameter> inputs,
                            KernelFactory create, OutputCount output_count) {
  return add(kOnnxDomain, name, opsets, inputs, create, output_count);
}

const OperatorSpec* Registry::find(std::string_view domain, std::string_view name, int opset) const {
  const auto found = std::ranges::lower_bound(rows_, std::tuple(name, domain, opset), {}, key_of);
  if (found == rows_.end()) return nullptr;
  const OperatorSpec& row = **found;
  return row.name == name && row.domain == domain && row.opsets.first <= opset ? &row : nullptr;
}

std::vector<const OperatorSpec*> Registry::rows() const {
  std::vector<const OperatorSpec*> all;
  all.reserve(rows_.size());
  for (const auto& row : rows_) all.push_back(row.get());
  return all;
}

}  // namespace ortolan::impl
