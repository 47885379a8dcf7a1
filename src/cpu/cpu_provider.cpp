#include "cpu/cpu_provider.h"

#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_all_families(Registry& registry) {
  ORTOLAN_OPERATORS(control_family);
  ORTOLAN_OPERATORS(fused_family);
  ORTOLAN_OPERATORS(generate_family);
  ORTOLAN_OPERATORS(linear_family);
  ORTOLAN_OPERATORS(math_family);
  ORTOLAN_OPERATORS(microsoft_family);
  ORTOLAN_OPERATORS(ml_family);
  ORTOLAN_OPERATORS(movement_family);
  ORTOLAN_OPERATORS(nn_family);
  ORTOLAN_OPERATORS(quantized_family);
  ORTOLAN_OPERATORS(recurrent_family);
  ORTOLAN_OPERATORS(reduce_family);
  ORTOLAN_OPERATORS(signal_family);
  ORTOLAN_OPERATORS(text_family);
  ORTOLAN_OPERATORS(vision_family);
}

namespace {

class CpuProvider final : public ExecutionProvider {
 public:
  CpuProvider() { add_all_families(registry_); }

  std::string_view name() const override { return "CPUExecutionProvider"; }
  const Registry& registry() const override { return registry_; }
  bool runs_at_load() const override { return true; }

 private:
  Registry registry_;
};

}  // namespace

const ExecutionProvider& provider() {
  // Never destroyed: another thread may be in a call while the process exits.
  static const ExecutionProvider* const kProvider = new CpuProvider;
  return *kProvider;
}

}  // namespace ortolan::impl::cpu
