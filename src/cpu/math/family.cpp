#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_math_family_operators(Registry& registry) {
  ORTOLAN_OPERATORS(activation);
  ORTOLAN_OPERATORS(arithmetic);
  ORTOLAN_OPERATORS(classify);
  ORTOLAN_OPERATORS(clip);
  ORTOLAN_OPERATORS(comparison);
  ORTOLAN_OPERATORS(division);
  ORTOLAN_OPERATORS(function);
  ORTOLAN_OPERATORS(fused_elementwise);
  ORTOLAN_OPERATORS(logic);
  ORTOLAN_OPERATORS(pow);
  ORTOLAN_OPERATORS(where);
}

}  // namespace ortolan::impl::cpu
