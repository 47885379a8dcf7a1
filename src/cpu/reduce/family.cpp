#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_reduce_family_operators(Registry& registry) {
  ORTOLAN_OPERATORS(arg_extremum);
  ORTOLAN_OPERATORS(cumulative);
  ORTOLAN_OPERATORS(reduction);
  ORTOLAN_OPERATORS(top_k);
}

}  // namespace ortolan::impl::cpu
