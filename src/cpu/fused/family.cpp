#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_fused_family_operators(Registry& registry) {
  ORTOLAN_OPERATORS(dimensions);
  ORTOLAN_OPERATORS(narrow_gather);
  ORTOLAN_OPERATORS(packed_rows);
  ORTOLAN_OPERATORS(tied_gather);
}

}  // namespace ortolan::impl::cpu
