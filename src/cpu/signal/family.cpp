#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_signal_family_operators(Registry& registry) {
  ORTOLAN_OPERATORS(fourier);
  ORTOLAN_OPERATORS(filter_design);
}

}  // namespace ortolan::impl::cpu
